//! Links LLVM's archives, finds AMD's device libraries, and records the digests of what the worker is made of.

#[path = "build/digest.rs"]
mod digest;

use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    // They need each other in cycles.
    println!("cargo:rustc-link-arg=-Wl,--start-group");
    for archive in env::split_paths(&fs::read_to_string(env::var("DEP_MLIR_LINK_LIST")?)?) {
        println!("cargo:rustc-link-arg={}", archive.display());
    }
    for argument in ["-lm", "-lc", "-lgcc_s", "-Wl,--end-group"] {
        println!("cargo:rustc-link-arg={argument}");
    }

    println!("cargo:rustc-env=KILN_LLVM_DIGEST={}", env::var("DEP_MLIR_LLVM")?);
    println!("cargo:rustc-env=KILN_MLIR_DIGEST={}", env::var("DEP_MLIR_MLIR")?);
    let archives = env::var("DEP_MLIR_ARCHIVES")?;
    println!("cargo:rustc-env=KILN_ARCHIVES={archives}");
    let (workspace, archives) = (Path::new(".."), Vec::from_iter(env::split_paths(&archives)));
    for path in digest::watched(workspace).iter().chain(&archives) {
        println!("cargo:rerun-if-changed={}", path.display());
    }
    println!("cargo:rustc-env=KILN_LOWERING_DIGEST={}", digest::of(workspace, &archives)?);

    println!("cargo:rerun-if-env-changed=ROCM_DEVICE_LIB_PATH");
    let debian = format!("/usr/lib/{}-linux-gnu/amdgcn/bitcode", env::consts::ARCH);
    let folder = env::var("ROCM_DEVICE_LIB_PATH").unwrap_or(debian);
    for (name, variable) in [("ocml", "KILN_OCML"), ("ockl", "KILN_OCKL")] {
        let path = format!("{folder}/{name}.bc");
        if !Path::new(&path).is_file() {
            return Err(format!(
                "cannot find {path}; run `make setup`, or set ROCM_DEVICE_LIB_PATH to its folder"
            )
            .into());
        }
        println!("cargo:rustc-env={variable}={path}");
    }
    Ok(())
}
