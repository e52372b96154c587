//! `kiln compile`: every input for every target.

use crate::{
    Exit,
    inspect::{InspectFlags, Seen},
    options::OptionFlags,
    outputs::{self, Claims},
    progress, reproducer, terminal, usage,
};
use bytesize::ByteSize;
use clap::{ValueHint, value_parser};
use futures_util::{StreamExt, future::join_all, stream};
use indicatif::ProgressBar;
use kiln::{Client, Error, Fault, Kind, Module, Receipt, Request, Sink, Target, printable, v1};
use kiln_proto::Settings;
use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};
use tokio::sync::Semaphore;

/// A batch holds at most this many megabytes of modules, or one module if that is larger.
const MEGABYTES_IN_MEMORY: u32 = 1024;
/// Results are printed in the order of the inputs, so this many may finish behind a slow one.
const LOOK_AHEAD: usize = 4096;

#[derive(clap::Args)]
pub struct Args {
    /// MLIR text or bytecode, LLVM IR text or bitcode, or PTX; - for stdin
    #[arg(required = true, value_name = "INPUT", value_hint = ValueHint::FilePath)]
    inputs: Vec<PathBuf>,

    /// Such as cpu, cpu:native, nvvm:sm_80, rocdl:gfx942 or spirv; may be repeated
    #[arg(short, long = "target", required = true, value_name = "TARGET")]
    targets: Vec<String>,

    /// The output of one input for one target; - for stdout
    #[arg(short, long, value_name = "FILE", required_unless_present = "out_dir", conflicts_with = "out_dir")]
    output: Option<PathBuf>,

    /// The folder for outputs, named STEM.EXT, or STEM.TARGET.EXT with several targets
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out_dir: Option<PathBuf>,

    /// obj, so, asm, llvm, ptx, cubin, hsaco, spv or program [default: by the output's extension, or the target's]
    #[arg(long, value_name = "KIND")]
    emit: Option<Kind>,

    /// Also write the artifact's manifest, as JSON
    #[arg(long, value_name = "FILE", conflicts_with = "out_dir")]
    manifest: Option<PathBuf>,

    /// Also write a C header with the artifact's prototypes
    #[arg(long, value_name = "FILE", conflicts_with = "out_dir")]
    header: Option<PathBuf>,

    /// Also compile afresh, and fail if that differs from what the cache gave
    #[arg(long)]
    check: bool,

    /// Print a line of JSON for each output
    #[arg(long)]
    json: bool,

    /// The most requests in flight
    #[arg(short, long, value_name = "N", default_value = "64", value_parser = value_parser!(u32).range(1..=4096))]
    jobs: u32,

    #[command(flatten)]
    options: OptionFlags,

    #[command(flatten)]
    inspect: InspectFlags,
}

/// One output to make of an input.
struct Job {
    target: Target,
    kind: Kind,
    output: PathBuf,
}

/// A line of `--json`.
#[derive(serde::Serialize)]
struct Line {
    input: String,
    target: String,
    kind: String,
    output: String,
    key: String,
    digest: String,
    size: u64,
    outcome: &'static str,
    units: u32,
    units_compiled: u32,
    #[serde(flatten)]
    seen: Seen,
}

pub async fn run(client: &Client, args: Args) -> Exit {
    let plan = args.plan()?;
    if let Some(dir) = &args.out_dir {
        std::fs::create_dir_all(dir).map_err(|error| Error::file("make the folder", dir, error))?;
    }
    let total: usize = plan.iter().map(|(_, jobs)| jobs.len()).sum();
    let chatty = !args.json && io::stderr().is_terminal();
    let batch = Batch {
        client,
        args: &args,
        command: RandomState::new().hash_one(()),
        is_single: total == 1,
        shows_units: chatty && total == 1,
        bar: (chatty && total > 1).then(|| progress::bar(total as u64, "")),
        requests: Semaphore::new(args.jobs as usize),
        megabytes: Semaphore::new(MEGABYTES_IN_MEMORY as usize),
    };

    let inputs = stream::iter(&plan).map(|(input, jobs)| batch.compile_input(input, jobs));
    let mut results = inputs.buffered(LOOK_AHEAD).flat_map(stream::iter);
    let (mut status, mut done, mut hits) = (0, 0, 0);
    while let Some(result) = results.next().await {
        match result {
            // The rest would only say the same.
            Err(error) if error.fault == Fault::Unavailable => return Err(error),
            Err(error) => status = status.max(error.exit_status()),
            Ok(line) => {
                (done, hits) = (done + 1, hits + usize::from(line.outcome == "hit"));
                if args.json {
                    terminal::print(&terminal::json_line(&line))?;
                } else if chatty && batch.is_single {
                    let Line { outcome, output, size, key, units, units_compiled, .. } = line;
                    let is_cut = outcome == "compiled" && (units, units_compiled) != (1, 1) && units > 0;
                    let units =
                        if is_cut { format!(", {units_compiled} of {units} units") } else { String::new() };
                    terminal::report(&format!(
                        "{outcome}: {} ({}, key {key:.12}{units})",
                        printable(&output),
                        ByteSize(size)
                    ));
                }
            }
        }
    }
    if let Some(bar) = &batch.bar {
        bar.finish_and_clear();
        terminal::report(&format!(
            "{total} outputs: {hits} hit, {} compiled, {} failed",
            done - hits,
            total - done
        ));
    }
    Ok(status)
}

impl Args {
    /// Each input with its jobs. Every mistake in the command is found here, before any work.
    fn plan(&self) -> Result<Vec<(&Path, Vec<Job>)>, Error> {
        let mut targets: Vec<(&str, Target, Kind)> = Vec::new();
        for text in &self.targets {
            let target = Target::parse_here(text)?;
            Settings::new(&self.options.to_options(), target.family())?;
            if targets.iter().all(|(_, earlier, _)| *earlier != target) {
                let kind = outputs::kind(self.emit, self.output.as_deref(), target.family())?;
                targets.push((text, target, kind));
            }
        }
        let mut seen = HashSet::new();
        let inputs: Vec<_> = self.inputs.iter().filter(|input| seen.insert(*input)).collect();
        if self.output.is_some() && inputs.len() * targets.len() > 1 {
            return Err(usage("-o takes one input and one target; use --out-dir for more"));
        }

        let mut claims = Claims::default();
        inputs.iter().for_each(|input| claims.read(input));
        if self.json {
            claims.write("-".as_ref(), "the lines of --json".into())?;
        }
        if let Some(manifest) = &self.manifest {
            claims.write(manifest, "the manifest".into())?;
        }
        if let Some(header) = &self.header {
            claims.write(header, "the header".into())?;
        }
        let mut job = |input: &Path, (text, target, kind): &(&str, Target, Kind)| {
            let output = match &self.out_dir {
                Some(dir) => {
                    dir.join(outputs::batch_name(input, (self.targets.len() > 1).then_some(text), *kind))
                }
                None => self.output.clone().unwrap_or_default(),
            };
            claims.write(&output, format!("the output of {} for {text}", input.display()))?;
            Ok(Job { target: target.clone(), kind: *kind, output })
        };
        let jobs =
            |input: &'_ Path| targets.iter().map(|target| job(input, target)).collect::<Result<_, Error>>();
        let inputs = inputs.into_iter().map(PathBuf::as_path);
        inputs.clone().zip(inputs.map(jobs)).map(|(input, jobs)| Ok((input, jobs?))).collect()
    }
}

struct Batch<'a> {
    client: &'a Client,
    args: &'a Args,
    /// As in [`Request::command`].
    command: u64,
    is_single: bool,
    shows_units: bool,
    bar: Option<ProgressBar>,
    requests: Semaphore,
    megabytes: Semaphore,
}

impl Batch<'_> {
    /// Reads `input` once, and runs its jobs side by side. Failures have been reported on return.
    async fn compile_input(&self, input: &Path, jobs: &[Job]) -> Vec<Result<Line, Error>> {
        let size = input.metadata().map_or(0, |file| file.len() >> 20);
        let _memory = self.megabytes.acquire_many((size + 1).min(MEGABYTES_IN_MEMORY.into()) as u32).await;
        match outputs::read_module(input) {
            Ok(module) => join_all(jobs.iter().map(|job| self.compile_job(input, &module, job))).await,
            Err(error) => {
                self.show(jobs.len(), || terminal::say("error", &error.message));
                vec![Err(error)]
            }
        }
    }

    async fn compile_job(&self, input: &Path, module: &Module, job: &Job) -> Result<Line, Error> {
        let _request = self.requests.acquire().await;
        let mut seen = Seen::default();
        let result = self.compile_to_files(module, job, &mut seen).await;
        self.show(1, || {
            seen.report(module, self.title(module, job));
            match &result {
                Ok(receipt) => {
                    receipt.warnings.iter().for_each(|warning| terminal::report(&module.render(warning)))
                }
                Err(error) => self.report_failure(module, job, error),
            }
        });
        let Receipt { manifest, outcome, units, units_compiled, .. } = result?;
        let v1::Manifest { target, kind, key, digest, size, .. } = manifest;
        let outcome = match outcome {
            v1::Outcome::Hit => "hit",
            v1::Outcome::Joined => "joined",
            _ => "compiled",
        };
        let (input, output) = (input.to_string_lossy().into(), job.output.to_string_lossy().into());
        Ok(Line { input, target, kind, output, key, digest, size, outcome, units, units_compiled, seen })
    }

    /// `seen` is filled in even where the compile fails.
    async fn compile_to_files(&self, module: &Module, job: &Job, seen: &mut Seen) -> Result<Receipt, Error> {
        let mut output = outputs::open(&job.output)?;
        let mut manifest = self.args.manifest.as_deref().map(outputs::open).transpose()?;
        let mut header = self.args.header.as_deref().map(outputs::open).transpose()?;
        let mut request = Request::new(module.clone(), job.target.clone());
        (request.kind, request.options, request.command) =
            (job.kind, self.args.options.to_options(), self.command);

        let compiled = tokio::select! {
            compiled = self.client.compile_into(&request, &mut output) => compiled,
            never = progress::show_units(self.client, &request), if self.shows_units => match never {},
        };
        let compiled = compiled.map_err(|error| reproducer::leave(&request, error));
        let in_batch = self.args.out_dir.as_ref().map(|_| job.output.as_path());
        // Boxed, to keep the future of a hit small.
        *seen = Box::pin(self.args.inspect.inspect(self.client, &request, &compiled, in_batch)).await?;
        let receipt = compiled?;
        if self.args.check {
            crate::check::against_fresh(self.client, &request, &receipt.manifest).await?;
        }
        // All are written before any is put in place, so that a full disk leaves none.
        if let Some(manifest) = &mut manifest {
            manifest.append(format!("{}\n", terminal::pretty_json(&receipt.manifest)).as_bytes())?;
        }
        if let Some(header) = &mut header {
            header.append(kiln_launch::c_header(&receipt.manifest).as_bytes())?;
        }
        outputs::commit([output].into_iter().chain(manifest).chain(header))?;
        Ok(receipt)
    }

    /// What tells a job's messages from those of others, if there are any.
    fn title(&self, module: &Module, job: &Job) -> Option<String> {
        (!self.is_single).then(|| format!("{} for {}", module.name(), job.target))
    }

    fn report_failure(&self, module: &Module, job: &Job, error: &Error) {
        // Only an input's own faults are at a place in it.
        let about_input = error.fault == Fault::Input && !error.diagnostics.is_empty();
        if about_input {
            error.diagnostics.iter().for_each(|diagnostic| terminal::report(&module.render(diagnostic)));
        }
        let which = self.title(module, job).map(|title| title + ": ").unwrap_or_default();
        if error.fault == Fault::Unavailable || (about_input && self.is_single) {
            return;
        }
        terminal::say(
            "error",
            &format!("{which}{}", if about_input { "it does not compile" } else { &error.message }),
        );
        let rest =
            error.diagnostics.iter().filter(|_| !about_input).skip_while(|d| d.severity != "error").skip(1);
        rest.for_each(|diagnostic| terminal::say(&printable(&diagnostic.severity), &diagnostic.message));
    }

    /// Prints without tearing the progress bar, and moves that on by `jobs`.
    fn show(&self, jobs: usize, print: impl FnOnce()) {
        match &self.bar {
            Some(bar) => {
                bar.suspend(print);
                bar.inc(jobs as u64);
            }
            None => print(),
        }
    }
}
