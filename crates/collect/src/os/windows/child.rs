//! The start and the end of a launched command.

use super::Signals;
use crate::Problem;
use std::env;
use std::ffi::OsStr;
use std::io;
use std::os::windows::io::AsHandle;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

/// The kinds of file that start without a shell. `Command` quotes arguments for each of them.
const RUNNABLE: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];

/// The outer error is the collector's own, and the inner one the command's.
pub(crate) fn spawn(
    program: &OsStr,
    prepare: impl FnOnce(&mut Command),
) -> Result<io::Result<(Child, Signals)>, Problem> {
    let signals = Signals::listen()?;
    let mut command = Command::new(find(program).unwrap_or_else(|| program.into()));
    prepare(&mut command);
    Ok(command.spawn().map(|child| {
        child.as_handle().try_clone_to_owned().into_iter().for_each(Signals::wake_at_end_of);
        (child, signals)
    }))
}

/// Looks as cmd does: in the current folder and then along PATH, with each ending of PATHEXT.
fn find(program: &OsStr) -> Option<PathBuf> {
    let listed = env::var("PATHEXT").unwrap_or_else(|_| RUNNABLE.join(";")).to_lowercase();
    let name = program.to_string_lossy().to_lowercase();
    let complete = RUNNABLE.iter().any(|ending| name.ends_with(ending));
    let endings: Vec<&str> = match complete {
        true => vec![""],
        false => listed.split(';').map(str::trim).filter(|e| RUNNABLE.contains(e)).collect(),
    };
    let bare = Path::new(program).file_name() == Some(program);
    let here = !bare || env::var_os("NoDefaultCurrentDirectoryInExePath").is_none();
    let path = env::var_os("PATH").filter(|_| bare).unwrap_or_default();
    let on_path = env::split_paths(&path).filter(|folder| !folder.as_os_str().is_empty());
    let found = here.then(PathBuf::new).into_iter().chain(on_path).find_map(|folder| {
        let with = |ending: &&str| {
            let mut file = folder.join(program);
            file.as_mut_os_string().push(ending);
            file
        };
        endings.iter().map(with).find(|file| file.is_file())
    })?;
    std::path::absolute(found).ok()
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
