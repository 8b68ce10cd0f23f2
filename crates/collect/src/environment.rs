//! The environment variables that make a starting runtime load the agent.

use crate::Problem;
use crate::os::{self, unpack};
use crate::profilers::here;
use flarewalk_protocol::{RESIDENT_VARIABLE, Settings};
use std::path::{Path, PathBuf};

pub use crate::profilers::Variables;

pub(crate) fn launched(library: &Path, socket: &Path, settings: &Settings) -> Variables {
    let traced = !settings.call_patterns.is_empty();
    let mut variables = here().loading(library, socket, traced || !here().names_other());
    if settings.inlines {
        // The JIT then keeps what it inlined where, and compiles the same code.
        variables.push(("DOTNET_RichDebugInfo".into(), "1".into()));
    }
    if traced {
        // The JIT would turn a recursive tail call into a loop that has no hooks, and any other
        // into a jump that hides its caller.
        // Runtimes before .NET 6 know only the second name.
        variables.extend(
            ["DOTNET_TailCallOpt", "COMPlus_TailCallOpt"].map(|it| (it.into(), "0".into())),
        );
    }
    variables
}

/// For a program that something else starts. Its agent stays loaded, and waits for a collector.
/// This writes the agent to a folder that outlasts a reboot, and returns its path too.
pub fn resident(agent: &[u8], beside: bool) -> Result<(PathBuf, Variables), Problem> {
    let library = unpack::public_library("agent", agent)?;
    let main_slot = !beside && !here().names_other();
    let mut variables = here().loading(&library, &waiting_socket()?, main_slot);
    variables.push((RESIDENT_VARIABLE.into(), "1".into()));
    Ok((library, variables))
}

/// Where `record --wait` listens.
pub(crate) fn waiting_socket() -> Result<PathBuf, Problem> {
    // A pipe's name must tell users apart, and on Windows all administrators share the lasting folder.
    let folder = if cfg!(windows) { unpack::private_folder() } else { unpack::lasting_folder() };
    Ok(os::socket_path(&folder?, "wait"))
}
