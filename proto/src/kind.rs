//! The kinds of artifact, and which family makes which.

use crate::{BadRequest, Family};
use std::{fmt, str::FromStr};

/// What `--emit` chooses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Obj,
    So,
    Asm,
    Llvm,
    Ptx,
    Cubin,
    Hsaco,
    Spv,
    Program,
}

impl Kind {
    pub const ALL: [Kind; 9] = {
        use Kind::*;
        [Obj, So, Asm, Llvm, Ptx, Cubin, Hsaco, Spv, Program]
    };

    pub fn name(self) -> &'static str {
        match self {
            Kind::Obj => "obj",
            Kind::Asm => "asm",
            Kind::Llvm => "llvm",
            Kind::Program => "program",
            _ => self.extension(),
        }
    }

    /// The usual file extension, without its dot.
    pub fn extension(self) -> &'static str {
        match self {
            Kind::Obj => "o",
            Kind::So | Kind::Program => "so",
            Kind::Asm => "s",
            Kind::Llvm => "ll",
            Kind::Ptx => "ptx",
            Kind::Cubin => "cubin",
            Kind::Hsaco => "hsaco",
            Kind::Spv => "spv",
        }
    }

    /// The kind that a file extension stands for, in any letter case.
    pub fn from_extension(extension: &str) -> Option<Kind> {
        let is = |name: &str| name.eq_ignore_ascii_case(extension);
        Kind::ALL.into_iter().find(|kind| is(kind.extension()) || is(kind.name()))
    }

    /// The kind called `name`, which `family` must make; its default for an empty name.
    pub fn for_family(name: &str, family: Family) -> Result<Kind, BadRequest> {
        let kinds = family.kinds();
        if name.is_empty() {
            return Ok(kinds[0]);
        }
        name.parse()
            .ok()
            .filter(|kind| kinds.contains(kind))
            .ok_or_else(|| BadRequest(format!("{family} cannot emit {name:?}; it emits {}", list(kinds))))
    }
}

fn list(kinds: &[Kind]) -> String {
    kinds.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(", ")
}

impl FromStr for Kind {
    type Err = BadRequest;

    fn from_str(name: &str) -> Result<Kind, BadRequest> {
        Kind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            BadRequest(format!("unknown output kind {name:?}; the kinds are {}", list(&Kind::ALL)))
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
