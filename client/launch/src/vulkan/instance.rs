//! Loading Vulkan, asking about its devices, and opening one.
#![allow(unsafe_code)]

use super::{compute::Compute, failed, features::Features, module::Module, no_driver, subgroups::Offer};
use crate::Result;
use ash::{Entry, ext, khr, vk};
use std::ffi::{CStr, CString};

/// The newest Vulkan that kiln compiles for.
const VERSION: u32 = vk::API_VERSION_1_3;

pub struct Instance {
    raw: ash::Instance,
    /// Keeps the loader loaded.
    _entry: Entry,
}

/// A physical device that can compute.
pub struct Adapter {
    handle: vk::PhysicalDevice,
    extensions: Vec<CString>,
    pub name: String,
    /// The Vulkan that both it and kiln have.
    pub version: u32,
    pub queue_family: u32,
    pub properties: vk::PhysicalDeviceProperties,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub subgroups: Offer,
    pub subgroup_operations: vk::SubgroupFeatureFlags,
    pub float_controls: vk::PhysicalDeviceFloatControlsProperties<'static>,
}

// SAFETY: the structures that it keeps point to no others.
unsafe impl Send for Adapter {}

impl Adapter {
    /// Whether it has `extension`, by itself or as a part of Vulkan from `since` on.
    pub fn has(&self, extension: &CStr, since: u32) -> bool {
        self.version >= since || self.extensions.iter().any(|name| name.as_c_str() == extension)
    }
}

impl Instance {
    pub fn new() -> Result<Instance> {
        // SAFETY: this is the system's Vulkan loader, and `Instance` keeps it while it is used.
        let entry = unsafe { Entry::load() }.map_err(|error| no_driver(&error.to_string()))?;
        let application = vk::ApplicationInfo::default().application_name(c"kiln").api_version(VERSION);
        let info = vk::InstanceCreateInfo::default().application_info(&application);
        // SAFETY: `info` borrows all that it points to.
        let raw = unsafe { entry.create_instance(&info, None) };
        Ok(Instance {
            raw: raw.map_err(|error| no_driver(&format!("no driver starts ({error})")))?,
            _entry: entry,
        })
    }

    pub fn adapters(&self) -> Result<Vec<Adapter>> {
        // SAFETY: the instance is alive.
        let handles = unsafe { self.raw.enumerate_physical_devices() };
        let handles = handles.map_err(|error| no_driver(&format!("no driver finds a device ({error})")))?;
        Ok(handles.into_iter().filter_map(|handle| self.describe(handle)).collect())
    }

    fn describe(&self, handle: vk::PhysicalDevice) -> Option<Adapter> {
        // SAFETY: these only ask about a device of this instance.
        let (properties, memory, families, extensions) = unsafe {
            (
                self.raw.get_physical_device_properties(handle),
                self.raw.get_physical_device_memory_properties(handle),
                self.raw.get_physical_device_queue_family_properties(handle),
                self.raw.enumerate_device_extension_properties(handle).ok()?,
            )
        };
        let computes =
            |family: &vk::QueueFamilyProperties| family.queue_flags.contains(vk::QueueFlags::COMPUTE);
        let mut adapter = Adapter {
            handle,
            extensions: extensions
                .iter()
                .flat_map(|one| one.extension_name_as_c_str())
                .map(Into::into)
                .collect(),
            name: properties.device_name_as_c_str().ok()?.to_string_lossy().into(),
            version: Some(properties.api_version.min(VERSION))
                .filter(|&version| version >= vk::API_VERSION_1_1)?,
            queue_family: families.iter().position(computes)? as u32,
            properties,
            memory,
            subgroups: Offer::default(),
            subgroup_operations: Default::default(),
            float_controls: Default::default(),
        };

        let mut subgroups = vk::PhysicalDeviceSubgroupProperties::default();
        let mut sizes = vk::PhysicalDeviceSubgroupSizeControlProperties::default();
        let mut float_controls = adapter.float_controls;
        let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut subgroups);
        if adapter.has(khr::shader_float_controls::NAME, vk::API_VERSION_1_2) {
            chain = chain.push_next(&mut float_controls);
        }
        let mut control = vk::PhysicalDeviceSubgroupSizeControlFeatures::default();
        if adapter.has(ext::subgroup_size_control::NAME, vk::API_VERSION_1_3) {
            chain = chain.push_next(&mut sizes);
            let mut features = vk::PhysicalDeviceFeatures2::default().push_next(&mut control);
            // SAFETY: the device has Vulkan 1.1, and knows this structure.
            unsafe { self.raw.get_physical_device_features2(handle, &mut features) };
        }
        // SAFETY: the device has Vulkan 1.1, and knows each structure in the chain.
        unsafe { self.raw.get_physical_device_properties2(handle, &mut chain) };
        let usual = subgroups.subgroup_size;
        let or_usual = |size| if size == 0 { usual } else { size };
        adapter.subgroups = Offer {
            usual,
            least: or_usual(sizes.min_subgroup_size),
            most: or_usual(sizes.max_subgroup_size),
            most_in_workgroup: sizes.max_compute_workgroup_subgroups,
            can_choose_size: control.subgroup_size_control != vk::FALSE
                && sizes.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE),
            can_fill: control.compute_full_subgroups != vk::FALSE,
        };
        adapter.subgroup_operations = subgroups.supported_operations;
        adapter.float_controls = float_controls;
        Some(adapter)
    }

    /// A device on which the modules may run. It must be dropped before the instance.
    pub fn open<'a>(&self, adapter: &Adapter, modules: impl Iterator<Item = &'a Module>) -> Result<Compute> {
        let mut features = Features::default();
        let mut query = features.chain(adapter);
        // SAFETY: the device has Vulkan 1.1, and knows each structure in the chain.
        unsafe { self.raw.get_physical_device_features2(adapter.handle, &mut query) };
        features.core = query.features;
        let extensions: Vec<_> =
            features.check(adapter, &Vec::from_iter(modules))?.into_iter().map(CStr::as_ptr).collect();

        let queues = [vk::DeviceQueueCreateInfo::default()
            .queue_family_index(adapter.queue_family)
            .queue_priorities(&[1.0])];
        let mut enabled = features.chain(adapter);
        let info =
            vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
        // SAFETY: `info` borrows all that it points to, and asks only for what the device reported.
        let raw = unsafe { self.raw.create_device(adapter.handle, &info.push_next(&mut enabled), None) };
        raw.and_then(|raw| Compute::new(raw, adapter)).map_err(failed("open the device"))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: `Vulkan` has dropped its device.
        unsafe { self.raw.destroy_instance(None) }
    }
}
