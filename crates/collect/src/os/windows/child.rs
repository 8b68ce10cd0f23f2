//! The start and the end of a launched command.

use super::Signals;
use crate::Problem;
use flarewalk_windows::find_program;
use std::ffi::OsStr;
use std::io;
use std::os::windows::io::AsHandle;
use std::process::{Child, Command};

/// The outer error is the collector's own, and the inner one the command's.
pub(crate) fn spawn(
    program: &OsStr,
    prepare: impl FnOnce(&mut Command),
) -> Result<io::Result<(Child, Signals)>, Problem> {
    let signals = Signals::listen()?;
    let mut command = Command::new(find_program(program).unwrap_or_else(|| program.into()));
    prepare(&mut command);
    Ok(command.spawn().map(|child| {
        child.as_handle().try_clone_to_owned().into_iter().for_each(Signals::wake_at_end_of);
        (child, signals)
    }))
}

/// All 32 bits of its exit code. `None` while it runs.
pub(crate) fn exit_code(child: &mut Child) -> Option<i32> {
    child.try_wait().ok()??.code()
}

/// Whether it is the code of a runtime that gave up, as after an unhandled exception.
pub(crate) fn is_crash(exit_code: i32) -> bool {
    const MANAGED_EXCEPTION: u32 = 0xE043_4352;
    const FAIL_FAST: u32 = 0x8013_1623;
    const ACCESS_VIOLATION: u32 = 0xC000_0005;
    const DIVISION_BY_ZERO: u32 = 0xC000_0094;
    [MANAGED_EXCEPTION, FAIL_FAST, ACCESS_VIOLATION, DIVISION_BY_ZERO]
        .contains(&exit_code.cast_unsigned())
}
