//! A token file for all of a test's nodes.

use kiln::{Client, Config, Credentials};
use kiln_tests::{Daemon, Run, Sandbox, binary};

pub struct Tokens {
    sandbox: Sandbox,
    /// For `--tokens`.
    pub file: String,
}

impl Tokens {
    pub fn new() -> Tokens {
        let sandbox = Sandbox::new();
        Tokens { file: sandbox.path("tokens").display().to_string(), sandbox }
    }

    /// A token that may compile, named `TENANT-writer`.
    pub fn add(&self, tenant: &str, flags: &[&str]) -> String {
        self.named(&format!("{tenant}-writer"), &[&["--may", "compile", "--tenant", tenant], flags].concat())
    }

    pub fn admin(&self, name: &str, tenant: &str) -> String {
        self.named(name, &["--may", "admin", "--tenant", tenant])
    }

    pub fn named(&self, name: &str, flags: &[&str]) -> String {
        let mut command = self.sandbox.program(binary("kilnd"));
        command.args(["token", name, "--tokens", &self.file]);
        Run::of(command.args(flags)).ok().text().trim().into()
    }

    /// A node's flags. The test asks for its counts without a token.
    pub fn flags<'a>(&'a self, workers: &'a str) -> [&'a str; 6] {
        ["--workers", workers, "--tokens", &self.file, "--without-token", "admin"]
    }
}

pub fn client_with(node: &Daemon, token: &str) -> Client {
    let config = Config::default().server(node.address().parse().unwrap()).fallback(false);
    Client::new(config.credentials(Credentials::default().token(token)))
}
