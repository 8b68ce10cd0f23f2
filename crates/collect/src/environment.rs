//! The environment variables that make a starting runtime load the agent.

use crate::{Problem, os, unpack};
use flarewalk_protocol::{PROFILER_ID, RESIDENT_VARIABLE, SOCKET_VARIABLE, Settings};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub type Variables = Vec<(&'static str, OsString)>;

/// Whether this environment gives the runtime's main profiler slot to something else, such as an APM.
pub fn has_other_profiler() -> bool {
    is_taken("CORECLR_ENABLE_PROFILING", "CORECLR_PROFILER")
}

fn is_taken(switch: &str, profiler: &str) -> bool {
    std::env::var(switch).is_ok_and(|on| on == "1")
        && std::env::var(profiler).is_ok_and(|id| !id.is_empty() && id != PROFILER_ID)
}

fn loading(library: &Path, socket: &Path, beside: bool) -> Variables {
    let mut variables = if beside {
        let name = "CORECLR_NOTIFICATION_PROFILERS";
        let others = std::env::var(name).unwrap_or_default();
        let others =
            others.split(';').filter(|entry| !entry.is_empty() && !entry.contains(PROFILER_ID));
        // The runtime ignores a last entry that has no semicolon after it.
        let mut list = OsString::from(others.map(|entry| format!("{entry};")).collect::<String>());
        list.extend([library.as_os_str(), "=".as_ref(), PROFILER_ID.as_ref(), ";".as_ref()]);
        vec![("CORECLR_ENABLE_NOTIFICATION_PROFILERS", "1".into()), (name, list)]
    } else {
        // The runtime prefers the path with a suffix, which an idle APM may have left set.
        let paths = ["CORECLR_PROFILER_PATH", "CORECLR_PROFILER_PATH_64"]
            .map(|name| (name, library.into()));
        [("CORECLR_ENABLE_PROFILING", "1".into()), ("CORECLR_PROFILER", PROFILER_ID.into())]
            .into_iter()
            .chain(paths)
            .collect()
    };
    // .NET Framework has names of its own, and one slot, which stays with whoever has it.
    if cfg!(windows) && !is_taken("COR_ENABLE_PROFILING", "COR_PROFILER") {
        variables
            .extend([("COR_ENABLE_PROFILING", "1".into()), ("COR_PROFILER", PROFILER_ID.into())]);
        variables.extend(
            ["COR_PROFILER_PATH", "COR_PROFILER_PATH_64"].map(|name| (name, library.into())),
        );
    }
    variables.push((SOCKET_VARIABLE, socket.into()));
    variables
}

pub(crate) fn launched(library: &Path, socket: &Path, settings: &Settings) -> Variables {
    let mut variables = loading(library, socket, has_other_profiler());
    if settings.inlines {
        // The JIT then keeps what it inlined where, and compiles the same code.
        variables.push(("DOTNET_RichDebugInfo", "1".into()));
    }
    if !settings.call_patterns.is_empty() {
        // The JIT would turn a recursive tail call into a loop that has no hooks, and any other
        // into a jump that hides its caller.
        variables.push(("DOTNET_TailCallOpt", "0".into()));
    }
    variables
}

/// For a program that something else starts. Its agent stays loaded, and waits for a collector.
/// This writes the agent to a folder that outlasts a reboot, and returns its path too.
pub fn resident(agent: &[u8], beside: bool) -> Result<(PathBuf, Variables), Problem> {
    let library = unpack::library_in(&lasting_folder()?, "agent", agent)?;
    let mut variables = loading(&library, &waiting_socket()?, beside);
    variables.push((RESIDENT_VARIABLE, "1".into()));
    Ok((library, variables))
}

/// Where `record --wait` listens.
pub(crate) fn waiting_socket() -> Result<PathBuf, Problem> {
    Ok(os::socket_path(&lasting_folder()?, "wait"))
}

fn lasting_folder() -> Result<PathBuf, Problem> {
    let folder = os::data_folder().filter(|folder| std::fs::create_dir_all(folder).is_ok());
    folder.map_or_else(|| Ok(unpack::private_folder()?), Ok)
}
