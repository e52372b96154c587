//! Which system calls a job may make, through seccomp.
//!
//! Any other fails as if the kernel lacked it, which makes a C library fall back on an older one.

use libc::*;
use seccompiler::{
    BpfProgram, Error, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use std::collections::BTreeMap;

/// A listed call matches if it has no rules, or one of them holds.
type Rules = BTreeMap<c_long, Vec<SeccompRule>>;

/// Memory, time, signals, and descriptors that are already open. [`refuse_supervising`] keeps the signals in the job.
#[rustfmt::skip]
const COMPUTING: &[c_long] = &[
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise,
    SYS_futex, SYS_sched_yield, SYS_sched_getaffinity, SYS_restart_syscall,
    SYS_clock_gettime, SYS_clock_nanosleep, SYS_gettimeofday, SYS_getrusage, SYS_times, SYS_getrandom,
    // glibc's `qsort` chooses how to sort by this, and does not see whether it failed.
    SYS_sysinfo,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_getpid, SYS_gettid, SYS_tgkill,
    SYS_read, SYS_write, SYS_writev, SYS_lseek, SYS_fstat, SYS_close, SYS_exit, SYS_exit_group,
];

/// Starting programs and using files. Nothing here makes a socket, signals or traces another process,
/// leaves the process group that the daemon kills, or changes a file in a way that Landlock does not see.
/// Before its ABI 3 that includes truncation, so `truncate`, `creat` and `openat2` must stay out.
#[rustfmt::skip]
const RUNNING_TOOLS: &[c_long] = &[
    SYS_clone, SYS_execve, SYS_wait4, SYS_waitid, SYS_set_tid_address, SYS_set_robust_list, SYS_rseq, SYS_prctl, SYS_seccomp,
    SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_readlinkat, SYS_getdents64, SYS_getcwd, SYS_chdir,
    SYS_renameat2, SYS_unlinkat, SYS_ftruncate, SYS_fallocate, SYS_fstatfs, SYS_umask,
    SYS_readv, SYS_pread64, SYS_pwrite64, SYS_pipe2, SYS_socketpair, SYS_recvfrom, SYS_dup, SYS_dup3, SYS_ppoll,
    SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getppid, SYS_uname,
    SYS_landlock_add_rule, SYS_landlock_restrict_self,
];

/// The older forms of those that x86-64 still uses.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLDER: &[c_long] = &[
    SYS_arch_prctl, SYS_fork, SYS_vfork, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_rename, SYS_renameat,
    SYS_unlink, SYS_pipe, SYS_dup2, SYS_poll, SYS_getrlimit, SYS_getpgrp,
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER: &[c_long] = &[];

/// The calls that open a file, and which of their arguments has the flags.
const OPENING: &[(c_long, u8)] = &[
    (SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (SYS_open, 1),
];

/// What a worker needs beyond its jobs, to confine and to end them.
const SUPERVISING: &[c_long] = &[SYS_landlock_create_ruleset, SYS_kill];

const REFUSAL: SeccompAction = SeccompAction::Errno(ENOSYS as u32);

/// Forks inherit this long filter, so that the kernel compiles it once.
pub fn allow_for_worker() -> Result<(), Error> {
    let mut rules = Rules::from([(SYS_fcntl, only_copies_and_flags()?)]);
    for &(call, flags) in OPENING {
        rules.insert(call, truncating_only_to_write(flags)?);
    }
    allow(&[COMPUTING, RUNNING_TOOLS, OLDER, SUPERVISING].concat(), rules)
}

/// Leaves a fork what its tools may do, and signals only to itself.
pub fn refuse_supervising() -> Result<(), Error> {
    let mut rules = Rules::from_iter(SUPERVISING.iter().map(|&call| (call, Vec::new())));
    rules.insert(SYS_tgkill, vec![rule(0, SeccompCmpOp::Ne, std::process::id().into())?]);
    install(rules, SeccompAction::Allow, REFUSAL)
}

pub fn allow_for_compiler() -> Result<(), Error> {
    allow(COMPUTING, Rules::new())
}

/// Linux honours `O_TRUNC` even where a file is opened only for reading, or for neither reading nor writing.
/// Landlock before ABI 3 lets that through, so it may come only with write access, which every ABI checks.
fn truncating_only_to_write(flags: u8) -> Result<Vec<SeccompRule>, Error> {
    let masked =
        |(mask, value): (c_int, c_int)| rule(flags, SeccompCmpOp::MaskedEq(mask as u64), value as u64);
    [(O_TRUNC, 0), (O_ACCMODE, O_WRONLY), (O_ACCMODE, O_RDWR)].into_iter().map(masked).collect()
}

/// `fcntl` can also name a process for the kernel to signal when a descriptor is ready, which Landlock before
/// ABI 6 lets through. So it may only copy descriptors and use their flags.
fn only_copies_and_flags() -> Result<Vec<SeccompRule>, Error> {
    let commands = [F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL];
    commands.into_iter().map(|command| rule(1, SeccompCmpOp::Eq, command as u64)).collect()
}

fn rule(argument: u8, comparison: SeccompCmpOp, value: u64) -> Result<SeccompRule, Error> {
    Ok(SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)?])?)
}

fn allow(calls: &[c_long], mut rules: Rules) -> Result<(), Error> {
    rules.extend(calls.iter().map(|&call| (call, Vec::new())));
    // Calls that may have only one value in one argument: on itself, and on its own pipes.
    for (call, argument, value) in [(SYS_prlimit64, 0, 0), (SYS_ioctl, 1, FIONBIO)] {
        rules.insert(call, vec![rule(argument, SeccompCmpOp::Eq, value)?]);
    }
    install(rules, REFUSAL, SeccompAction::Allow)
}

/// A call goes through only if every filter that was installed lets it.
fn install(rules: Rules, otherwise: SeccompAction, if_matched: SeccompAction) -> Result<(), Error> {
    let filter = SeccompFilter::new(rules, otherwise, if_matched, std::env::consts::ARCH.try_into()?)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
