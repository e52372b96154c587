//! What a module's capabilities and extensions ask of a device.

use super::{instance::Adapter, module::Module};
use crate::{Error, Result};
use ash::{ext, khr, vk};
use spirv::{Capability, ExecutionMode};
use std::ffi::CStr;

const V1_1: u32 = vk::API_VERSION_1_1;
const V1_2: u32 = vk::API_VERSION_1_2;
const V1_3: u32 = vk::API_VERSION_1_3;
const NEVER: u32 = u32::MAX;

/// A SPIR-V extension, the device extension that allows it, and the Vulkan that has that built in.
const EXTENSIONS: [(&str, &CStr, u32); 17] = [
    ("SPV_KHR_storage_buffer_storage_class", khr::storage_buffer_storage_class::NAME, V1_1),
    ("SPV_KHR_16bit_storage", khr::_16bit_storage::NAME, V1_1),
    ("SPV_KHR_variable_pointers", khr::variable_pointers::NAME, V1_1),
    ("SPV_KHR_8bit_storage", khr::_8bit_storage::NAME, V1_2),
    ("SPV_KHR_float_controls", khr::shader_float_controls::NAME, V1_2),
    ("SPV_KHR_vulkan_memory_model", khr::vulkan_memory_model::NAME, V1_2),
    ("SPV_KHR_integer_dot_product", khr::shader_integer_dot_product::NAME, V1_3),
    ("SPV_KHR_non_semantic_info", khr::shader_non_semantic_info::NAME, V1_3),
    ("SPV_KHR_shader_ballot", ext::shader_subgroup_ballot::NAME, NEVER),
    ("SPV_KHR_subgroup_vote", ext::shader_subgroup_vote::NAME, NEVER),
    ("SPV_KHR_subgroup_rotate", khr::shader_subgroup_rotate::NAME, NEVER),
    ("SPV_KHR_workgroup_memory_explicit_layout", khr::workgroup_memory_explicit_layout::NAME, NEVER),
    ("SPV_KHR_cooperative_matrix", khr::cooperative_matrix::NAME, NEVER),
    ("SPV_EXT_shader_atomic_float_add", ext::shader_atomic_float::NAME, NEVER),
    ("SPV_EXT_shader_atomic_float_min_max", ext::shader_atomic_float2::NAME, NEVER),
    ("SPV_EXT_shader_atomic_float16_add", ext::shader_atomic_float2::NAME, NEVER),
    // Every driver takes it, since it only allows a hint.
    ("SPV_KHR_no_integer_wrap_decoration", c"", V1_1),
];

/// Declares the groups of features: a field, its type, its extension and the Vulkan that has it built in.
macro_rules! groups {
    ($($field:ident: $ty:ident, $extension:expr, $since:expr;)*) => {
        /// The features that matter to compute shaders. The device fills in those that it has, and
        /// all of them are enabled: some, such as 16-bit types in subgroup operations, are needed
        /// without any capability to show it.
        #[derive(Default)]
        pub struct Features {
            pub core: vk::PhysicalDeviceFeatures,
            $($field: vk::$ty<'static>,)*
        }

        const GROUPS: &[(&CStr, u32)] = &[$(($extension, $since)),*];

        impl Features {
            /// Links the groups that `adapter` knows, for a query or for making a device.
            pub fn chain(&mut self, adapter: &Adapter) -> vk::PhysicalDeviceFeatures2<'_> {
                let mut chain = vk::PhysicalDeviceFeatures2::default().features(self.core);
                $(if adapter.has($extension, $since) {
                    self.$field.p_next = std::ptr::null_mut();
                    chain = chain.push_next(&mut self.$field);
                })*
                chain
            }
        }
    };
}

groups! {
    storage16: PhysicalDevice16BitStorageFeatures, khr::_16bit_storage::NAME, V1_1;
    pointers: PhysicalDeviceVariablePointersFeatures, khr::variable_pointers::NAME, V1_1;
    storage8: PhysicalDevice8BitStorageFeatures, khr::_8bit_storage::NAME, V1_2;
    small_types: PhysicalDeviceShaderFloat16Int8Features, khr::shader_float16_int8::NAME, V1_2;
    atomic64: PhysicalDeviceShaderAtomicInt64Features, khr::shader_atomic_int64::NAME, V1_2;
    subgroup_types: PhysicalDeviceShaderSubgroupExtendedTypesFeatures, khr::shader_subgroup_extended_types::NAME, V1_2;
    scalar_layout: PhysicalDeviceScalarBlockLayoutFeatures, ext::scalar_block_layout::NAME, V1_2;
    memory_model: PhysicalDeviceVulkanMemoryModelFeatures, khr::vulkan_memory_model::NAME, V1_2;
    dot_product: PhysicalDeviceShaderIntegerDotProductFeatures, khr::shader_integer_dot_product::NAME, V1_3;
    local_size_id: PhysicalDeviceMaintenance4Features, khr::maintenance4::NAME, V1_3;
    subgroup_sizes: PhysicalDeviceSubgroupSizeControlFeatures, ext::subgroup_size_control::NAME, V1_3;
    zeroed_memory: PhysicalDeviceZeroInitializeWorkgroupMemoryFeatures, khr::zero_initialize_workgroup_memory::NAME, V1_3;
    atomic_float: PhysicalDeviceShaderAtomicFloatFeaturesEXT, ext::shader_atomic_float::NAME, NEVER;
    atomic_float2: PhysicalDeviceShaderAtomicFloat2FeaturesEXT, ext::shader_atomic_float2::NAME, NEVER;
    rotate: PhysicalDeviceShaderSubgroupRotateFeaturesKHR, khr::shader_subgroup_rotate::NAME, NEVER;
    layout: PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR, khr::workgroup_memory_explicit_layout::NAME, NEVER;
    matrix: PhysicalDeviceCooperativeMatrixFeaturesKHR, khr::cooperative_matrix::NAME, NEVER;
}

impl Features {
    /// The device extensions to enable, or all that `adapter` lacks for the modules.
    pub fn check(&self, adapter: &Adapter, modules: &[&Module]) -> Result<Vec<&'static CStr>> {
        let mut wanted = GROUPS.to_vec();
        let mut missing = Vec::new();
        let (major, minor) = modules.iter().map(|module| module.version).max().unwrap_or((1, 0));
        let (vulkan, since) = match minor {
            ..=3 => ("1.1", V1_1),
            4 | 5 => ("1.2", V1_2),
            6.. => ("1.3", V1_3),
        };
        if adapter.version < since {
            missing.push(format!("Vulkan {vulkan}, for SPIR-V {major}.{minor}"));
        }
        for &capability in modules.iter().flat_map(|module| &module.capabilities) {
            match self.allows(capability, adapter) {
                Some(true) => {}
                Some(false) => missing.push(format!("the capability {capability:?}")),
                None => missing.push(format!("the capability {capability:?}, which kiln cannot enable")),
            }
        }
        for &(mode, bits) in modules
            .iter()
            .flat_map(|module| &module.modes)
            .filter(|&&(mode, bits)| !has_float_control(adapter, mode, bits))
        {
            missing.push(format!("{mode:?} for floats of {bits} bits"));
        }
        for name in modules.iter().flat_map(|module| &module.extensions) {
            match EXTENSIONS.into_iter().find(|(known, ..)| known == name) {
                Some((_, extension, since)) if adapter.has(extension, since) => {
                    wanted.push((extension, since))
                }
                Some((_, extension, _)) => {
                    missing.push(format!("{}, for {name}", extension.to_string_lossy()))
                }
                None => missing.push(format!("the extension {name}, which kiln cannot enable")),
            }
        }
        if !missing.is_empty() {
            missing.sort();
            missing.dedup();
            let (device, list) = (&adapter.name, missing.join("\n"));
            return Err(Error::machine(format!("{device} lacks what the module needs:\n{list}")));
        }
        wanted.retain(|&(extension, since)| adapter.version < since && adapter.has(extension, since));
        wanted.sort();
        wanted.dedup();
        Ok(wanted.into_iter().map(|(extension, _)| extension).collect())
    }

    /// `None` for a capability that is not known here.
    fn allows(&self, capability: Capability, adapter: &Adapter) -> Option<bool> {
        use Capability::*;
        use vk::SubgroupFeatureFlags as Subgroup;
        let subgroup = |operations| adapter.subgroup_operations.contains(operations).into();
        let (floats, floats2) = (&self.atomic_float, &self.atomic_float2);
        let control =
            |mode| [16, 32, 64].into_iter().any(|bits| has_float_control(adapter, mode, bits)).into();
        let feature: vk::Bool32 = match capability {
            // The last two come with their extensions, which are checked by themselves.
            Matrix | Shader | SubgroupBallotKHR | SubgroupVoteKHR => vk::TRUE,
            Float64 => self.core.shader_float64,
            Int64 => self.core.shader_int64,
            Int16 => self.core.shader_int16,
            Float16 => self.small_types.shader_float16,
            Int8 => self.small_types.shader_int8,
            StorageBuffer16BitAccess => self.storage16.storage_buffer16_bit_access,
            UniformAndStorageBuffer16BitAccess => self.storage16.uniform_and_storage_buffer16_bit_access,
            StoragePushConstant16 => self.storage16.storage_push_constant16,
            StorageBuffer8BitAccess => self.storage8.storage_buffer8_bit_access,
            UniformAndStorageBuffer8BitAccess => self.storage8.uniform_and_storage_buffer8_bit_access,
            StoragePushConstant8 => self.storage8.storage_push_constant8,
            VariablePointersStorageBuffer => self.pointers.variable_pointers_storage_buffer,
            VariablePointers => self.pointers.variable_pointers,
            VulkanMemoryModel => self.memory_model.vulkan_memory_model,
            VulkanMemoryModelDeviceScope => self.memory_model.vulkan_memory_model_device_scope,
            Int64Atomics => self.atomic64.shader_buffer_int64_atomics,
            AtomicFloat16AddEXT => floats2.shader_buffer_float16_atomic_add,
            AtomicFloat32AddEXT => floats.shader_buffer_float32_atomic_add,
            AtomicFloat64AddEXT => floats.shader_buffer_float64_atomic_add,
            AtomicFloat16MinMaxEXT => floats2.shader_buffer_float16_atomic_min_max,
            AtomicFloat32MinMaxEXT => floats2.shader_buffer_float32_atomic_min_max,
            AtomicFloat64MinMaxEXT => floats2.shader_buffer_float64_atomic_min_max,
            DotProduct | DotProductInputAll | DotProductInput4x8Bit | DotProductInput4x8BitPacked => {
                self.dot_product.shader_integer_dot_product
            }
            SignedZeroInfNanPreserve => control(ExecutionMode::SignedZeroInfNanPreserve),
            DenormPreserve => control(ExecutionMode::DenormPreserve),
            DenormFlushToZero => control(ExecutionMode::DenormFlushToZero),
            RoundingModeRTE => control(ExecutionMode::RoundingModeRTE),
            RoundingModeRTZ => control(ExecutionMode::RoundingModeRTZ),
            GroupNonUniform => subgroup(Subgroup::BASIC),
            GroupNonUniformVote => subgroup(Subgroup::VOTE),
            GroupNonUniformArithmetic => subgroup(Subgroup::ARITHMETIC),
            GroupNonUniformBallot => subgroup(Subgroup::BALLOT),
            GroupNonUniformShuffle => subgroup(Subgroup::SHUFFLE),
            GroupNonUniformShuffleRelative => subgroup(Subgroup::SHUFFLE_RELATIVE),
            GroupNonUniformClustered => subgroup(Subgroup::CLUSTERED),
            GroupNonUniformQuad => subgroup(Subgroup::QUAD),
            GroupNonUniformRotateKHR => self.rotate.shader_subgroup_rotate,
            WorkgroupMemoryExplicitLayoutKHR => self.layout.workgroup_memory_explicit_layout,
            WorkgroupMemoryExplicitLayout8BitAccessKHR => {
                self.layout.workgroup_memory_explicit_layout8_bit_access
            }
            WorkgroupMemoryExplicitLayout16BitAccessKHR => {
                self.layout.workgroup_memory_explicit_layout16_bit_access
            }
            CooperativeMatrixKHR => self.matrix.cooperative_matrix,
            _ => return None,
        };
        Some(feature != vk::FALSE)
    }
}

/// A device has each float control for each width separately. True of any other mode.
fn has_float_control(adapter: &Adapter, mode: ExecutionMode, bits: u32) -> bool {
    let has = &adapter.float_controls;
    let by_width = match mode {
        ExecutionMode::SignedZeroInfNanPreserve => [
            has.shader_signed_zero_inf_nan_preserve_float16,
            has.shader_signed_zero_inf_nan_preserve_float32,
            has.shader_signed_zero_inf_nan_preserve_float64,
        ],
        ExecutionMode::DenormPreserve => [
            has.shader_denorm_preserve_float16,
            has.shader_denorm_preserve_float32,
            has.shader_denorm_preserve_float64,
        ],
        ExecutionMode::DenormFlushToZero => [
            has.shader_denorm_flush_to_zero_float16,
            has.shader_denorm_flush_to_zero_float32,
            has.shader_denorm_flush_to_zero_float64,
        ],
        ExecutionMode::RoundingModeRTE => [
            has.shader_rounding_mode_rte_float16,
            has.shader_rounding_mode_rte_float32,
            has.shader_rounding_mode_rte_float64,
        ],
        ExecutionMode::RoundingModeRTZ => [
            has.shader_rounding_mode_rtz_float16,
            has.shader_rounding_mode_rtz_float32,
            has.shader_rounding_mode_rtz_float64,
        ],
        _ => return true,
    };
    [16, 32, 64].into_iter().zip(by_width).any(|(width, has)| width == bits && has != vk::FALSE)
}
