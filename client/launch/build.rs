//! Builds the C code that compiled code calls as shared objects, which the crate embeds.

use std::{env, error::Error, path::PathBuf};

const RUNNER: [&str; 2] = ["runtime.c", "helpers.c"];
const PARALLEL: [&str; 5] =
    ["parallel/threads.c", "parallel/async.c", "parallel/team.c", "parallel/shares.c", "parallel/tasks.c"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=src/cpu/parallel");
    RUNNER.iter().for_each(|source| println!("cargo:rerun-if-changed=src/cpu/{source}"));
    build("runtime32.so", &RUNNER, &["-DINDEX=int32_t", "-lm"])?;
    build("runtime64.so", &RUNNER, &["-DINDEX=int64_t", "-lm"])?;
    // Its threads outlive it, and its own calls must not go to another OpenMP runtime that the process has.
    build("parallel.so", &PARALLEL, &["-pthread", "-Wl,-z,nodelete,-Bsymbolic", "-Wno-unused-parameter"])
}

fn build(name: &str, sources: &[&str], flags: &[&str]) -> Result<(), Box<dyn Error>> {
    let mut command = cc::Build::new().opt_level_str("s").debug(false).try_get_compiler()?.to_command();
    command
        .args(["-shared", "-s"])
        .args(sources.iter().map(|source| format!("src/cpu/{source}")))
        .args(flags);
    if !command.arg("-o").arg(PathBuf::from(env::var("OUT_DIR")?).join(name)).status()?.success() {
        return Err(format!("{command:?} failed").into());
    }
    Ok(())
}
