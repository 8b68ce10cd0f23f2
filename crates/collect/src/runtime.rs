//! Whether a runtime will take a profiler, and the way to its diagnostics socket.

use crate::Problem;
use crate::os::{Process, RuntimeStream};
use flarewalk_clr::diagnostics;
use flarewalk_clr::hresult::HResult;
use flarewalk_protocol::PROFILER_ID;

fn switched_off(names: &[&str], variable: impl Fn(&str) -> Option<String>) -> Result<(), Problem> {
    let mut names =
        names.iter().flat_map(|name| [format!("DOTNET_{name}"), format!("COMPlus_{name}")]);
    names
        .find(|name| variable(name).is_some_and(|value| value == "0"))
        .map_or(Ok(()), |name| Err(Problem::DiagnosticsOff(name)))
}

pub(crate) fn profilers_allowed(variable: impl Fn(&str) -> Option<String>) -> Result<(), Problem> {
    switched_off(&["EnableDiagnostics", "EnableDiagnostics_Profiler"], variable)
}

pub(crate) fn agent_fits(process: &Process) -> Result<(), Problem> {
    process.obstacle().map_or(Ok(()), Err)?;
    let version = process.runtime_version().filter(|it| is_too_old(it) && !process.is_framework());
    version.map_or(Ok(()), |version| Err(Problem::RuntimeTooOld(version)))
}

pub(crate) fn is_too_old(version: &str) -> bool {
    version.split('.').next().and_then(|major| major.parse().ok()).is_some_and(|it: u32| it < 8)
}

/// Asks the runtime to load the agent, and returns its answer.
pub(crate) fn load_agent(process: &Process, agent: &[u8]) -> Result<HResult, Problem> {
    #[cfg(windows)]
    if process.is_framework() {
        return Ok(process.attach_to_framework(&process.share_library("agent", agent)?));
    }
    let (mut socket, library) =
        (diagnostics_socket(process)?, process.share_library("agent", agent)?);
    diagnostics::attach_profiler(&mut socket, PROFILER_ID, &library).map_err(|error| {
        let reason = format!("its runtime did not answer ({error}); try again");
        Problem::Refused { pid: process.pid, reason }
    })
}

pub(crate) fn diagnostics_socket(process: &Process) -> Result<RuntimeStream, Problem> {
    profilers_allowed(|name| process.variable(name))?;
    switched_off(&["EnableDiagnostics_IPC"], |name| process.variable(name))?;
    process
        .connect_to_runtime()
        .ok_or_else(|| Problem::NoDiagnosticsSocket(process.pid, process.diagnostics_folder()))
}
