//! The static libraries that the worker is made of, so that it needs no LLVM where it runs.

use crate::Result;
use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

const REMEDY: &str =
    "run `make setup`, or install llvm-22-dev, libmlir-22-dev, liblld-22-dev and spirv-tools";

/// MLIR's own tests, a `main`, and an interpreter that inkwell mentions, which would need libffi.
const UNWANTED: [&str; 3] = ["Test", "MlirOptMain", "LLVMInterpreter"];

/// The functions that `shim/overrides.cpp` defines again, by the archive and the object that has upstream's.
const OVERRIDDEN: [(&str, &str, &[&str]); 3] = [
    (
        "libMLIRIR.a",
        "Operation.cpp.o",
        &[
            "_ZN4mlir9Operation4foldEN4llvm8ArrayRefINS_9AttributeEEERNS1_15SmallVectorImplINS_12OpFoldResultEEE",
            "_ZN4mlir9Operation4foldERN4llvm15SmallVectorImplINS_12OpFoldResultEEE",
        ],
    ),
    ("libMLIRIR.a", "AffineExpr.cpp.o", &[AFFINE_SUM, "_ZNK4mlir10AffineExprmiES0_"]),
    (
        "libMLIRTransformUtils.a",
        "RegionUtils.cpp.o",
        &["_ZN4mlir15simplifyRegionsERNS_12RewriterBaseEN4llvm15MutableArrayRefINS_6RegionEEEb"],
    ),
];
const AFFINE_SUM: &str = "_ZNK4mlir10AffineExprplES0_";

/// The archives in `folder` whose names start with one of `prefixes`, in order of name.
pub fn starting_with(folder: &Path, prefixes: &[&str]) -> Result<Vec<PathBuf>> {
    let files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    let mut archives = Vec::new();
    for prefix in prefixes {
        let is_wanted = |name: &str| {
            name.starts_with(prefix)
                && name.ends_with(".a")
                && !UNWANTED.iter().any(|part| name.contains(part))
        };
        let before = archives.len();
        archives.extend(
            files
                .iter()
                .filter(|file| file.file_name().is_some_and(|name| is_wanted(&name.to_string_lossy())))
                .cloned(),
        );
        if archives.len() == before {
            return Err(format!("cannot find {prefix}*.a in {}; {REMEDY}", folder.display()).into());
        }
    }
    archives.sort();
    Ok(archives)
}

/// Where the C++ compiler finds these archives.
pub fn of_system(names: &[&str]) -> Result<Vec<PathBuf>> {
    let find = |name| {
        let mut compiler = cc::Build::new().cpp(true).try_get_compiler()?.to_command();
        let path = PathBuf::from(crate::output(compiler.arg(format!("-print-file-name=lib{name}.a")))?);
        if path.is_file() { Ok(path) } else { Err(format!("cannot find lib{name}.a; {REMEDY}").into()) }
    };
    names.iter().map(find).collect()
}

/// It has no path in it, so machines with the same packages agree.
pub fn digest(archives: &[PathBuf]) -> Result<blake3::Hash> {
    let mut all = blake3::Hasher::new();
    for archive in archives {
        println!("cargo:rerun-if-changed={}", archive.display());
        all.update(blake3::Hasher::new().update_reader(File::open(archive)?)?.finalize().as_bytes());
    }
    Ok(all.finalize())
}

/// Replaces archives by copies in `out` whose [`OVERRIDDEN`] functions are weak, and so give way to the shim's.
pub fn weaken_overridden(archives: &mut [PathBuf], out: &Path) -> Result<()> {
    for (name, object, functions) in OVERRIDDEN {
        let archive =
            archives.iter_mut().find(|path| path.ends_with(name)).ok_or(format!("cannot find {name}"))?;
        if *archive != out.join(name) {
            fs::write(out.join(name), fs::read(&archive)?)?;
            *archive = out.join(name);
        }
        crate::output(Command::new("ar").current_dir(out).args(["x", name, object]))?;
        let mut edit = Command::new("objcopy");
        edit.current_dir(out).args(functions.iter().map(|function| format!("--weaken-symbol={function}")));
        if functions.contains(&AFFINE_SUM) {
            // The shim's sum calls upstream's by this name.
            edit.arg(format!("--add-symbol=kilnUpstreamSum=.text.{AFFINE_SUM}:0,global,function"));
        }
        crate::output(edit.arg(object))?;
        crate::output(Command::new("ar").current_dir(out).args(["rs", name, object]))?;
    }
    Ok(())
}
