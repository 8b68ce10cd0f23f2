//! What recording needs. `record` and `doctor` run the same checks, and so say the same words.

use crate::os::{self, Process, RuntimeStream};
use crate::{Problem, unpack};

pub use crate::problem::Check;

fn check(topic: &'static str, result: Result<String, Problem>) -> Check {
    Check { topic, result, optional: false }
}

/// The checks of this machine and environment.
pub fn of_machine(agent: &[u8]) -> Vec<Check> {
    let library = unpack::library("agent", agent).map_err(Problem::from);
    let mut checks = vec![
        check("temp folder", library.map(|path| format!("the agent is at {}", path.display()))),
        check(
            "diagnostics",
            profilers_allowed(|name| std::env::var(name).ok())
                .map(|()| "on for launched programs".into()),
        ),
    ];
    checks.extend(os::optional_checks());
    checks
}

/// The checks of attaching to one process.
pub fn of_process(pid: u32, agent: &[u8]) -> Vec<Check> {
    let process = match Process::inspect(pid) {
        Ok(process) => process,
        Err(problem) => return vec![check("process", Err(problem))],
    };
    let mut checks = vec![check("process", Ok(process.command().join(" ")))];
    if !process.is_dotnet() {
        checks.extend(crate::engines::native::checks(pid));
        return checks;
    }
    let version = || {
        format!(
            ".NET {}",
            process.runtime_version().unwrap_or_else(|| "of an unknown version".into())
        )
    };
    checks.push(check("runtime", agent_fits(&process).map(|()| version())));
    if process.is_recorded() {
        checks.push(check("profiler slot", Err(Problem::AlreadyRecorded(pid))));
    } else if os::survives_attach(pid).is_err() {
        return checks;
    } else if process.agent_listens() {
        checks.push(check(
            "profiler slot",
            Ok("the agent is loaded, and waits for a recording".into()),
        ));
    } else {
        let answer = match os::survives_attach(pid) {
            Ok(true) => diagnostics_socket(&process).map(|_| "its socket answers".into()),
            _ => profilers_allowed(|name| process.variable(name)).map(|()| {
                "on; its socket was not tried, as its seccomp filter cannot be read".into()
            }),
        };
        checks.push(check("diagnostics", answer));
        checks.push(check(
            "its temp folder",
            process.share_library(agent).map(|path| format!("the agent is at {path}")),
        ));
        checks.push(check(
            "profiler slot",
            if process.has_other_profiler() {
                Err(Problem::SlotTaken(pid))
            } else {
                Ok("no other profiler is configured".into())
            },
        ));
    }
    checks.extend(os::agent_limits(pid));
    checks
}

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
