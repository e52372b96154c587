//! One `kiln-worker serve` process: a slot for one job at a time.

use crate::worker_command::command;
use bytes::Bytes;
use futures_util::{TryFutureExt, TryStreamExt};
use kiln_proto::{
    CHUNK_BYTES,
    worker::{self, Confinement, Job, POSITION_PREFIX, PREFIX_LENGTH, Reply},
};
use kiln_store::{Body, Scratch, Spool};
use prost::Message;
use rustix::process::{Pid, Signal, kill_process_group};
use std::{io, path::Path, process::ExitStatus, time::Duration};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStderr, ChildStdin, ChildStdout},
    time::timeout,
};

/// A reply's header holds a source map, with a few bytes for each op of the module.
const MAX_HEADER_BYTES: usize = 512 << 20;
/// The largest artifact or canonical form, whatever the flags say.
pub const MAX_RESULT_BYTES: u64 = 4 << 30;
const STDERR_TAIL_BYTES: usize = 1500;

/// How long a worker whose pipes have closed may take to exit.
const EXIT_PATIENCE: Duration = Duration::from_secs(10);

/// How long a worker may take to say where a job is that has passed its time limit. It gives the job a second.
const POSITION_PATIENCE: Duration = Duration::from_secs(2);

/// Why a job gave no reply. The worker is of no more use after any of these.
pub enum Broken {
    Died {
        status: Option<ExitStatus>,
        stderr: String,
        /// Such as "in the stage `parse`".
        position: Option<String>,
    },
    TimedOut,
    TooLarge {
        is_artifact: bool,
    },
    /// The daemon's own files failed.
    Io(io::Error),
}

/// A part of a job's payload: a body from `start` on.
pub struct Part {
    pub body: Body,
    pub start: u64,
}

impl From<Body> for Part {
    fn from(body: Body) -> Part {
        Part { body, start: 0 }
    }
}

pub struct Worker {
    /// The snapshot of the tools that it was started under.
    pub generation: u64,
    /// First, so that it is killed before the child can be reaped.
    group: Group,
    child: Child,
    stdin: ChildStdin,
    stdout: ChildStdout,
    stderr: ChildStderr,
}

/// A worker's process group, which is killed when this is dropped.
struct Group(Option<Pid>);

impl Worker {
    pub fn start(program: &Path, confinement: Confinement, generation: u64) -> io::Result<Worker> {
        let mut child = command(program).args(["serve", confinement.as_str_name()]).spawn()?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("it has no pipes"));
        };
        tracing::debug!(pid = child.id(), "started a worker");
        let group = Group(child.id().and_then(|pid| Pid::from_raw(pid as i32)));
        Ok(Worker { generation, child, stdin, stdout, stderr, group })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Runs one job. A large result goes to a file in `scratch`.
    pub async fn run(
        &mut self,
        job: &Job,
        input: &[Part],
        scratch: &Scratch,
        limit: Duration,
        max_artifact: u64,
    ) -> Result<(Reply, Body), Broken> {
        // What an earlier job printed is about another user's module.
        self.drain_stderr(&mut Vec::new());
        let mut tail = Vec::new();
        let exchange = async {
            send(&mut self.stdin, job, input).await?;
            let (reply, payload) = receive(&mut self.stdout, scratch, max_artifact).await?;
            // Otherwise an earlier job wrote it.
            if reply.scratch == job.scratch { Ok((reply, payload)) } else { Err(died(())) }
        };
        let result = tokio::select! {
            result = timeout(limit, exchange) => result.unwrap_or(Err(Broken::TimedOut)),
            never = follow(&mut self.stderr, &mut tail) => match never {},
        };
        let Err(Broken::Died { .. }) = result else { return result };
        let status = tokio::select! {
            status = timeout(EXIT_PATIENCE, self.child.wait()) => status.ok().and_then(Result::ok),
            never = follow(&mut self.stderr, &mut tail) => match never {},
        };
        self.drain_stderr(&mut tail);
        let (stderr, position) = split_position(&tail);
        Err(Broken::Died { status, stderr, position })
    }

    fn drain_stderr(&self, tail: &mut Vec<u8>) {
        // tokio has made the pipe non-blocking, so this ends when the pipe is empty.
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = rustix::io::read(&self.stderr, &mut buffer) {
            keep_tail(tail, &buffer[..length]);
        }
    }

    /// Kills it and waits for it, so that it is gone when the daemon is.
    pub async fn stop(mut self) {
        drop(self.group);
        let _ = self.child.wait().await;
    }

    /// Stops it after a job that gave no reply, and tells where that job was.
    pub async fn give_up(self, broken: &Broken) -> Option<String> {
        let Worker { mut child, stdout, mut stderr, group, .. } = self;
        let position = match broken {
            Broken::Died { position, .. } => position.clone(),
            Broken::TimedOut => {
                // At that the worker says it, and kills its group.
                drop(stdout);
                let mut tail = Vec::new();
                let _ = timeout(POSITION_PATIENCE, read_tail(&mut stderr, &mut tail)).await;
                split_position(&tail).1
            }
            _ => None,
        };
        drop(group);
        let _ = child.wait().await;
        position
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

fn died<Why>(_: Why) -> Broken {
    Broken::Died { status: None, stderr: String::new(), position: None }
}

/// What a worker has printed, apart from where it says that its job was; and that.
fn split_position(tail: &[u8]) -> (String, Option<String>) {
    let tail = String::from_utf8_lossy(tail);
    let Some((before, rest)) = tail.rsplit_once(POSITION_PREFIX) else { return (tail.trim().into(), None) };
    let (position, after) = rest.split_once('\n').unwrap_or((rest, ""));
    (format!("{}\n{after}", before.trim_end()).trim().into(), Some(position.into()))
}

async fn send(pipe: &mut ChildStdin, job: &Job, input: &[Part]) -> Result<(), Broken> {
    let size = input.iter().map(|part| part.body.size - part.start).sum();
    pipe.write_all(&worker::frame_head(job, size)).await.map_err(died)?;
    for part in input {
        let (mut chunks, mut to_skip) = (part.body.pieces(), part.start as usize);
        while let Some(chunk) = chunks.try_next().await.map_err(Broken::Io)? {
            pipe.write_all(chunk.get(to_skip..).unwrap_or_default()).await.map_err(died)?;
            to_skip = to_skip.saturating_sub(chunk.len());
        }
    }
    Ok(())
}

async fn receive(
    pipe: &mut ChildStdout,
    scratch: &Scratch,
    max_artifact: u64,
) -> Result<(Reply, Body), Broken> {
    let mut prefix = [0; PREFIX_LENGTH];
    pipe.read_exact(&mut prefix).await.map_err(died)?;
    let (header_length, size) = worker::frame_lengths(prefix);
    if header_length > MAX_HEADER_BYTES {
        return Err(Broken::TooLarge { is_artifact: false });
    }
    let mut header = vec![0; header_length];
    pipe.read_exact(&mut header).await.map_err(died)?;
    let reply = Reply::decode(&header[..]).map_err(died)?;
    let is_artifact = reply.manifest.is_some() && reply.cut.is_none();
    if size > if is_artifact { max_artifact } else { MAX_RESULT_BYTES } {
        return Err(Broken::TooLarge { is_artifact });
    }

    // Each chunk arrives while the one before it is hashed and written.
    let (mut spool, mut chunk) = (Spool::new(scratch), next_chunk(pipe, size).await?);
    while !chunk.is_empty() {
        let left = size - spool.size() - chunk.len() as u64;
        (spool, chunk) = tokio::try_join!(spool.push(chunk).map_err(Broken::Io), next_chunk(pipe, left))?;
    }
    Ok((reply, spool.finish()))
}

async fn next_chunk(pipe: &mut ChildStdout, left: u64) -> Result<Bytes, Broken> {
    let mut chunk = vec![0; left.min(CHUNK_BYTES as u64) as usize];
    pipe.read_exact(&mut chunk).await.map_err(died)?;
    Ok(chunk.into())
}

/// Keeps the pipe empty, so that a talkative job does not block.
async fn follow(pipe: &mut ChildStderr, tail: &mut Vec<u8>) -> std::convert::Infallible {
    read_tail(pipe, tail).await;
    std::future::pending().await
}

async fn read_tail(pipe: &mut ChildStderr, tail: &mut Vec<u8>) {
    let mut buffer = vec![0; 4096];
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        keep_tail(tail, &buffer[..length]);
    }
}

fn keep_tail(tail: &mut Vec<u8>, more: &[u8]) {
    tail.extend_from_slice(more);
    tail.drain(..tail.len().saturating_sub(STDERR_TAIL_BYTES));
}
