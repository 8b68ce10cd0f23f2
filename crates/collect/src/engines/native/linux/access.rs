//! How far a process that is not ours can be sampled.

use super::task::Task;
use crate::Problem;
use crate::os::{field, perf};
use crate::problem::Check;
use std::fs;

fn living_task(pid: u32) -> Task {
    let folder = flarewalk_stacks::living_task(pid);
    Task::new(pid, folder.file_name().and_then(|id| id.to_str()?.parse().ok()).unwrap_or(pid))
}

/// With what a process that is not ours can be sampled. This does not touch it.
pub fn check_access(pid: u32, only_ptrace: bool) -> Result<&'static str, Problem> {
    if !only_ptrace && perf::try_on(pid).is_ok() {
        return Ok("perf events");
    }
    let task = living_task(pid);
    let status = fs::read(task.path("status")).map_err(|_| Problem::NoSuchProcess(pid))?;
    let status = String::from_utf8_lossy(&status);
    if let Some(tracer) = field(&status, "TracerPid").filter(|&tracer| tracer != "0") {
        let reason = format!("process {tracer} is tracing it; detach that debugger first");
        return Err(Problem::Refused { pid, reason });
    }
    let means =
        if crate::arch::CAN_STOP { "ptrace" } else { "polls, which see only blocked threads" };
    if task.is_closed() && !task.is_zombie() { Err(Problem::PtraceDenied) } else { Ok(means) }
}

/// The checks of recording a process that has no runtime.
pub fn checks(pid: u32) -> Vec<Check> {
    let engine = check_access(pid, false);
    let limit = |topic, result: Result<&str, Problem>| Check {
        topic,
        result: result.map(str::to_owned),
        optional: true,
    };
    let mut limits = Vec::new();
    if let Err(error) = perf::try_on(pid) {
        limits.push(limit("its perf events", Err(Problem::PerfDenied(error.into()))));
    } else if !perf::may_sample_kernel() {
        limits.push(limit("kernel time", Err(Problem::KernelHidden)));
    }
    let shown = fs::read(living_task(pid).path("syscall")).map_err(|_| Problem::WaitsHidden(pid));
    limits.push(limit("blocked stacks", shown.map(|_| "the kernel shows them")));
    let result = engine.map(|engine| format!("none, so it is sampled with {engine}"));
    [Check { topic: "runtime", result, optional: false }].into_iter().chain(limits).collect()
}
