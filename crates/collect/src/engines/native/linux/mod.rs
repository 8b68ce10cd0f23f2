//! A blocked thread is read from `/proc` and never disturbed. A running thread is sampled by perf
//! events. Where there are none, ptrace stops it for as long as it takes to copy its stack.

mod access;
mod blocks;
mod deep;
mod journal;
mod libraries;
mod means;
mod meter;
mod process;
mod records;
mod resume;
mod rounds;
mod sampler;
mod stopper;
mod task;
mod thread;
mod tracer;
mod transfer;
mod unloadable;

pub(crate) use access::{check_access, checks};
pub(crate) use blocks::Blocks;
pub(super) use tracer::Tracer;

use super::{Scope, event};
use crate::Problem;
use crate::os::perf;
use flarewalk_recording::Engine;

pub(super) const MAX_RATE_HZ: u32 = flarewalk_recording::Process::MAX_RATE_HZ;

pub(crate) fn ptrace_exists() -> Result<(), Problem> {
    Ok(())
}

/// A machine's first perf event takes 10 ms or more to open, which must not be the command's first.
pub(crate) fn prepare() {
    let _ = perf::try_on(0);
}

pub(super) fn engine(scope: Scope) -> Engine {
    if !scope.only_ptrace && perf::try_on(0).is_ok() { Engine::PerfEvents } else { Engine::Ptrace }
}
