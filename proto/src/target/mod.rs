//! Targets: `FAMILY[:ARCH][,+FEATURE|,-FEATURE|,triple=TRIPLE]...`, in any letter case.
//!
//! Only the spelling is settled here. Whether a processor or feature exists is for a worker to say,
//! since that depends on its LLVM.

mod cpu;
mod native;

pub use cpu::Cpu;

use crate::{BadRequest, Kind, did_you_mean};
use std::{collections::BTreeMap, fmt, str::FromStr};

const MAX_LENGTH: usize = 4096;

/// The newest PTX that CUDA 12's ptxas takes.
const DEFAULT_PTX: u32 = 88;

/// A group of targets that one back end serves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Family {
    Cpu,
    Nvvm,
    Rocdl,
    Spirv,
}

const FAMILY_NAMES: [(&str, Family); 9] = [
    ("cpu", Family::Cpu),
    ("llvm", Family::Cpu),
    ("nvvm", Family::Nvvm),
    ("cuda", Family::Nvvm),
    ("rocdl", Family::Rocdl),
    ("rocm", Family::Rocdl),
    ("hip", Family::Rocdl),
    ("spirv", Family::Spirv),
    ("vulkan", Family::Spirv),
];

impl Family {
    pub const ALL: [Family; 4] = [Family::Cpu, Family::Nvvm, Family::Rocdl, Family::Spirv];

    pub fn name(self) -> &'static str {
        match self {
            Family::Cpu => "cpu",
            Family::Nvvm => "nvvm",
            Family::Rocdl => "rocdl",
            Family::Spirv => "spirv",
        }
    }

    /// What the family emits, the default first.
    pub fn kinds(self) -> &'static [Kind] {
        match self {
            Family::Cpu => &[Kind::Obj, Kind::So, Kind::Asm, Kind::Llvm, Kind::Program],
            Family::Nvvm => &[Kind::Ptx, Kind::Cubin, Kind::Llvm, Kind::Program],
            Family::Rocdl => &[Kind::Hsaco, Kind::Asm, Kind::Llvm, Kind::Program],
            Family::Spirv => &[Kind::Spv, Kind::Program],
        }
    }

    /// The family that an architecture's name gives away, as in a bare `sm_90`.
    fn of_arch(arch: &str) -> Option<Family> {
        [("sm_", Family::Nvvm), ("gfx", Family::Rocdl), ("vulkan1", Family::Spirv), ("x86-64", Family::Cpu)]
            .into_iter()
            .find_map(|(prefix, family)| arch.starts_with(prefix).then_some(family))
    }
}

impl FromStr for Family {
    type Err = BadRequest;

    fn from_str(name: &str) -> Result<Family, BadRequest> {
        let found = FAMILY_NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, family)| *family).ok_or_else(|| {
            let hint = did_you_mean(name, FAMILY_NAMES.map(|(known, _)| known));
            BadRequest(format!("unknown target family {name:?} (there are cpu, nvvm, rocdl and spirv){hint}"))
        })
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A target in normal form. Its text parses to the same target on every machine.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Target {
    family: Family,
    arch: String,
    features: BTreeMap<String, bool>,
    cpu: Option<Cpu>,
}

impl Target {
    /// Parses a target for the machine that will run the code: `cpu:native` becomes this machine's
    /// features, each one named. [`FromStr`] refuses that word.
    pub fn parse_here(text: &str) -> Result<Target, BadRequest> {
        parse(text, true)
    }

    pub fn family(&self) -> Family {
        self.family
    }

    /// The processor or Vulkan version. Empty only for a bare `spirv`, which defers to the module.
    pub fn arch(&self) -> &str {
        &self.arch
    }

    /// Features by lower-case name, and whether each is switched on.
    pub fn features(&self) -> impl Iterator<Item = (&str, bool)> {
        self.features.iter().map(|(name, on)| (name.as_str(), *on))
    }

    /// The instruction set of a `cpu` target.
    pub fn cpu(&self) -> Option<Cpu> {
        self.cpu
    }

    /// LLVM's triple for it; empty for `spirv`.
    pub fn triple(&self) -> &'static str {
        match self.family {
            Family::Nvvm => "nvptx64-nvidia-cuda",
            Family::Rocdl => "amdgcn-amd-amdhsa",
            Family::Cpu | Family::Spirv => self.cpu.map_or("", Cpu::triple),
        }
    }

    /// The PTX version that `+ptxNN` chooses, as 88 for 8.8.
    pub fn chosen_ptx_version(&self) -> Option<u32> {
        self.features.keys().find_map(|name| format_version(Family::Nvvm, name))
    }

    /// The newest PTX version that an `nvvm` target allows.
    pub fn ptx_version(&self) -> u32 {
        self.chosen_ptx_version().unwrap_or_else(|| default_ptx(&self.arch))
    }

    /// The version of AMD's code objects that `+covN` chooses.
    pub fn code_object_version(&self) -> Option<u32> {
        self.features.keys().find_map(|name| format_version(Family::Rocdl, name))
    }
}

impl FromStr for Target {
    type Err = BadRequest;

    fn from_str(text: &str) -> Result<Target, BadRequest> {
        parse(text, false)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.family)?;
        if !self.arch.is_empty() {
            write!(f, ":{}", self.arch)?;
        }
        for (name, on) in self.features() {
            write!(f, ",{}{name}", if on { '+' } else { '-' })?;
        }
        // A processor whose name tells the instruction set needs no triple.
        match self.cpu {
            Some(cpu) if Cpu::of_processor(&self.arch) != Some(cpu) => write!(f, ",triple={}", cpu.triple()),
            _ => Ok(()),
        }
    }
}

/// The number of a feature that chooses the version of the family's code. A target has at most one.
fn format_version(family: Family, feature: &str) -> Option<u32> {
    let prefix = match family {
        Family::Nvvm => "ptx",
        Family::Rocdl => "cov",
        Family::Cpu | Family::Spirv => return None,
    };
    feature.strip_prefix(prefix)?.parse().ok()
}

fn default_ptx(chip: &str) -> u32 {
    // These chips came with CUDA 13.
    if chip.starts_with("sm_110") || chip == "sm_88" { 90 } else { DEFAULT_PTX }
}

fn parse(text: &str, resolve_native: bool) -> Result<Target, BadRequest> {
    if text.len() > MAX_LENGTH {
        return Err(BadRequest(format!("a target is at most {MAX_LENGTH} bytes long")));
    }
    let bad = |why: String| BadRequest(format!("bad target {text:?}: {why}"));
    let lower = text.to_ascii_lowercase();
    let mut parts = lower.split(',').map(str::trim);
    let head = parts.next().unwrap_or_default();
    let (family, arch) = match (head.split_once(':'), Family::of_arch(head)) {
        (Some((family, arch)), _) => (family.trim().parse()?, arch.trim()),
        (None, Some(family)) => (family, head),
        (None, None) => (head.parse()?, ""),
    };
    let is_name = |name: &str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b));
    if !is_name(arch) {
        return Err(bad(format!(
            "{arch:?} is not an architecture's name; features follow a comma, as in rocdl:gfx90a,+xnack"
        )));
    }

    let mut target = Target { family, arch: arch.into(), features: BTreeMap::new(), cpu: None };
    let mut triple = None;
    for part in parts.filter(|part| !part.is_empty()) {
        if let Some(given) = part.strip_prefix("triple=") {
            triple = Some(given);
        } else if let Some(name) =
            part.strip_prefix(['+', '-']).filter(|name| !name.is_empty() && is_name(name))
        {
            if format_version(family, name).is_some() {
                target.features.retain(|earlier, _| format_version(family, earlier).is_none());
            }
            target.features.insert(name.into(), part.starts_with('+'));
        } else {
            return Err(bad(format!("{part:?} is not +FEATURE, -FEATURE or triple=TRIPLE")));
        }
    }
    if target.arch == "native" {
        if family != Family::Cpu {
            return Err(bad("only cpu has `native`; name the chip".into()));
        }
        if !resolve_native {
            return Err(bad("`native` means the client's CPU, so the client must name its features".into()));
        }
        native::resolve(&mut target, triple).map_err(bad)?;
    }
    target.fill_in_defaults(triple).map_err(bad)?;
    Ok(target)
}

impl Target {
    fn fill_in_defaults(&mut self, triple: Option<&str>) -> Result<(), String> {
        match self.family {
            Family::Cpu => {
                let (cpu, processor) = cpu::settle(&self.arch, triple)?;
                (self.cpu, self.arch) = (Some(cpu), processor);
                return Ok(());
            }
            Family::Nvvm if self.arch.is_empty() => return Err("name the chip, as in nvvm:sm_80".into()),
            Family::Rocdl if self.arch.is_empty() => return Err("name the chip, as in rocdl:gfx942".into()),
            Family::Nvvm | Family::Rocdl => {
                self.features.retain(|name, on| *on || format_version(self.family, name).is_none());
            }
            Family::Spirv if self.arch.is_empty() && !self.features.is_empty() => {
                self.arch = "vulkan1.1".into()
            }
            Family::Spirv => {}
        }
        match triple {
            Some(given) if given != self.triple() => Err(format!("{} takes no other triple", self.family)),
            _ => Ok(()),
        }
    }
}
