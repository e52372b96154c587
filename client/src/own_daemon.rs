//! Starting, replacing and stopping the user's own daemon.

use crate::{
    Config, Error,
    connection::{Link, connect, unix_stream},
};
use kiln_proto::{Address, Fault, local, v1};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, PidfdFlags, pidfd_open},
};
use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Read, Seek},
    os::{
        fd::OwnedFd,
        unix::{
            fs::{DirBuilderExt, OpenOptionsExt},
            process::CommandExt,
        },
    },
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};
use tokio::{sync::oneshot, time};

const IDLE_SECONDS: &str = "1800";
const MAX_LOG_BYTES: u64 = 8 << 20;

/// A daemon that is being replaced may take ten minutes to finish its work.
const START_TIMEOUT: Duration = Duration::from_secs(660);

pub async fn connect_or_start(config: &Config) -> Result<Link, Error> {
    reach(config, false).await
}

/// A daemon with this client's version and toolchain variables, in place of one without.
pub async fn replace(config: &Config) -> Result<Link, Error> {
    reach(config, true).await
}

async fn reach(config: &Config, replace_outdated: bool) -> Result<Link, Error> {
    let (dir, credentials) = (&config.own_dir()?, &config.credentials);
    let address = Address::Unix(local::socket(dir));
    let trouble =
        |error| Error::new(Fault::Unavailable, format!("cannot start kilnd in {}: {error}", dir.display()));
    let reached = async {
        // Only the holder of this lock starts or stops a daemon, and it looks once more first.
        let mut lock = None;
        loop {
            match connect(&address, true, credentials).await {
                Ok(mut link) if replace_outdated && is_outdated(link.clone()).await => {
                    if lock.is_some() {
                        // The new daemon waits for the old one's work. A failure means it has gone.
                        let _ = link.rpc.stop(v1::StopRequest {}).await;
                        break;
                    }
                }
                Err(error) if error.fault == Fault::Unavailable => {
                    if lock.is_some() {
                        break;
                    }
                }
                settled => return settled,
            }
            lock = try_lock(dir).map_err(trouble)?;
            if lock.is_none() {
                time::sleep(Duration::from_millis(10)).await;
            }
        }
        let started = start(dir).await;
        // Ours may have lost the folder to one that was started by hand, which will do as well.
        connect(&address, true, credentials).await.map_err(|error| started.err().map_or(error, trouble))
    };
    time::timeout(START_TIMEOUT, reached)
        .await
        .unwrap_or_else(|_| Err(trouble(io::ErrorKind::TimedOut.into())))
}

async fn is_outdated(mut link: Link) -> bool {
    let server = link.rpc.get_server(v1::GetServerRequest {}).await.map(tonic::Response::into_inner);
    server.is_ok_and(|server| !server.setup.is_empty() && server.setup != local::setup())
}

fn try_lock(dir: &Path) -> io::Result<Option<File>> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let file = private_file(&dir.join("start.lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn private_file(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).append(true).create(true).mode(0o600).open(path);
    file.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

/// Starts a daemon, and waits until it listens.
async fn start(dir: &Path) -> io::Result<()> {
    let program = local::find_program("kilnd").ok_or_else(|| {
        io::Error::other("it is neither beside kiln nor on PATH; pip installs it with kiln-compile[server]")
    })?;
    let log_path = dir.join("kilnd.log");
    if log_path.metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
        fs::rename(&log_path, dir.join("kilnd.log.old"))?;
    }
    let mut log = private_file(&log_path)?;
    let log_start = log.seek(io::SeekFrom::End(0))?;

    let mut command = Command::new(program);
    command.arg("--dir").arg(dir).args(["--idle-timeout", IDLE_SECONDS, "--setup", &local::setup()]);
    command.envs(local::tool_paths()).env_remove("KILN_TOKEN").current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log.try_clone()?);
    detach(&mut command);
    let mut child = command.spawn()?;

    let (report, listening) = oneshot::channel();
    std::thread::spawn(move || {
        // It prints its address once it listens.
        let _ = report.send(child.stdout.take().is_some_and(|mut pipe| pipe.read_exact(&mut [0]).is_ok()));
        // A client that outlives the daemon must not keep a zombie.
        let _ = child.wait();
    });
    if listening.await == Ok(true) {
        return Ok(());
    }
    log.seek(io::SeekFrom::Start(log_start))?;
    let mut said = Vec::new();
    log.take(2000).read_to_end(&mut said)?;
    Err(io::Error::other(format!("it exited\n{}", String::from_utf8_lossy(&said).trim())))
}

/// Makes `command` leave the terminal's session and inherit no descriptor but its three streams: a
/// build tool waits for its pipes to close and its locks to be freed, and the daemon outlives it.
#[allow(unsafe_code)]
fn detach(command: &mut Command) {
    // SAFETY: between fork and exec, both calls only make system calls; neither allocates or locks.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            close_fds::set_fds_cloexec(3, &[]);
            Ok(())
        });
    }
}

/// Stops the daemon behind `link` and, if its process is one that we can see, waits for its exit.
pub async fn stop(mut link: Link) -> Result<(), Error> {
    let process = process_at(&link.address).await;
    if let Err(status) = link.rpc.stop(v1::StopRequest {}).await {
        return link.check_welcome().await.and(Err(Error::from_status(status)));
    }
    drop(link);
    if let Some(process) = process {
        while poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&Timespec::default())) == Ok(0) {
            time::sleep(Duration::from_millis(2)).await;
        }
    }
    Ok(())
}

/// A handle that becomes readable when the process that listens at `address` exits.
async fn process_at(address: &Address) -> Option<OwnedFd> {
    let Address::Unix(path) = address else { return None };
    let pid = unix_stream(path).await.ok()?.peer_cred().ok()?.pid()?;
    // Behind a forwarded socket, the peer is the forwarder, which will not exit.
    let name = fs::read_to_string(format!("/proc/{pid}/comm")).ok()?;
    let pid = Pid::from_raw(pid).filter(|_| name.trim() == "kilnd")?;
    pidfd_open(pid, PidfdFlags::empty()).ok()
}
