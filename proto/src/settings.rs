//! Options once they are checked and their defaults filled in.

use crate::{BadRequest, Family, Kind, Math, ProgramSettings, Target, v1};
use std::fmt;

/// The most threads in a workgroup on any device that kiln compiles for.
const MAX_WORKGROUP_THREADS: u64 = 1024;

/// [`v1::Options`] in normal form: two requests that mean the same have equal settings.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Settings {
    pub opt_level: u32,
    pub debug_info: bool,
    pub allocator: Allocator,
    pub index_bits: u32,
    pub c_interface: bool,
    pub abi: Abi,
    pub workgroup_size: Option<[u32; 3]>,
    pub allow_function_features: bool,
    pub checks: bool,
    /// Set for the kind `program`.
    pub program: Option<ProgramSettings>,
}

/// What `memref.alloc` and `memref.dealloc` call on the CPU.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Allocator {
    Malloc,
    AlignedAlloc,
    Custom { alloc: String, free: String },
}

/// How a GPU kernel receives its arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Abi {
    /// Bindings, then constants.
    Kiln,
    /// MLIR's unpacked memref descriptors.
    Memref,
}

impl Settings {
    /// Checks `options`, and resets those that cannot change what `family` makes.
    pub fn new(options: &v1::Options, family: Family) -> Result<Settings, BadRequest> {
        let opt_level = options.opt_level.unwrap_or(3);
        if opt_level > 3 {
            return Err(BadRequest(format!("the optimisation level is 0 to 3, not {opt_level}")));
        }
        let index_bits = match options.index_bits {
            0 | 64 => 64,
            32 => 32,
            other => return Err(BadRequest(format!("the index width is 32 or 64, not {other}"))),
        };
        let allocator = Allocator::parse(&options.allocator)?;
        let abi = Abi::parse(&options.abi)?;
        Math::parse(&options.math)?;
        let cpu = family == Family::Cpu;
        // To ignore it, as other options are, would pass unchecked code for checked.
        if options.checks && !cpu {
            return Err(BadRequest(format!(
                "--checks is only for cpu, since code for {family} cannot report a failure; check the same module with -t cpu"
            )));
        }
        Ok(Settings {
            opt_level,
            debug_info: options.debug_info,
            allocator: if cpu { allocator } else { Allocator::Malloc },
            index_bits: if family == Family::Spirv { 32 } else { index_bits },
            c_interface: cpu && options.c_interface,
            abi: if matches!(family, Family::Nvvm | Family::Rocdl) { abi } else { Abi::Kiln },
            workgroup_size: workgroup_size(&options.workgroup_size)?,
            allow_function_features: cpu && options.allow_function_features,
            checks: options.checks,
            program: None,
        })
    }

    /// The same for one kind of output. A program has options of its own, and of the others only the level and
    /// the checks.
    pub fn for_output(options: &v1::Options, target: &Target, kind: Kind) -> Result<Settings, BadRequest> {
        let settings = Settings::new(options, target.family())?;
        if kind != Kind::Program {
            return Ok(settings);
        }
        let kept = v1::Options { opt_level: options.opt_level, checks: options.checks, ..Default::default() };
        Ok(Settings {
            program: Some(ProgramSettings::new(options, target)?),
            ..Settings::new(&kept, target.family())?
        })
    }

    /// Whether the artifact says where in the input its code is from. Then that is keyed, with the input's name.
    pub fn keeps_locations(&self) -> bool {
        self.debug_info || self.checks
    }

    /// The options that give these settings, with every default spelt out.
    pub fn to_options(&self) -> v1::Options {
        let [host, math, kernels] =
            self.program.as_ref().map(|it| it.fields().map(|(_, value)| value)).unwrap_or_default();
        v1::Options {
            opt_level: Some(self.opt_level),
            debug_info: self.debug_info,
            allocator: self.allocator.to_string(),
            index_bits: self.index_bits,
            c_interface: self.c_interface,
            abi: self.abi.name().into(),
            workgroup_size: self.workgroup_size.map(Vec::from).unwrap_or_default(),
            allow_function_features: self.allow_function_features,
            checks: self.checks,
            host,
            math,
            kernels,
        }
    }
}

fn workgroup_size(given: &[u32]) -> Result<Option<[u32; 3]>, BadRequest> {
    if given.is_empty() {
        return Ok(None);
    }
    let threads = given.iter().fold(1u64, |product, &n| product.saturating_mul(n.into()));
    if given.len() > 3 || !(1..=MAX_WORKGROUP_THREADS).contains(&threads) {
        return Err(BadRequest(format!(
            "a workgroup size is X,Y,Z with 1 to {MAX_WORKGROUP_THREADS} threads in all"
        )));
    }
    Ok(Some(std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(1))))
}

impl Allocator {
    fn parse(text: &str) -> Result<Allocator, BadRequest> {
        let is_c_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let names: Vec<&str> = text.split(',').map(str::trim).collect();
        match names[..] {
            [""] | ["malloc", "free"] => Ok(Allocator::Malloc),
            [one] if one.eq_ignore_ascii_case("malloc") => Ok(Allocator::Malloc),
            [one] if one.replace('-', "_").eq_ignore_ascii_case("aligned_alloc") => {
                Ok(Allocator::AlignedAlloc)
            }
            [alloc, free] if is_c_name(alloc) && is_c_name(free) && alloc != free => {
                Ok(Allocator::Custom { alloc: alloc.into(), free: free.into() })
            }
            _ => Err(BadRequest(format!(
                "unknown allocator {text:?}; use malloc, aligned_alloc, or the names of your own \
                 two functions as ALLOC,FREE"
            ))),
        }
    }
}

impl fmt::Display for Allocator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Allocator::Malloc => f.write_str("malloc"),
            Allocator::AlignedAlloc => f.write_str("aligned_alloc"),
            Allocator::Custom { alloc, free } => write!(f, "{alloc},{free}"),
        }
    }
}

impl Abi {
    fn parse(text: &str) -> Result<Abi, BadRequest> {
        match text.to_ascii_lowercase().as_str() {
            "" | "kiln" => Ok(Abi::Kiln),
            "memref" => Ok(Abi::Memref),
            _ => Err(BadRequest(format!("unknown ABI {text:?}; use kiln or memref"))),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Abi::Kiln => "kiln",
            Abi::Memref => "memref",
        }
    }
}
