//! What the kernel enforces on a compiler's process.
#![allow(unsafe_code)]

use std::process::Command;

use crate::{Error, Result};

/// A child of [`run_limited`](crate::run_limited) calls this first, on its main thread. It is then killed if the
/// thread that started it dies, so that no compiler is orphaned.
#[cfg(target_os = "linux")]
pub fn end_with_parent() {
    let _ = ask_for_death_signal();
    // A parent that has died already sends no signal, but nothing reads our output any more.
    let mut output = libc::pollfd { fd: libc::STDOUT_FILENO, events: 0, revents: 0 };
    // SAFETY: it is given one record, which outlives the call.
    unsafe { libc::poll(&raw mut output, 1, 0) };
    if output.revents & libc::POLLERR != 0 {
        std::process::exit(1);
    }
}

#[cfg(not(target_os = "linux"))]
pub fn end_with_parent() {}

/// The same for a program that is not ours. Starting it then takes a fork, which stops all our threads for
/// milliseconds while the page tables are copied.
#[cfg(target_os = "linux")]
pub(crate) fn make_end_with_parent(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    // SAFETY: the function makes one system call and allocates nothing, as is required after a fork.
    unsafe { command.pre_exec(ask_for_death_signal) };
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn make_end_with_parent(_: &mut Command) {}

#[cfg(target_os = "linux")]
fn ask_for_death_signal() -> std::io::Result<()> {
    Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?)
}

/// Leaves the process only the system calls for memory, signals and its open pipes. Every other
/// one answers "no such file", whatever path it was given, so nothing can be read or even probed.
#[cfg(target_os = "linux")]
pub(crate) fn forbid_files() -> Result<()> {
    use libc::*;
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    const ALLOWED: &[c_long] = &[
        SYS_read,
        SYS_write,
        SYS_writev,
        SYS_close,
        SYS_mmap,
        SYS_munmap,
        SYS_mremap,
        SYS_mprotect,
        SYS_madvise,
        SYS_brk,
        SYS_futex,
        SYS_sched_yield,
        SYS_rt_sigaction,
        SYS_rt_sigprocmask,
        SYS_rt_sigreturn,
        SYS_sigaltstack,
        SYS_clock_gettime,
        SYS_gettimeofday,
        SYS_getrusage,
        SYS_getrandom,
        SYS_getpid,
        SYS_gettid,
        SYS_exit,
        SYS_exit_group,
    ];
    let install = || -> std::result::Result<(), Box<dyn std::error::Error>> {
        let rules = ALLOWED.iter().map(|call| (*call, Vec::new())).collect();
        let otherwise = SeccompAction::Errno(ENOENT as u32);
        let filter =
            SeccompFilter::new(rules, otherwise, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?;
        Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
    };
    install().map_err(|error| {
        Error::Unavailable(format!(
            "cannot confine the CUDA C++ compiler with seccomp ({error}); load PTX instead"
        ))
    })
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn forbid_files() -> Result<()> {
    Err(Error::Unavailable("CUDA C++ is compiled only on Linux; load PTX instead".into()))
}
