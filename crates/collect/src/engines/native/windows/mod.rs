//! One thread at a time is suspended while its stack is copied, as the agent does it from inside.

mod family;
mod guard;
mod process;
mod tracer;

pub use guard::guard;
pub(super) use tracer::Tracer;

use super::{Scope, event};
use crate::os::Process;
use crate::problem::Check;
use crate::{Options, Problem};
use flarewalk_recording::Engine;

/// Suspending every busy thread more often would leave the program no time to run.
pub(super) const MAX_RATE_HZ: u32 = 1000;

pub(crate) fn ptrace_exists() -> Result<(), Problem> {
    Err(Problem::NoPtrace)
}

pub(crate) fn check_access(pid: u32, _only_ptrace: bool) -> Result<(), Problem> {
    Process::inspect(pid)?.obstacle().map_or(Ok(()), Err)?;
    let process = flarewalk_windows::Process::open(pid).map_err(|_| Problem::NoSuchProcess(pid))?;
    let can_open = |id| flarewalk_windows::Thread::find(&process, id).is_some();
    process.threads().into_iter().any(can_open).then_some(()).ok_or(Problem::NoPermission(pid))
}

pub(crate) fn checks(pid: u32) -> Vec<Check> {
    let result = check_access(pid, false).map(|()| "none, so it is sampled from outside".into());
    vec![Check { topic: "runtime", result, optional: false }]
}

pub(crate) fn prepare() {}

pub(super) fn engine(_: Scope) -> Engine {
    Engine::Suspend
}

/// There is no malloc hook here.
pub(crate) enum Blocks {}

impl Blocks {
    pub fn open(_: &Options) -> Result<Option<Self>, Problem> {
        Ok(None)
    }

    pub fn variables(&self) -> Vec<(std::ffi::OsString, std::ffi::OsString)> {
        match *self {}
    }
}
