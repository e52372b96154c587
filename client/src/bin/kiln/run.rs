//! `kiln run`: compile a module, or read an artifact, and launch one of its entry points.

use crate::{Exit, options::OptionFlags, outputs, terminal, usage};
use clap::ValueHint;
use kiln::{
    Client, Digest, Error, Fault, Kind, Output, Request, Sink, Target,
    runtime::{self, Called},
    v1,
};
use kiln_launch::{Array, Launch, Outcome, Program};
use kiln_proto::{Family, Settings};
use memchr::memmem;
use std::{
    ffi::OsString,
    fs, io,
    num::NonZero,
    path::{Path, PathBuf},
};

const ELF: &[u8] = b"\x7fELF";

#[derive(clap::Args)]
pub struct Args {
    /// A module to compile, a compiled program, or with --manifest an artifact; - for stdin
    #[arg(value_hint = ValueHint::FilePath)]
    input: PathBuf,

    /// Such as cpu, cpu:native, spirv or nvvm:sm_80
    #[arg(short, long)]
    target: Option<String>,

    /// Launch INPUT as it is, by this manifest. No daemon is needed
    #[arg(long, value_name = "FILE", conflicts_with_all = ["target", "emit"])]
    manifest: Option<PathBuf>,

    /// The kernel or the function [default: the only one that fits, or main]
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,

    /// How many workgroups [default: the manifest's, or 1,1,1]
    #[arg(long, value_name = "X,Y,Z", value_parser = grid)]
    grid: Option<[u32; 3]>,

    /// One for each argument of a function or a gpu.func, or for each binding of a HAL kernel
    #[arg(long = "arg", value_name = "A.npy|NUMBER", allow_hyphen_values = true, value_hint = ValueHint::FilePath)]
    arguments: Vec<OsString>,

    /// One for each constant of a HAL kernel: a 32-bit integer, or an f32 such as 1.0
    #[arg(long = "constant", value_name = "N", allow_hyphen_values = true)]
    constants: Vec<String>,

    /// Afterwards, write the array of the Nth --arg to DIR/N.npy, and a function's results to DIR/resultN.npy
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    save: Option<PathBuf>,

    /// spirv, nvvm: the device's number, or a part of its name
    #[arg(long)]
    device: Option<String>,

    /// cpu: a shared object with functions that the code calls; may be repeated
    #[arg(long = "library", value_name = "FILE")]
    libraries: Vec<PathBuf>,

    /// nvvm: the size of a kernel's dynamic workgroup memory
    #[arg(long, value_name = "BYTES")]
    workgroup_memory: Option<u32>,

    /// cpu: the most threads that work on a grid, a program, an OpenMP team or async tasks [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,

    /// program; or for nvvm ptx, which the driver compiles, or cubin [default: what the entry needs]
    #[arg(long, value_name = "KIND")]
    emit: Option<Kind>,

    #[command(flatten)]
    options: OptionFlags,
}

/// What is saved, by the stems of the files' names, and what is printed.
struct Report {
    arrays: Vec<(String, Array)>,
    lines: Vec<String>,
}

pub async fn run(client: &Client, args: Args) -> Exit {
    let options = args.options.to_options();
    let workgroup_size = Settings::new(&options, Family::Cpu)?.workgroup_size;
    args.save.as_deref().map(check_folder).transpose()?;
    let (manifest, artifact) = match (&args.manifest, &args.target) {
        (Some(manifest), _) => read(&args.input, manifest, options)?,
        (None, Some(target)) => match compile(client, &args, Target::parse_here(target)?, options).await? {
            Some(compiled) => compiled,
            None => return Ok(1),
        },
        (None, None) => (
            v1::Manifest { kind: Kind::Program.to_string(), ..Default::default() },
            read_program(&args.input, options)?,
        ),
    };
    let save = args.save.clone();
    let work = move || match manifest.kind == Kind::Program.name() {
        true => call(args, artifact),
        false => launch(args, workgroup_size, Program::new(manifest, artifact)?),
    };
    // On a thread of its own, so that --timeout ends code that never does.
    let report = tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Error::new(Fault::Service, error.to_string()))??;
    if let Some(dir) = &save {
        write_arrays(dir, &report.arrays)?;
    }
    if report.lines.is_empty() { Ok(0) } else { terminal::print(&report.lines.join("\n")) }
}

fn launch(args: Args, workgroup_size: Option<[u32; 3]>, program: Program) -> Result<Report, Error> {
    let Args { entry, grid, workgroup_memory, arguments, constants, device, libraries, threads, .. } = args;
    let launch = Launch {
        entry,
        grid,
        workgroup_size,
        workgroup_memory,
        arguments,
        constants,
        device,
        libraries,
        threads,
    };
    let Outcome { arrays, result } = program.run(&launch)?;
    let arrays = arrays.into_iter().map(|(position, array)| (position.to_string(), array)).collect();
    Ok(Report { arrays, lines: result.into_iter().collect() })
}

fn call(args: Args, artifact: Vec<u8>) -> Result<Report, Error> {
    let for_kernels = [
        ("--constant", !args.constants.is_empty()),
        ("--grid", args.grid.is_some_and(|grid| grid != [1; 3])),
        ("--workgroup-memory", args.workgroup_memory.is_some()),
    ];
    if let Some((flag, _)) = for_kernels.into_iter().find(|(_, given)| *given) {
        return Err(usage(format!("{flag} is for a kernel, and this is a function")));
    }
    let mut options = runtime::Options::default();
    (options.threads, options.device, options.libraries) = (args.threads, args.device, args.libraries);
    options.parallel_runtime = true;
    let program = runtime::Program::read(&artifact[..], &options)?;
    drop(artifact);
    let Called { memrefs, results } = program.run(args.entry.as_deref(), &args.arguments)?;
    let arrays = memrefs.into_iter().map(|(position, array)| (position.to_string(), array)).collect();
    let mut report = Report { arrays, lines: Vec::new() };
    for (nth, (array, number)) in results.into_iter().enumerate() {
        // An array that is saved is not described too.
        report.lines.extend(number.or_else(|| args.save.is_none().then(|| array.to_string())));
        report.arrays.push((format!("result{nth}"), array));
    }
    Ok(report)
}

/// Whether the module has no kernels, and functions that only a program can call or that are for a GPU. Otherwise the
/// manifest of a plain compile tells.
fn is_for_a_program(module: &[u8], args: &Args, target: &Target) -> bool {
    let is_bytecode = module.starts_with(b"ML\xefR");
    // On its line, an op or a type comes before any comment.
    let is_code = |at: usize| {
        let line = &module[memchr::memrchr2(b'\n', b'\r', &module[..at]).unwrap_or(0)..at];
        is_bytecode || memmem::find(line, b"//").is_none()
    };
    let has = |words: &[&str]| words.iter().any(|word| memmem::find_iter(module, word).any(is_code));
    let has_kernels = has(&["gpu.func", "gpu.launch", "hal.interface", "spirv.module"])
        || has(&["\0gpu\0", "\0hal\0", "\0spirv\0"]);
    let is_model = || {
        has(&[
            "stablehlo.",
            "chlo.",
            "!torch.",
            "tm_tensor.",
            "util.func",
            "\0vhlo\0",
            "\0stablehlo\0",
            "\0torch\0",
        ])
    };
    (is_bytecode || has(&["func.func", "util.func"]))
        && !has_kernels
        && (!args.arguments.is_empty() || target.family() != Family::Cpu || is_model())
}

/// `None` where the module does not compile, and its errors have been reported.
async fn compile(
    client: &Client,
    args: &Args,
    target: Target,
    options: v1::Options,
) -> Result<Option<(v1::Manifest, Vec<u8>)>, Error> {
    let kinds = kiln_launch::launchable_kinds(&target)?;
    let kind = args.emit.unwrap_or(kinds[0]);
    if !kinds.contains(&kind) && kind != Kind::Program {
        return Err(usage(format!("{kind} cannot be launched for {}; leave out --emit", target.family())));
    }
    let mut request = Request::new(outputs::read_module(&args.input)?, target);
    if request.module.bytes().starts_with(ELF) {
        return Err(usage(
            "this is compiled already; leave out --target, and for a kernel name its --manifest",
        ));
    }
    (request.kind, request.options) = (kind, options);
    let mut as_program = request.clone();
    as_program.kind = Kind::Program;
    if kind == Kind::Cubin {
        as_program.options.kernels = kind.to_string();
    }
    if is_for_a_program(request.module.bytes(), args, &request.target) {
        request = as_program.clone();
    }
    let report =
        |all: &[v1::Diagnostic]| all.iter().for_each(|one| terminal::report(&request.module.render(one)));
    let mut compiled =
        client.compile(&request).await.map_err(|error| crate::reproducer::leave(&request, error));
    if compiled.as_ref().is_err_and(|error| error.fault == Fault::Input)
        && !request.options.workgroup_size.is_empty()
    {
        // The size is meant for one kernel, and another may have its own. Then the launch gives it.
        let mut open = request.clone();
        open.options.workgroup_size.clear();
        compiled = client.compile(&open).await.or(compiled);
    }
    let needs_runtime =
        |manifest| request.kind != Kind::Program && Program::needs_runtime(manifest, args.entry.as_deref());
    if compiled.as_ref().is_ok_and(|(receipt, _)| needs_runtime(&receipt.manifest)) {
        compiled =
            client.compile(&as_program).await.map_err(|error| crate::reproducer::leave(&as_program, error));
    }
    match compiled {
        Ok((receipt, artifact)) => {
            report(&receipt.warnings);
            Ok(Some((receipt.manifest, artifact)))
        }
        Err(error) if error.fault == Fault::Input && !error.diagnostics.is_empty() => {
            report(&error.diagnostics);
            Ok(None)
        }
        Err(mut error) => {
            let notes = error.diagnostics.iter().skip_while(|one| one.severity != "error").skip(1);
            error.message.extend(notes.map(|note| format!("\n{}", note.message)));
            Err(error)
        }
    }
}

fn read_program(path: &Path, options: v1::Options) -> Result<Vec<u8>, Error> {
    let artifact = read_bytes(path)?;
    if !artifact.starts_with(ELF) {
        return Err(usage(
            "name a target with --target, or an artifact's manifest with --manifest; only a compiled program needs neither",
        ));
    }
    if options != v1::Options::default() {
        return Err(usage("this is compiled already, so no code option applies"));
    }
    Ok(artifact)
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read = match outputs::is_standard(path) {
        true => io::copy(&mut io::stdin(), &mut bytes).map(|_| bytes),
        false => fs::read(path),
    };
    read.map_err(|error| Error::file("read", path, error))
}

fn read(artifact: &Path, manifest: &Path, options: v1::Options) -> Result<(v1::Manifest, Vec<u8>), Error> {
    if (v1::Options { workgroup_size: Vec::new(), ..options }) != v1::Options::default() {
        return Err(usage(
            "with --manifest nothing is compiled, so of the code options only --workgroup-size applies",
        ));
    }
    let json = read_bytes(manifest)?;
    let parsed = serde_json::from_slice(json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&json));
    let not_one =
        |error| usage(format!("{} is not a manifest, which is JSON in UTF-8: {error}", manifest.display()));
    let (manifest, artifact): (v1::Manifest, _) = (parsed.map_err(not_one)?, read_bytes(artifact)?);
    if manifest.kind == Kind::Program.name() && manifest.digest.parse() != Ok(Digest::of(&artifact)) {
        return Err(usage("the program is not the one that the manifest describes"));
    }
    Ok((manifest, artifact))
}

/// Finds the usual mistake before a long run is wasted on it, and makes nothing yet.
fn check_folder(dir: &Path) -> Result<(), Error> {
    match dir.ancestors().find(|above| above.exists()) {
        Some(found) if !found.is_dir() => {
            Err(usage(format!("cannot save to {}: {} is not a folder", dir.display(), found.display())))
        }
        _ => Ok(()),
    }
}

/// All are written before any is put in place, so that a full disk leaves none.
fn write_arrays(dir: &Path, arrays: &[(String, Array)]) -> Result<(), Error> {
    fs::create_dir_all(dir).map_err(|error| Error::file("make the folder", dir, error))?;
    let mut staged = Vec::new();
    for (stem, array) in arrays {
        let mut output = Output::file(dir.join(format!("{stem}.npy")))?;
        output.append(&array.npy_header())?;
        output.append(array.data())?;
        staged.push(output);
    }
    outputs::commit(staged)
}

fn grid(text: &str) -> Result<[u32; 3], String> {
    let counts: Option<Vec<u32>> =
        text.split(',').map(|n| n.trim().parse().ok().filter(|&n| n > 0)).collect();
    let counts = counts
        .filter(|counts| counts.len() <= 3)
        .ok_or("write X, X,Y or X,Y,Z, each from 1 to 4294967295")?;
    Ok(std::array::from_fn(|axis| counts.get(axis).copied().unwrap_or(1)))
}
