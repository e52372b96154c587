//! The flags that can change an artifact, for every subcommand that compiles.

use clap::{Args, value_parser};
use kiln::v1::Options;

#[derive(Args)]
#[command(next_help_heading = "Code generation")]
pub struct OptionFlags {
    /// The optimisation level, 0 to 3 [default: 3]
    #[arg(short = 'O', long, value_name = "LEVEL", value_parser = value_parser!(u32).range(0..=3))]
    opt_level: Option<u32>,

    /// Keep source locations. They and the input's name then become part of the key
    #[arg(short = 'g', long)]
    debug_info: bool,

    /// cpu: test bounds, shapes and divisors at run time. Lines and the input's name then become part of the key
    #[arg(long)]
    checks: bool,

    /// cpu: what memref.alloc calls: malloc, aligned_alloc, or your own ALLOC,FREE [default: malloc]
    #[arg(long, value_name = "NAME")]
    allocator: Option<String>,

    /// The width of `index`: 32 or 64 [default: 64; always 32 on spirv]
    #[arg(long, visible_alias = "index-width", value_name = "BITS", value_parser = value_parser!(u32).range(1..))]
    index_bits: Option<u32>,

    /// cpu: give every public function an _mlir_ciface_ wrapper
    #[arg(long)]
    c_interface: bool,

    /// nvvm, rocdl: how kernels take arguments: kiln or memref [default: kiln]
    #[arg(long)]
    abi: Option<String>,

    /// The workgroup size of every kernel
    #[arg(long, value_name = "X,Y,Z", value_delimiter = ',', action = clap::ArgAction::Set)]
    workgroup_size: Vec<u32>,

    /// cpu: let functions ask for features that the target lacks, to dispatch at run time
    #[arg(long)]
    allow_function_features: bool,

    /// A program: exact or fast [default: fast for StableHLO, torch and ONNX, else exact]
    #[arg(long, value_name = "MODE")]
    math: Option<String>,

    /// A program for a GPU: the cpu target of its host code [default: cpu]
    #[arg(long, value_name = "TARGET")]
    host: Option<String>,

    /// A program for nvvm or rocdl: what its kernels are, such as cubin [default: the target's]
    #[arg(long, value_name = "KIND")]
    kernels: Option<String>,
}

impl OptionFlags {
    pub fn to_options(&self) -> Options {
        Options {
            opt_level: self.opt_level,
            debug_info: self.debug_info,
            checks: self.checks,
            allocator: self.allocator.clone().unwrap_or_default(),
            index_bits: self.index_bits.unwrap_or_default(),
            c_interface: self.c_interface,
            abi: self.abi.clone().unwrap_or_default(),
            workgroup_size: self.workgroup_size.clone(),
            allow_function_features: self.allow_function_features,
            math: self.math.clone().unwrap_or_default(),
            host: self.host.clone().unwrap_or_default(),
            kernels: self.kernels.clone().unwrap_or_default(),
        }
    }
}
