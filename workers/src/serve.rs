//! The warm parent and its forks. The parent never reads a job: a fork that is already waiting does.

use crate::{
    backend,
    inspect::position,
    ir::{llvm, mlir},
    job,
    report::{self, Failure},
    sandbox::{
        self,
        broker::Broker,
        process::{self, Fork},
    },
    toolchain, warm,
};
use bytes::Bytes;
use kiln_proto::worker::{self, Confinement, EXIT_CRASH, EXIT_OUT_OF_MEMORY, Job, Reply};
use prost::Message;
use std::{
    fs::File,
    io::{self, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    process::ExitCode,
    sync::{OnceLock, mpsc},
    thread,
};

/// LLVM and MLIR recurse over their input. Only the pages that are used cost memory.
const STACK_BYTES: usize = 512 << 20;

const NICENESS: i32 = 10;

/// A fork's exit status when the daemon has closed the pipe.
const NO_MORE_JOBS: u8 = 10;

static REPLIES: OnceLock<File> = OnceLock::new();
static PARENT: OnceLock<File> = OnceLock::new();
static SCRATCH: OnceLock<String> = OnceLock::new();

fn write_frame(mut out: impl Write, header: &impl Message, payload: &[Bytes]) -> io::Result<()> {
    out.write_all(&worker::frame_head(header, payload.iter().map(|part| part.len() as u64).sum()))?;
    payload.iter().try_for_each(|part| out.write_all(part))?;
    out.flush()
}

pub fn describe() -> io::Result<()> {
    llvm::initialize(on_fatal_error, process::out_of_memory);
    let description = worker::Description {
        protocol: worker::PROTOCOL,
        tools: toolchain::describe(),
        families: backend::describe(),
    };
    write_frame(io::stdout(), &description, &[])
}

pub fn serve(mode: Confinement) -> io::Result<ExitCode> {
    let replies = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let replies = REPLIES.get_or_init(|| replies);
    process::lead_group()?;
    // Nothing that a library prints may end up among the replies.
    rustix::stdio::dup2_stdout(io::stderr())?;
    llvm::initialize(on_fatal_error, process::out_of_memory);
    mlir::initialize();
    warm::up();
    // So that a hit does not wait for a core. This fails, harmlessly, where it would raise the priority.
    let _ = rustix::process::setpriority_process(None, NICENESS);
    let inherited = sandbox::Inherited::begin(mode);
    process::tidy_heap();
    let prepare = || Prepared::new(mode, &inherited);
    let job = |prepared: io::Result<Prepared>, parent: UnixStream| {
        PARENT.get_or_init(|| File::from(OwnedFd::from(parent)));
        prepared.and_then(serve_one).unwrap_or_else(|error| {
            eprintln!("kiln-worker: {error}");
            EXIT_CRASH
        })
    };
    // The next fork is made while one works, and begins before that one has been cleared away.
    let mut current = Fork::new(&mut None, prepare, job)?;
    current.begin()?;
    loop {
        let mut working = Some(current);
        current = Fork::new(&mut working, prepare, job)?;
        let mut working = working.expect("only the fork takes it");
        if working.is_done(replies.as_fd())? {
            current.begin()?;
            working.wait()?;
            continue;
        }
        working.position.announce();
        let status = working.wait()?;
        return Ok(match status.code().map(|code| code as u8) {
            Some(NO_MORE_JOBS) => ExitCode::SUCCESS,
            Some(EXIT_OUT_OF_MEMORY) => EXIT_OUT_OF_MEMORY.into(),
            _ => {
                eprintln!("the compiler ended with {status}");
                EXIT_CRASH.into()
            }
        });
    }
}

/// What a fork sets up while it waits for its job, which then has a quarter less to do.
struct Prepared {
    outer: report::Result<sandbox::Outer>,
    compiler: mpsc::Sender<(Job, Vec<u8>)>,
    broker: Broker,
}

impl Prepared {
    fn new(mode: Confinement, inherited: &sandbox::Inherited) -> io::Result<Prepared> {
        let outer = sandbox::Outer::begin(inherited);
        let ((compiler, jobs), (broker, stop_guard)) = (mpsc::channel(), Broker::new());
        thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let _until_it_panics = stop_guard;
            position::catch_crashes();
            let confined = sandbox::confine_compiler(mode);
            let Ok((job, payload)) = jobs.recv() else { return };
            let (header, payload) = match confined {
                Ok(()) => job::run(&job, payload),
                Err(failure) => (job::refusal(failure), Vec::new()),
            };
            reply(header, &payload)
        })?;
        Ok(Prepared { outer, compiler, broker })
    }
}

/// Reads without a buffer, since what follows this job is for the next fork.
fn serve_one(prepared: Prepared) -> io::Result<u8> {
    let mut jobs = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut prefix = [0; worker::PREFIX_LENGTH];
    match jobs.read_exact(&mut prefix) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(NO_MORE_JOBS),
        other => other?,
    }
    let (header_length, payload_length) = worker::frame_lengths(prefix);
    let mut header = vec![0; header_length];
    jobs.read_exact(&mut header)?;
    let job = Job::decode(&header[..])?;
    // One more byte, for the NUL that MLIR's parser wants, saves a copy of a large input.
    let mut payload = Vec::with_capacity(payload_length as usize + 1);
    if jobs.take(payload_length).read_to_end(&mut payload)? as u64 != payload_length {
        return Ok(NO_MORE_JOBS);
    }
    // From here on the input is in charge, and it must not see the jobs of others.
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    SCRATCH.get_or_init(|| job.scratch.clone());
    process::set_limits((job.memory_limit > 0).then(|| job.memory_limit.saturating_add(STACK_BYTES as u64)))?;
    if let Err(failure) = prepared.outer.and_then(|outer| outer.finish(job.scratch.as_ref())) {
        reply(job::refusal(failure), &[]);
    }
    let _ = prepared.compiler.send((job, payload));
    prepared.broker.run();
    // A reply ends the process, so only a panic leads here.
    Ok(EXIT_CRASH)
}

fn reply(header: Reply, payload: &[Bytes]) -> ! {
    let header = Reply { scratch: SCRATCH.get().cloned().unwrap_or_default(), ..header };
    let written = REPLIES.get().map(|out| write_frame(out, &header, payload));
    if let (Some(Ok(())), Some(mut parent)) = (written, PARENT.get()) {
        let _ = parent.write_all(&[1]);
    }
    process::exit(EXIT_CRASH)
}

/// LLVM stops like this on what a target cannot do, such as another chip's intrinsic.
fn on_fatal_error(message: &str) -> ! {
    // "Cannot select" goes on to print a graph of nodes, which tells users nothing.
    let step = llvm::current_step();
    let lines = message.lines().filter(|line| !line.starts_with(' ') && !line.starts_with("In function"));
    let summary: Vec<&str> = lines.chain(step.lines()).collect();
    let failure = Failure::input(format!("LLVM cannot compile this for the target: {}", summary.join("; ")));
    reply(job::refusal(failure), &[])
}
