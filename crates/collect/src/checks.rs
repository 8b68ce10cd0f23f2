//! What recording needs. `record` and `doctor` run the same checks, and so say the same words.

use crate::os::{self, Process};
use crate::runtime::{agent_fits, diagnostics_socket, profilers_allowed};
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
            ".NET {}{}",
            if process.is_framework() { "Framework " } else { "" },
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
            _ if process.is_framework() => Ok("the runtime is asked only by a recording".into()),
            Ok(true) => diagnostics_socket(&process).map(|_| "its socket answers".into()),
            _ => profilers_allowed(|name| process.variable(name)).map(|()| {
                "on; its socket was not tried, as its seccomp filter cannot be read".into()
            }),
        };
        checks.push(check("diagnostics", answer));
        checks.push(check(
            "its temp folder",
            process.share_library("agent", agent).map(|path| format!("the agent is at {path}")),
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
