//! A ptxas that waits for the test, so that a compile stays in progress for as long as it likes.

use crate::fleet::Fleet;
use kiln_tests::{Daemon, Run, Sandbox, installed, modules, wait_until};
use std::{
    ffi::OsString,
    fs::{self, File},
    path::Path,
    process::Child,
    sync::LazyLock,
};

pub struct Gate {
    sandbox: Sandbox,
    lock: File,
}

impl Gate {
    /// It is closed.
    pub fn new() -> Gate {
        let sandbox = Sandbox::new();
        let lock = File::create(sandbox.path("lock")).unwrap();
        lock.lock().unwrap();
        Gate { sandbox, lock }
    }

    /// What a daemon needs to come to this gate.
    pub fn variables(&self) -> [(&'static str, OsString); 2] {
        let dir = self.sandbox.dir().display();
        let wait = format!("echo \"$*\" >>'{dir}/commands'; pwd >>'{dir}/arrivals'; flock '{dir}/lock' true");
        let ptxas = ptxas_after(&self.sandbox, &format!("[ \"$1\" = --version ] || {{ {wait}; }}"));
        [("KILN_NO_CONFINEMENT", "1".into()), ("KILN_PTXAS", ptxas.into())]
    }

    /// A closed gate for the nodes that `fleet` starts from now on.
    pub fn install(fleet: &mut Fleet) -> Gate {
        let gate = Gate::new();
        fleet.variables.extend(gate.variables());
        gate
    }

    pub fn open(&self) {
        self.lock.unlock().unwrap();
    }

    pub fn close(&self) {
        self.lock.lock().unwrap();
    }

    /// The scratch folder of each compile that has come to the gate.
    pub fn arrivals(&self) -> Vec<String> {
        self.lines("arrivals")
    }

    /// The arguments of each.
    pub fn commands(&self) -> Vec<String> {
        self.lines("commands")
    }

    /// Starts both lists afresh.
    pub fn forget(&self) {
        ["arrivals", "commands"].into_iter().for_each(|list| drop(self.sandbox.write(list, "")));
    }

    fn lines(&self, list: &str) -> Vec<String> {
        fs::read_to_string(self.sandbox.path(list)).unwrap_or_default().lines().map(Into::into).collect()
    }

    /// Waits for the `number`th compile, counted from 1, and says which of `nodes` runs it.
    pub fn runner(&self, number: usize, nodes: &[Daemon]) -> usize {
        wait_until("the compile has begun", || self.arrivals().len() >= number);
        let scratch = &self.arrivals()[number - 1];
        nodes
            .iter()
            .position(|node| Path::new(scratch).starts_with(node.dir().canonicalize().unwrap()))
            .unwrap()
    }
}

/// A script that runs `line` and then the real ptxas. Another line is another toolchain.
pub fn ptxas_after(sandbox: &Sandbox, line: &str) -> std::path::PathBuf {
    static REAL: LazyLock<String> = LazyLock::new(|| installed("ptxas").display().to_string());
    sandbox.script("ptxas", &format!("{line}\nexec '{}' \"$@\"", *REAL))
}

/// Starts a compile of [`modules::ptx`] to `NUMBER.cubin`, with a first line of `comment`.
pub fn start_cubin(node: &Daemon, number: u32, comment: &str) -> Child {
    let input =
        node.write(format!("{number}{comment}.ptx"), format!("// {comment}\n{}", modules::ptx(number)));
    Run::spawn(&mut node.compile_command(input, "sm_80", &format!("{number}.cubin"), &[]))
}

pub fn cubin(node: &Daemon, number: u32) -> Run {
    Run::finish(start_cubin(node, number, ""))
}
