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
mod rounds;
mod sampler;
#[cfg(target_arch = "x86_64")]
mod stop;
#[cfg_attr(target_arch = "aarch64", allow(dead_code, reason = "no thread is stopped there"))]
mod stopper;
mod task;
mod thread;
mod tracer;
#[cfg_attr(target_arch = "aarch64", allow(dead_code, reason = "no thread is stopped there"))]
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
    crate::arch::CAN_STOP.then_some(()).ok_or(Problem::NoPtrace)
}

/// A machine's first perf event takes 10 ms or more to open, which must not be the command's first.
pub(crate) fn prepare() {
    let _ = perf::try_on(0);
}

pub(super) fn engine(scope: Scope) -> Engine {
    let has_perf = !scope.only_ptrace && perf::try_on(0).is_ok();
    if has_perf || !crate::arch::CAN_STOP { Engine::PerfEvents } else { Engine::Ptrace }
}
