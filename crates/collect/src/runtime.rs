//! Whether a runtime will take a profiler, and the way to its diagnostics socket.

use crate::Problem;
use crate::os::{Process, RuntimeStream};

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
    let too_old = |version: &String| {
        version
            .split('.')
            .next()
            .and_then(|major| major.parse().ok())
            .is_some_and(|major: u32| major < 8)
    };
    process
        .runtime_version()
        .filter(too_old)
        .map_or(Ok(()), |version| Err(Problem::RuntimeTooOld(version)))
}

pub(crate) fn diagnostics_socket(process: &Process) -> Result<RuntimeStream, Problem> {
    profilers_allowed(|name| process.variable(name))?;
    switched_off(&["EnableDiagnostics_IPC"], |name| process.variable(name))?;
    process
        .connect_to_runtime()
        .ok_or_else(|| Problem::NoDiagnosticsSocket(process.pid, process.diagnostics_folder()))
}
