//! The start and the end of a launched command.

use super::Signals;
use crate::Problem;
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};

/// The outer error is the collector's own, and the inner one the command's.
pub(crate) fn spawn(
    program: &OsStr,
    prepare: impl FnOnce(&mut Command),
) -> Result<io::Result<(Child, Signals)>, Problem> {
    let mut command = Command::new(program);
    prepare(&mut command);
    Ok(match command.spawn() {
        // Only now, so that the command does not inherit the signal mask.
        Ok(child) => {
            let signals = Signals::listen()?;
            signals.share_with(nix::unistd::Pid::from_raw(child.id().cast_signed()));
            Ok((child, signals))
        }
        Err(error) => Err(error),
    })
}

/// Its exit code, or 128 plus the signal that killed it. `None` while it runs.
pub(crate) fn exit_code(child: &mut Child) -> Option<i32> {
    has_exited(child.id()).then_some(())?;
    match child.try_wait() {
        Ok(status) => {
            status.map(|status| status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
        }
        // With SIGCHLD ignored, the kernel keeps no status.
        Err(_) => Some(0),
    }
}

/// Whether it is the code of a runtime that gave up, as after an unhandled exception.
pub(crate) fn is_crash(exit_code: i32) -> bool {
    exit_code == 128 + nix::libc::SIGABRT
}

/// Whether a child has ended. A plain wait would mistake a sample's stop for that, and swallow it.
#[allow(unsafe_code)]
fn has_exited(child: u32) -> bool {
    let mut report = MaybeUninit::<libc::siginfo_t>::zeroed();
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: `report` is valid for writes, and is valid when zero.
    unsafe {
        libc::waitid(libc::P_PID, child, report.as_mut_ptr(), flags) != 0
            || matches!(
                report.assume_init().si_code,
                libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED
            )
    }
}
