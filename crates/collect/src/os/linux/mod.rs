//! All that is particular to Linux.

mod process;
mod shared_ring;
mod signals;

pub(crate) use flarewalk_ring::linux::now_ns;
pub(crate) use process::Process;
pub use process::{DotnetProcess, command_of, dotnet_processes};
pub(crate) use shared_ring::SharedRing;
pub use signals::release_signals;
pub(crate) use signals::{Heard, Signals};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::{fs, io};

/// Each assembly and library of each process is kept open, in case it is deleted.
pub(crate) fn raise_file_limit() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}

/// Opens and closes the kind of event that the agent would.
pub(crate) fn try_perf_events() -> io::Result<()> {
    let event = flarewalk_ring::linux::open_perf_event(0, 1_000_000)
        .map_err(io::Error::from_raw_os_error)?;
    Ok(nix::unistd::close(event)?)
}

/// Whether this process may trace one of the same user that is not its child.
pub(crate) fn may_ptrace() -> bool {
    const CAP_SYS_PTRACE: u32 = 19;
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let capabilities =
        process::field(&status, "CapEff").and_then(|mask| u64::from_str_radix(mask, 16).ok());
    let privileged = capabilities.is_some_and(|mask| mask >> CAP_SYS_PTRACE & 1 == 1);
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    // No process has this id, so only a filter on the call itself gives another error.
    let filtered = nix::sys::ptrace::cont(nix::unistd::Pid::from_raw(i32::MAX), None)
        != Err(nix::errno::Errno::ESRCH);
    !filtered && matches!((scope.trim(), privileged), ("" | "0", _) | ("1" | "2", true))
}
