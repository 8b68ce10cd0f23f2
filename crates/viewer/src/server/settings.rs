//! Keeps the page's settings in a file. A browser would keep them by port, which changes every run.

use std::path::PathBuf;
use std::{env, fs};

fn folder() -> Option<PathBuf> {
    let config =
        env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(config.or_else(|| Some(env::home_dir()?.join(".config")))?.join("flarewalk"))
}

const FILE: &str = "viewer.json";

pub fn load() -> Option<String> {
    let json = fs::read_to_string(folder()?.join(FILE)).ok()?;
    Some(json.trim_start_matches('\u{feff}').to_owned())
}

pub fn store(json: &str) -> Result<(), String> {
    let folder = folder().ok_or("there is no home folder; set HOME or XDG_CONFIG_HOME")?;
    let path = folder.join(FILE);
    (fs::create_dir_all(&folder).and_then(|()| fs::write(&path, json)))
        .map_err(|error| format!("cannot write {}: {error}", path.display()))
}
