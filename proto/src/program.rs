//! The options that only a program has.

use crate::{BadRequest, Family, Kind, Target, v1};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ProgramSettings {
    /// On `cpu`, the target itself.
    pub host: Target,
    /// `None` leaves it to the input's dialect.
    pub math: Option<Math>,
    pub kernels: Kind,
}

/// How far floats may depart from the order and the rounding of the source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Math {
    Exact,
    Fast,
}

impl ProgramSettings {
    pub(crate) fn new(options: &v1::Options, target: &Target) -> Result<ProgramSettings, BadRequest> {
        let family = target.family();
        let named: Option<Target> = (!options.host.is_empty()).then(|| options.host.parse()).transpose()?;
        let host = match named {
            Some(host) if host.family() != Family::Cpu => {
                return Err(BadRequest(format!("the host is a cpu target, and {host} is not one")));
            }
            Some(host) if family == Family::Cpu && host != *target => {
                return Err(BadRequest("a program for cpu runs on its target; leave out the host".into()));
            }
            _ if family == Family::Cpu => target.clone(),
            named => named.map_or_else(|| "cpu".parse(), Ok)?,
        };
        let kernels = match Kind::for_family(&options.kernels, family)? {
            kind if kind == family.kinds()[0] => kind,
            kind @ (Kind::Cubin | Kind::Llvm) if family != Family::Cpu => kind,
            kind => {
                return Err(BadRequest(format!("a program for {family} cannot hold its kernels as {kind}")));
            }
        };
        Ok(ProgramSettings { host, math: Math::parse(&options.math)?, kernels })
    }

    pub(crate) fn fields(&self) -> [(&'static str, String); 3] {
        let ProgramSettings { host, math, kernels } = self;
        [
            ("host", host.to_string()),
            ("math", math.map_or("", Math::name).into()),
            ("kernels", kernels.to_string()),
        ]
    }
}

impl Math {
    pub(crate) fn parse(text: &str) -> Result<Option<Math>, BadRequest> {
        let found = [Math::Exact, Math::Fast].into_iter().find(|math| math.name().eq_ignore_ascii_case(text));
        match found.is_some() || text.is_empty() {
            true => Ok(found),
            false => Err(BadRequest(format!("unknown math {text:?}; use exact or fast"))),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Math::Exact => "exact",
            Math::Fast => "fast",
        }
    }
}
