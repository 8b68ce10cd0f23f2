//! All that is particular to Linux.

mod child;
pub(crate) mod folder;
mod footprint;
mod pacer;
pub(crate) mod perf;
mod process;
pub(crate) mod seccomp;
mod shared_ring;
mod signals;
pub(crate) mod trace;
mod witness;

pub(crate) use child::{exit_code, is_crash, spawn};
pub(crate) use footprint::{Mapping, footprint};
pub(crate) use pacer::Pacer;
pub use process::command_of;
pub(crate) use process::{Process, RuntimeStream, field};
pub(crate) use shared_ring::SharedRing;
pub use signals::release_signals;
pub(crate) use signals::{Heard, Signals};

use crate::Problem;
use crate::problem::Check;
use flarewalk_protocol::Terms;
use flarewalk_protocol::arenas;
use flarewalk_stacks::{AddressSpace, ImageCache, Locator};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use seccomp::Filter;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Each assembly and library of each process is kept open, in case it is deleted.
pub(crate) fn raise_file_limit() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}

/// The CPU time of this process.
pub(crate) fn own_cpu_ns() -> u64 {
    flarewalk_ring::linux::clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0)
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
    images: ImageCache,
    locator: Option<Locator>,
) -> AddressSpace {
    AddressSpace::new(pid, memory, images, locator)
}

/// The checks of what only some uses need.
pub(crate) fn optional_checks() -> Vec<Check> {
    let perf = perf::try_on(0).map_err(io::Error::from).map(|()| {
        "allowed, so no thread is stopped, and --rate can exceed the kernel's tick".into()
    });
    let ptrace = may_ptrace().then(|| "allowed, so native programs can be attached to".into());
    vec![
        Check { topic: "perf events", result: perf.map_err(Problem::PerfDenied), optional: true },
        Check { topic: "ptrace", result: ptrace.ok_or(Problem::PtraceDenied), optional: true },
    ]
}

/// Every system call that the agent makes and a runtime may not, apart from those in [`Terms`].
const AGENT_CALLS: [(libc::c_long, &str); 16] = [
    (libc::SYS_socket, "socket"),
    (libc::SYS_bind, "bind"),
    (libc::SYS_listen, "listen"),
    (libc::SYS_sendmsg, "sendmsg"),
    (libc::SYS_recvmsg, "recvmsg"),
    (libc::SYS_shutdown, "shutdown"),
    (libc::SYS_connect, "connect"),
    crate::arch::POLL,
    (libc::SYS_fchmod, "fchmod"),
    crate::arch::UNLINK,
    (libc::SYS_statx, "statx"),
    (libc::SYS_faccessat2, "faccessat2"),
    (libc::SYS_getdents64, "getdents64"),
    crate::arch::READLINK,
    (libc::SYS_clock_gettime, "clock_gettime"),
    (libc::SYS_clock_nanosleep, "clock_nanosleep"),
];

/// Those that the runtime and the agent make only when a collector connects to them.
const ATTACH_CALLS: [(libc::c_long, &str); 2] =
    [(libc::SYS_accept4, "accept4"), (libc::SYS_getsockopt, "getsockopt")];

/// Whether a process is known to survive an attach. It is an error if it is known not to.
pub(crate) fn survives_attach(pid: u32) -> Result<bool, Problem> {
    let filter = Filter::of(pid);
    refuse_fatal(pid, &filter, &[&ATTACH_CALLS[..], &AGENT_CALLS].concat())?;
    Ok(!matches!(filter, Filter::Unknown))
}

fn refuse_fatal(
    pid: u32,
    filter: &Filter,
    calls: &[(libc::c_long, &'static str)],
) -> Result<(), Problem> {
    let fatal = calls.iter().find(|call| filter.kills_for(call.0) == Some(true));
    fatal.map_or(Ok(()), |(_, name)| Err(Problem::FatalCall(pid, name)))
}

/// The terms on which the agent can run in a process. A filter that cannot be read is taken to
/// allow files, sockets and clocks, and nothing else that the runtime does not use itself.
pub(crate) fn terms(pid: u32) -> Result<Terms, Problem> {
    let filter = Filter::of(pid);
    refuse_fatal(pid, &filter, &AGENT_CALLS)?;
    let timers = [libc::SYS_timer_create, libc::SYS_timer_settime, libc::SYS_timer_delete];
    Ok(Terms {
        avoid_process_vm_readv: !filter.is_safe(&[libc::SYS_process_vm_readv]),
        avoid_timers: !filter.is_safe(&timers),
        perf_errno: perf::try_on(pid).err().map(|errno| errno as i32),
    })
}

/// The checks of what would limit the recording of a .NET process.
pub(crate) fn agent_limits(pid: u32) -> Vec<Check> {
    let limit = |topic, result| Check { topic, result, optional: true };
    let mut checks = Vec::new();
    if let Ok(Terms { avoid_timers, perf_errno, .. }) = terms(pid) {
        let timers = (!avoid_timers).then(|| "no filter stands in the way of sampling".into());
        checks.push(limit(
            "seccomp",
            timers.ok_or(Problem::UnsafeTimers { pid, perf: perf_errno.is_none() }),
        ));
        let perf = perf_errno.map(|errno| Problem::PerfDenied(io::Error::from_raw_os_error(errno)));
        checks.push(limit("its perf events", perf.map_or(Ok("allowed".into()), Err)));
    }
    // The agent reads the file as the process's user, and an undumpable one's belongs to root.
    let task = flarewalk_stacks::living_task(pid);
    let owner = |path: &Path| fs::metadata(path).map(|found| found.uid()).ok();
    let shown = owner(&task.join("syscall")) == owner(&task);
    checks.push(limit(
        "blocked stacks",
        shown.then(|| "the kernel shows them".into()).ok_or(Problem::WaitsHidden(pid)),
    ));
    if process::address_limit(pid).is_some() {
        let ring = shared_ring::capacity_for(pid) >> 20;
        checks.push(limit("address space", Ok(format!("limited, so the ring is {ring} MB"))));
    }
    checks
}

const CAP_SYS_PTRACE: u32 = 19;
const CAP_SYS_ADMIN: u32 = 21;

fn has_capability(number: u32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let capabilities =
        process::field(&status, "CapEff").and_then(|mask| u64::from_str_radix(mask, 16).ok());
    capabilities.is_some_and(|mask| mask >> number & 1 == 1)
}

/// Whether this process may trace one of the same user that is not its child.
fn may_ptrace() -> bool {
    let privileged = has_capability(CAP_SYS_PTRACE);
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    // No process has this id, so only a filter on the call itself gives another error.
    let filtered = !Filter::own().is_safe(&[libc::SYS_ptrace])
        || nix::sys::ptrace::cont(nix::unistd::Pid::from_raw(i32::MAX), None)
            != Err(nix::errno::Errno::ESRCH);
    !filtered && matches!((scope.trim(), privileged), ("" | "0", _) | ("1" | "2", true))
}

/// The runtime starts several threads before the agent can do this itself.
pub(crate) fn spare_address_space(command: &mut std::process::Command) {
    let program = Path::new(command.get_program());
    if program.ends_with("dotnet") || program.with_added_extension("runtimeconfig.json").exists() {
        command.envs(arenas::within_limit().map(|count| (arenas::VARIABLE, count.to_string())));
    }
}
