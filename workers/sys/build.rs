//! Binds MLIR 22's C API and the shim, builds the shim, and links the shared libraries.

use std::{env, error::Error, path::PathBuf, process::Command};

fn llvm_config(flag: &str) -> Result<String, Box<dyn Error>> {
    let program = env::var("LLVM_CONFIG").unwrap_or("llvm-config-22".into());
    let output = Command::new(&program).arg(flag).output().map_err(|error| {
        format!(
            "cannot run {program} ({error}); run `make setup`, or set LLVM_CONFIG to LLVM 22's llvm-config"
        )
    })?;
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=shim");
    println!("cargo:rerun-if-env-changed=LLVM_CONFIG");
    let (include, libdir) = (llvm_config("--includedir")?, llvm_config("--libdir")?);
    println!("cargo:libdir={libdir}");

    bindgen::builder()
        .header("shim/shim.h")
        .clang_arg(format!("-I{include}"))
        .allowlist_item("([mM]lir|kiln).*")
        // LLVM's handles are those of llvm-sys.
        .blocklist_item("LLVM.*")
        .prepend_enum_name(false)
        .generate_comments(false)
        .layout_tests(false)
        .generate()?
        .write_to_file(PathBuf::from(env::var("OUT_DIR")?).join("bindings.rs"))?;

    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .define("NDEBUG", None)
        .flag("-fno-exceptions")
        .flag(format!("-isystem{include}"))
        // It only forwards calls, and optimising MLIR's headers takes long.
        .opt_level(0)
        .files([
            "shim/atomics.cpp",
            "shim/definitions.cpp",
            "shim/lanes.cpp",
            "shim/llvm.cpp",
            "shim/mlir.cpp",
            "shim/overrides.cpp",
            "shim/partition.cpp",
            "shim/passes.cpp",
            "shim/pointers.cpp",
            "shim/rewrites.cpp",
            "shim/tools.cpp",
            "shim/x86.cpp",
        ])
        .compile("kilnshim");

    println!("cargo:rustc-link-search=native={libdir}");
    // Debian has the C API only as static libraries, which call into the shared libMLIR.
    let c_api =
        ["Func", "IR", "RegisterEverything", "Target", "Transforms"].map(|part| format!("MLIRCAPI{part}"));
    let of_llvm = c_api.iter().map(String::as_str).chain(["lldELF", "lldCommon"]);
    let mut archives: Vec<_> = of_llvm.map(|name| (name, format!("{libdir}/lib{name}.a"))).collect();
    for name in ["SPIRV-Tools-link", "SPIRV-Tools-opt", "SPIRV-Tools"] {
        let ask = format!("-print-file-name=lib{name}.a");
        let path = cc::Build::new().get_compiler().to_command().arg(ask).output()?.stdout;
        archives.push((name, String::from_utf8(path)?.trim().into()));
    }
    // The worker's fingerprint hashes these, so link no other archive from outside the workspace.
    println!("cargo:archives={}", env::join_paths(archives.iter().map(|(_, path)| path))?.display());
    for (name, archive) in &archives {
        if !PathBuf::from(archive).is_file() {
            return Err(format!(
                "cannot find {archive}; run `make setup`, or install libmlir-22-dev, liblld-22-dev and spirv-tools"
            )
            .into());
        }
        println!("cargo:rerun-if-changed={archive}");
        println!("cargo:rustc-link-lib=static:-bundle={name}");
    }
    println!("cargo:rustc-link-lib=dylib=z");
    println!("cargo:rustc-link-lib=dylib=zstd");
    println!("cargo:rustc-link-lib=dylib=MLIR");
    println!("cargo:rustc-link-lib=dylib=LLVM-22");
    Ok(())
}
