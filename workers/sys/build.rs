//! Binds MLIR 22's C API and the shim, builds the shim, and lists the archives of LLVM and MLIR.

#[path = "build/archives.rs"]
mod archives;

use std::{env, error::Error, fs, path::PathBuf, process::Command};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn output(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

fn llvm_config(flag: &str) -> Result<String> {
    let program = env::var("LLVM_CONFIG").unwrap_or("llvm-config-22".into());
    output(Command::new(program).arg(flag)).map_err(|error| {
        format!("{error}; run `make setup`, or set LLVM_CONFIG to LLVM 22's llvm-config").into()
    })
}

fn main() -> Result<()> {
    println!("cargo:rerun-if-changed=shim");
    println!("cargo:rerun-if-env-changed=LLVM_CONFIG");
    let (include, libdir) = (llvm_config("--includedir")?, PathBuf::from(llvm_config("--libdir")?));
    let out = PathBuf::from(env::var("OUT_DIR")?);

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
        .write_to_file(out.join("bindings.rs"))?;

    // Clippy links nothing, and this takes minutes.
    if !cfg!(clippy) {
        compile_shim(&include);
    }

    // The worker's fingerprint hashes these, so link no other archive that can change an artifact.
    let llvm = archives::starting_with(&libdir, &["libLLVM", "liblldELF", "liblldCommon"])?;
    let mut mlir = archives::starting_with(&libdir, &["libMLIR"])?;
    let spirv_tools = archives::of_system(&["SPIRV-Tools-link", "SPIRV-Tools-opt", "SPIRV-Tools"])?;
    println!("cargo:llvm={}", archives::digest(&llvm)?);
    println!("cargo:mlir={}", archives::digest(&mlir)?);
    println!("cargo:archives={}", env::join_paths(&spirv_tools)?.display());

    archives::weaken_overridden(&mut mlir, &out)?;
    let all = [mlir, llvm, spirv_tools, archives::of_system(&["stdc++", "z", "zstd"])?].concat();
    // Only the package of a program can pass arguments to the linker.
    let list = out.join("archives");
    fs::write(&list, env::join_paths(all)?.as_encoded_bytes())?;
    println!("cargo:link_list={}", list.display());
    Ok(())
}

fn compile_shim(include: &str) {
    cc::Build::new()
        .cpp(true)
        .cpp_link_stdlib(None)
        // The archives, which come later, need parts of it.
        .link_lib_modifier("+whole-archive")
        .std("c++17")
        .define("NDEBUG", None)
        .flag("-fno-exceptions")
        .flag(format!("-isystem{include}"))
        // It only forwards calls, and optimising MLIR's headers takes long.
        .opt_level(0)
        .files([
            "shim/absent.cpp",
            "shim/atomics.cpp",
            "shim/definitions.cpp",
            "shim/inspect.cpp",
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
}
