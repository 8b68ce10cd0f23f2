//! Which file a command names.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The kinds of file that start without a shell. `Command` quotes arguments for each of them.
const RUNNABLE: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];

/// Looks as cmd does: in the current folder and then along PATH, with each ending of PATHEXT.
pub fn find_program(program: &OsStr) -> Option<PathBuf> {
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
