//! Which files a job may use, through Landlock.

use crate::toolchain;
use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError,
    RulesetStatus, Scope, path_beneath_rules,
};
use std::path::{Path, PathBuf};

/// The newest Landlock that this is written for. An older kernel enforces as much as it knows.
const LANDLOCK: ABI = ABI::V6;

/// What programs need to start: the loader, libraries, and a shell for a tool that is a script.
const SYSTEM: [&str; 7] = ["/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/libexec"];

/// What every job may read. The daemon replaces a worker whose tools have moved.
pub fn readable() -> Vec<PathBuf> {
    SYSTEM.into_iter().map(PathBuf::from).chain(toolchain::files()).collect()
}

/// The rules that every job has. They are not in force yet.
pub struct Rules(RulesetCreated);

impl Rules {
    pub fn new(readable: &[PathBuf]) -> Result<Rules, RulesetError> {
        let rules = Ruleset::default()
            .handle_access(AccessFs::from_all(LANDLOCK))?
            .handle_access(AccessNet::from_all(LANDLOCK))?;
        let rules = rules.scope(Scope::from_all(LANDLOCK))?.create()?;
        rules.add_rules(path_beneath_rules(readable, AccessFs::from_read(LANDLOCK))).map(Rules)
    }

    pub fn restrict(self, scratch: &Path) -> Result<(), String> {
        let writable = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate;
        let in_scratch = writable | AccessFs::ReadDir | AccessFs::MakeReg | AccessFs::RemoveFile;
        let restrict = || -> Result<RulesetStatus, RulesetError> {
            // A rule holds for a file and not its name, and `ldconfig` may replace this one while a fork waits.
            let rules = self.0.add_rules(path_beneath_rules(["/etc/ld.so.cache"], AccessFs::ReadFile))?;
            let rules = rules
                .add_rules(path_beneath_rules([scratch], in_scratch))?
                .add_rules(path_beneath_rules(["/dev/null"], writable))?;
            Ok(rules.restrict_self()?.ruleset)
        };
        match restrict().map_err(|error| error.to_string())? {
            RulesetStatus::NotEnforced => Err("the kernel has no Landlock".into()),
            _ => Ok(()),
        }
    }
}
