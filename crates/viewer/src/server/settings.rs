//! Keeps the page's settings in a file. A browser would keep them by port, which changes every run.

use crate::os;
use std::fs;
use std::path::PathBuf;

fn folder() -> Result<PathBuf, &'static str> {
    Ok(os::settings_folder()?.join("flarewalk"))
}

const FILE: &str = "viewer.json";

pub fn load() -> Option<String> {
    let json = fs::read_to_string(folder().ok()?.join(FILE)).ok()?;
    Some(json.trim_start_matches('\u{feff}').to_owned())
}

pub fn store(json: &str) -> Result<(), String> {
    let folder = folder()?;
    let path = folder.join(FILE);
    (fs::create_dir_all(&folder).and_then(|()| fs::write(&path, json)))
        .map_err(|error| format!("cannot write {}: {error}", path.display()))
}
