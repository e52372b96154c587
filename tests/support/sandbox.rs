//! A temporary folder in which `kiln` runs, apart from the user's own cache and daemon.

use crate::{Run, binary};
use serde_json::Value;
use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
    process::Command,
};
use tempfile::TempDir;

/// By itself it has no server, so `kiln` starts a daemon; that is stopped on drop.
pub struct Sandbox {
    folder: TempDir,
    variables: Vec<(String, OsString)>,
    /// What [`Sandbox::command`] names with `--server`.
    pub(crate) server: Option<String>,
}

impl Default for Sandbox {
    fn default() -> Sandbox {
        Sandbox::new()
    }
}

impl Sandbox {
    pub fn new() -> Sandbox {
        let folder = tempfile::Builder::new().prefix("kiln-test").tempdir().unwrap();
        let variables = vec![("KILN_DIR".into(), folder.path().join("own").into())];
        Sandbox { folder, variables, server: None }
    }

    /// Sets a variable for every program that is started from now on.
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.push((name.into(), value.into()));
    }

    /// The working folder of every program that is started here.
    pub fn dir(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir().join(name)
    }

    /// Writes a file, and any folders above it.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes a shell script that can be run. `install` makes the file, because a program cannot be
    /// run while a fork of this process holds it open for writing.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        let text = self.write(format!("{name}.txt"), format!("#!/bin/sh\n{body}\n"));
        Run::of(self.program("install").arg(text).arg(name)).ok();
        self.path(name)
    }

    /// Builds C source into a library for `LD_PRELOAD`.
    pub fn library(&self, name: &str, source: &str) -> PathBuf {
        let source = self.write(format!("{name}.c"), source);
        Run::of(self.program("cc").args(["-shared", "-fPIC", "-o", name]).arg(source).arg("-ldl")).ok();
        self.path(name)
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Any program, set to run here. Of the user's variables for kiln, it gets those that name tools;
    /// it gets none that could send it to a cloud, a collector or a proxy.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let is_withheld = |name: &str| {
            ["KILN_", "AWS_", "GOOGLE_", "AZURE_", "OTEL_"].iter().any(|start| name.starts_with(start))
                || name.ends_with("_PROXY")
        };
        for (name, _) in
            env::vars_os().filter(|(name, _)| is_withheld(&name.to_string_lossy().to_uppercase()))
        {
            command.env_remove(name);
        }
        command
            .envs(kiln_proto::local::tool_paths())
            .envs(self.variables.iter().cloned())
            .current_dir(self.dir());
        command
    }

    /// `kiln`, set to run here and to use this sandbox's daemon and no other.
    pub fn command(&self) -> Command {
        let mut command = self.program(binary("kiln"));
        if let Some(server) = &self.server {
            command.args(["--server", server, "--no-fallback"]);
        }
        command
    }

    #[track_caller]
    pub fn kiln(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
        Run::of(self.command().args(arguments))
    }

    /// `kiln compile INPUT -t TARGET -o OUTPUT --json FLAGS...`, ready to start.
    pub fn compile_command(
        &self,
        input: impl AsRef<Path>,
        target: &str,
        output: &str,
        flags: &[&str],
    ) -> Command {
        let mut command = self.command();
        command.arg("compile").arg(input.as_ref()).args(["-t", target, "-o", output, "--json"]).args(flags);
        command
    }

    /// Runs [`Sandbox::compile_command`], which may fail.
    #[track_caller]
    pub fn compile(&self, input: impl AsRef<Path>, target: &str, output: &str, flags: &[&str]) -> Run {
        Run::of(&mut self.compile_command(input, target, output, flags))
    }

    /// One count from `kiln stats --json`.
    #[track_caller]
    pub fn stat(&self, name: &str) -> u64 {
        let stats: Value = self.kiln(["stats", "--json"]).ok().json();
        stats[name].as_u64().unwrap()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Should this fail, the daemon still exits when it finds its folder gone.
        if self.variables.len() > 1 || self.path("own").exists() {
            let _ = self
                .program(binary("kiln"))
                .env_remove("KILN_SERVER")
                .args(["stop", "--timeout", "30"])
                .output();
        }
    }
}
