//! Has a runtime load the managed hook of `--requests`.
//!
//! A starting runtime gets it through its diagnostics socket too. `DOTNET_STARTUP_HOOKS` would pass to
//! children with an older runtime, and those would die of it.

use crate::os::Process;
use crate::runtime;
use flarewalk_clr::{diagnostics, hresult};

static HOOK: &[u8] = include_bytes!("../../../hook/hook.dll");

/// The error says why not.
pub(super) fn apply(pid: u32) -> Result<(), String> {
    let process = Process::inspect(pid).map_err(|problem| problem.to_string())?;
    let mut socket = runtime::diagnostics_socket(&process).map_err(|it| it.to_string())?;
    let path = process.share_library("hook", HOOK).map_err(|problem| problem.to_string())?;
    match diagnostics::apply_startup_hook(&mut socket, &path) {
        Ok(hresult::OK) => Ok(()),
        Ok(code) => Err(format!("its runtime refused the start-up hook ({code:#x})")),
        Err(error) => Err(format!("its runtime did not answer ({error})")),
    }
}
