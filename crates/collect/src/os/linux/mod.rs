//! All that is particular to Linux.

mod child;
mod process;
mod shared_ring;
mod signals;

pub(crate) use child::{exit_code, is_crash, spawn};
pub use process::command_of;
pub(crate) use process::{Process, RuntimeStream};
pub(crate) use shared_ring::SharedRing;
pub use signals::release_signals;
pub(crate) use signals::{Heard, Signals};

use crate::Problem;
use crate::checks::Check;
use flarewalk_stacks::{Locator, Shelf, Space};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Each assembly and library of each process is kept open, in case it is deleted.
pub(crate) fn raise_file_limit() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}

/// The folder for what must outlast a reboot.
pub(crate) fn data_folder() -> Option<PathBuf> {
    let data =
        std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|data| data.is_absolute());
    Some(data.or_else(|| Some(std::env::home_dir()?.join(".local/share")))?.join("flarewalk"))
}

/// Where to listen, under a name that is unique in a folder of this user's.
pub(crate) fn socket_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.sock"))
}

/// The code of a process whose agent has handed over `memory`.
pub(crate) fn space(
    pid: u32,
    memory: Option<File>,
    shelf: Shelf,
    locator: Option<Locator>,
) -> Space {
    Space::new(pid, memory, shelf, locator)
}

/// The checks of what only some uses need.
pub(crate) fn optional_checks() -> Vec<Check> {
    let perf = try_perf_events().map(|()| "allowed, so --rate can exceed the kernel's tick".into());
    let ptrace = may_ptrace().then(|| "allowed, so native programs can be attached to".into());
    vec![
        Check { topic: "perf events", result: perf.map_err(Problem::PerfDenied), optional: true },
        Check { topic: "ptrace", result: ptrace.ok_or(Problem::PtraceDenied), optional: true },
    ]
}

pub(crate) fn ptrace_exists() -> Result<(), Problem> {
    Ok(())
}

/// How a process without a runtime would be recorded.
pub(crate) fn native_check() -> Result<String, Problem> {
    may_ptrace().then(|| "none, so it is sampled with ptrace".into()).ok_or(Problem::PtraceDenied)
}

/// Opens and closes the kind of event that the agent would.
fn try_perf_events() -> io::Result<()> {
    let event = flarewalk_ring::linux::open_perf_event(0, 1_000_000)
        .map_err(io::Error::from_raw_os_error)?;
    Ok(nix::unistd::close(event)?)
}

/// Whether this process may trace one of the same user that is not its child.
fn may_ptrace() -> bool {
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
