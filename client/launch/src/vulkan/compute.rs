//! Buffers, pipelines and commands on an open device. Commands are recorded until the host needs what they do.
//!
//! Every handle here comes from the one device and lives until that is dropped, and each `*Info`
//! borrows what it points to. The comments on safety name only what else a call needs.
#![allow(unsafe_code)]

use super::{failed, instance::Adapter, module::Module, subgroups::Subgroups};
use crate::{Error, Result, device::Memory};
use ash::{prelude::VkResult, vk};
use std::{array, collections::HashMap, slice};

const STAGE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;
const WORKING: vk::PipelineStageFlags = vk::PipelineStageFlags::from_raw(
    vk::PipelineStageFlags::COMPUTE_SHADER.as_raw() | vk::PipelineStageFlags::TRANSFER.as_raw(),
);
const STORAGE: vk::DescriptorType = vk::DescriptorType::STORAGE_BUFFER;

type Destroy<H> = unsafe fn(&ash::Device, H, Option<&vk::AllocationCallbacks>);
type Cleanup = Box<dyn FnOnce(&ash::Device) + Send>;

/// How many buffers the recorded commands may bind together. A dispatch counts as one more.
pub const MAX_BOUND: u32 = 4096;

pub struct Compute {
    raw: ash::Device,
    memory_types: Vec<vk::MemoryPropertyFlags>,
    queue: vk::Queue,
    commands: vk::CommandBuffer,
    descriptors: vk::DescriptorPool,
    /// How many buffers are bound, while commands are being recorded.
    recording: Option<u32>,
    buffers: HashMap<Memory, Mapped>,
    /// Those that go once the recorded commands have run.
    temporaries: Vec<Memory>,
    /// Destroys what else was made, when run from the last to the first.
    cleanups: Vec<Cleanup>,
}

/// A storage buffer that the host sees too.
struct Mapped {
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    host: usize,
    size: usize,
}

pub struct Pipeline {
    handle: vk::Pipeline,
    layout: vk::PipelineLayout,
    set_layout: vk::DescriptorSetLayout,
}

impl Compute {
    pub fn new(raw: ash::Device, adapter: &Adapter) -> VkResult<Compute> {
        let (family, types) = (adapter.queue_family, adapter.memory.memory_types_as_slice());
        // SAFETY: the device was opened with this family.
        let (queue, memory_types) =
            (unsafe { raw.get_device_queue(family, 0) }, types.iter().map(|ty| ty.property_flags).collect());
        let (commands, descriptors, recording, buffers, temporaries, cleanups) = Default::default();
        let mut this = Compute {
            raw,
            memory_types,
            queue,
            commands,
            descriptors,
            recording,
            buffers,
            temporaries,
            cleanups,
        };
        let info = vk::CommandPoolCreateInfo::default()
            .queue_family_index(family)
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER);
        // SAFETY: as above.
        let pool = this
            .own(unsafe { this.raw.create_command_pool(&info, None) }, ash::Device::destroy_command_pool)?;
        let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
        // SAFETY: the pool frees it.
        this.commands = unsafe { this.raw.allocate_command_buffers(&info) }?[0];
        let sizes = [vk::DescriptorPoolSize { ty: STORAGE, descriptor_count: MAX_BOUND }];
        let info = vk::DescriptorPoolCreateInfo::default().max_sets(MAX_BOUND).pool_sizes(&sizes);
        // SAFETY: neither count is zero.
        let descriptors = unsafe { this.raw.create_descriptor_pool(&info, None) };
        this.descriptors = this.own(descriptors, ash::Device::destroy_descriptor_pool)?;
        Ok(this)
    }

    /// Has `destroy` called on a new object when the device is dropped.
    fn own<H: Copy + Send + 'static>(&mut self, made: VkResult<H>, destroy: Destroy<H>) -> VkResult<H> {
        let handle = made?;
        // SAFETY: `drop` calls this once, when the device is idle and all later objects are gone.
        self.cleanups.push(Box::new(move |device| unsafe { destroy(device, handle, None) }));
        Ok(handle)
    }

    pub fn allocate(&mut self, bytes: usize) -> Result<Memory> {
        use vk::BufferUsageFlags as Usage;
        // Shaders may reach narrow elements through whole words, and Vulkan has no empty buffer.
        let size = bytes.next_multiple_of(4).max(4);
        let info = vk::BufferCreateInfo::default()
            .size(size as u64)
            .usage(Usage::STORAGE_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
        // SAFETY: the size is not zero.
        let buffer = unsafe { self.raw.create_buffer(&info, None) }.map_err(failed("make a buffer"))?;
        let (key, mut mapped) =
            (vk::Handle::as_raw(buffer), Mapped { buffer, memory: vk::DeviceMemory::null(), host: 0, size });
        let done = self.memory_for(buffer).and_then(|memory| {
            mapped.memory = memory;
            // SAFETY: the memory is new, visible to the host, and meets the buffer's requirements, so it holds `size` bytes.
            unsafe {
                self.raw.bind_buffer_memory(buffer, memory, 0).map_err(failed("give a buffer its memory"))?;
                let host = self.raw.map_memory(memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty());
                mapped.host = host.map_err(failed("map a buffer"))? as usize;
                (mapped.host as *mut u8).add(bytes).write_bytes(0, size - bytes);
            }
            Ok(key)
        });
        self.buffers.insert(key, mapped);
        done.inspect_err(|_| self.free(key))
    }

    /// Memory that the host sees, on the device itself while there is room.
    fn memory_for(&self, buffer: vk::Buffer) -> Result<vk::DeviceMemory> {
        use vk::MemoryPropertyFlags as Flags;
        // SAFETY: it only asks.
        let needs = unsafe { self.raw.get_buffer_memory_requirements(buffer) };
        let flags = |index: u32| self.memory_types[index as usize];
        let mut types: Vec<u32> = (0..self.memory_types.len() as u32)
            .filter(|&index| needs.memory_type_bits >> index & 1 == 1)
            .filter(|&index| flags(index).contains(Flags::HOST_VISIBLE | Flags::HOST_COHERENT))
            // That kind needs a feature of its own.
            .filter(|&index| !flags(index).contains(Flags::DEVICE_COHERENT_AMD))
            .collect();
        types.sort_by_key(|&index| !flags(index).contains(Flags::DEVICE_LOCAL));
        let allocate = |index| {
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
            // SAFETY: the device has this type of memory.
            unsafe { self.raw.allocate_memory(&info, None) }.ok()
        };
        let memory = types.into_iter().find_map(allocate);
        memory.ok_or_else(|| Error::machine(format!("the device has no room for {} bytes", needs.size)))
    }

    pub fn free(&mut self, key: Memory) {
        if self.recording.is_some() {
            return self.temporaries.push(key);
        }
        if let Some(Mapped { buffer, memory, .. }) = self.buffers.remove(&key) {
            // SAFETY: no command uses either, and the memory may be null.
            unsafe {
                self.raw.destroy_buffer(buffer, None);
                self.raw.free_memory(memory, None);
            }
        }
    }

    /// Once the recorded commands have run.
    pub fn contents(&mut self, key: Memory) -> Result<&mut [u8]> {
        self.submit().map_err(failed("run the kernel"))?;
        let Mapped { host, size, .. } = self.buffers[&key];
        // SAFETY: the mapping is coherent and this long, and the device is idle.
        Ok(unsafe { slice::from_raw_parts_mut(host as *mut u8, size) })
    }

    /// A new buffer with these bytes. It is to be freed after the dispatch that binds it.
    pub fn filled(&mut self, bytes: &[u8]) -> Result<Memory> {
        let key = self.allocate(bytes.len())?;
        // SAFETY: it has room, and no command uses it yet.
        unsafe { (self.buffers[&key].host as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(key)
    }

    /// With so many buffers, and bytes of push constants.
    pub fn pipeline(
        &mut self,
        module: &Module,
        size: [u32; 3],
        subgroups: Subgroups,
        (buffers, pushed): (u32, u32),
    ) -> VkResult<Pipeline> {
        let binding = vk::DescriptorSetLayoutBinding::default().descriptor_type(STORAGE).stage_flags(STAGE);
        let bindings: Vec<_> =
            (0..buffers).map(|number| binding.binding(number).descriptor_count(1)).collect();
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        // SAFETY: the number of buffers was held against the device's limit.
        let set_layout = unsafe { self.raw.create_descriptor_set_layout(&info, None) };
        let set_layout = self.own(set_layout, ash::Device::destroy_descriptor_set_layout)?;

        let range = [vk::PushConstantRange::default().stage_flags(STAGE).size(pushed)];
        let info = vk::PipelineLayoutCreateInfo::default()
            .set_layouts(slice::from_ref(&set_layout))
            .push_constant_ranges(if pushed == 0 { &[] } else { &range });
        // SAFETY: the range is whole words, not empty, and within the device's limit.
        let layout = unsafe { self.raw.create_pipeline_layout(&info, None) };
        let layout = self.own(layout, ash::Device::destroy_pipeline_layout)?;

        let info = vk::ShaderModuleCreateInfo::default().code(&module.words);
        // SAFETY: workers validate each module, the digest matches, and its capabilities are enabled.
        let shader = unsafe { self.raw.create_shader_module(&info, None) };
        let shader = self.own(shader, ash::Device::destroy_shader_module)?;

        // Vulkan ignores these where the module fixes its workgroup size.
        let entries: [_; 3] = array::from_fn(|n| vk::SpecializationMapEntry {
            constant_id: n as u32,
            offset: 4 * n as u32,
            size: 4,
        });
        let data = size.map(u32::to_ne_bytes);
        let sizes = vk::SpecializationInfo::default().map_entries(&entries).data(data.as_flattened());
        let mut stage =
            vk::PipelineShaderStageCreateInfo::default().stage(STAGE).module(shader).name(&module.entry);
        let mut required = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if let Some(size) = subgroups.size {
            required.required_subgroup_size = size;
            stage = stage.push_next(&mut required);
        }
        if subgroups.full {
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
        }
        let info =
            vk::ComputePipelineCreateInfo::default().stage(stage.specialization_info(&sizes)).layout(layout);
        // SAFETY: the module has this entry point, the layout is the one that its manifest gives, and
        // the subgroups were chosen from those that the device offers.
        let made = unsafe { self.raw.create_compute_pipelines(vk::PipelineCache::null(), &[info], None) };
        let handle =
            self.own(made.map(|all| all[0]).map_err(|(_, error)| error), ash::Device::destroy_pipeline)?;
        Ok(Pipeline { handle, layout, set_layout })
    }

    /// Makes room for a command that binds so many buffers, after all that came before it.
    fn record(&mut self, buffers: u32) -> VkResult<()> {
        if self.recording.is_some_and(|bound| bound + buffers >= MAX_BOUND) {
            self.submit()?;
        }
        if self.recording.is_none() {
            // SAFETY: it is not in use, and its pool lets it begin again.
            unsafe { self.raw.begin_command_buffer(self.commands, &vk::CommandBufferBeginInfo::default()) }?;
        }
        self.recording = Some(self.recording.unwrap_or(0) + buffers + 1);
        self.barrier(WORKING, vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE);
        Ok(())
    }

    fn barrier(&self, before: vk::PipelineStageFlags, access: vk::AccessFlags) {
        let barrier = vk::MemoryBarrier::default()
            .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
            .dst_access_mask(access);
        // SAFETY: commands are being recorded.
        unsafe {
            self.raw.cmd_pipeline_barrier(
                self.commands,
                WORKING,
                before,
                Default::default(),
                &[barrier],
                &[],
                &[],
            )
        }
    }

    pub fn copy(&mut self, to: Memory, from: Memory, bytes: usize) -> VkResult<()> {
        self.record(0)?;
        let [to, from] = [to, from].map(|key| self.buffers[&key].buffer);
        // SAFETY: they are two buffers, and hold this many bytes, which is not zero.
        unsafe {
            self.raw.cmd_copy_buffer(
                self.commands,
                from,
                to,
                &[vk::BufferCopy::default().size(bytes.max(1) as u64)],
            )
        };
        Ok(())
    }

    pub fn dispatch(
        &mut self,
        pipeline: &Pipeline,
        bindings: &[Memory],
        pushed: &[u8],
        [x, y, z]: [u32; 3],
    ) -> VkResult<()> {
        self.record(bindings.len() as u32)?;
        let info = vk::DescriptorSetAllocateInfo::default()
            .descriptor_pool(self.descriptors)
            .set_layouts(slice::from_ref(&pipeline.set_layout));
        // SAFETY: the pool has room, and frees it.
        let set = unsafe { self.raw.allocate_descriptor_sets(&info) }?[0];
        for (number, key) in (0..).zip(bindings) {
            let whole = [vk::DescriptorBufferInfo {
                buffer: self.buffers[key].buffer,
                offset: 0,
                range: vk::WHOLE_SIZE,
            }];
            let write = vk::WriteDescriptorSet::default().dst_set(set).dst_binding(number);
            // SAFETY: the set has this binding and is not in use, and the size is within the limit.
            unsafe {
                self.raw.update_descriptor_sets(&[write.descriptor_type(STORAGE).buffer_info(&whole)], &[])
            };
        }
        let (commands, point) = (self.commands, vk::PipelineBindPoint::COMPUTE);
        // SAFETY: commands are being recorded, and the grid was held against the device's limit.
        unsafe {
            self.raw.cmd_bind_pipeline(commands, point, pipeline.handle);
            self.raw.cmd_bind_descriptor_sets(commands, point, pipeline.layout, 0, &[set], &[]);
            if !pushed.is_empty() {
                self.raw.cmd_push_constants(commands, pipeline.layout, STAGE, 0, pushed);
            }
            self.raw.cmd_dispatch(commands, x, y, z);
        }
        Ok(())
    }

    /// Returns once the host can read what the recorded commands have done.
    pub fn submit(&mut self) -> VkResult<()> {
        if self.recording.take().is_none() {
            return Ok(());
        }
        self.barrier(vk::PipelineStageFlags::HOST, vk::AccessFlags::HOST_READ);
        let batch = vk::SubmitInfo::default().command_buffers(slice::from_ref(&self.commands));
        // SAFETY: only this thread has the queue, and the sets are no longer in use once that is idle.
        unsafe {
            self.raw.end_command_buffer(self.commands)?;
            self.raw.queue_submit(self.queue, &[batch], vk::Fence::null())?;
            self.raw.queue_wait_idle(self.queue)?;
            self.raw.reset_descriptor_pool(self.descriptors, Default::default())?;
        }
        std::mem::take(&mut self.temporaries).into_iter().for_each(|key| self.free(key));
        Ok(())
    }
}

impl Drop for Compute {
    fn drop(&mut self) {
        // SAFETY: only this thread has the device. A lost one counts as idle.
        let _ = unsafe { self.raw.device_wait_idle() };
        self.recording = None;
        self.cleanups.drain(..).rev().for_each(|cleanup| cleanup(&self.raw));
        Vec::from_iter(self.buffers.keys().copied()).into_iter().for_each(|key| self.free(key));
        // SAFETY: all that was made from it is gone.
        unsafe { self.raw.destroy_device(None) }
    }
}
