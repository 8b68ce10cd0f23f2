//! Keeps the page's settings in a file. A browser would keep them by port, which changes every run.

use crate::os;
use serde_json::{Map, Value};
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

/// Only the changes are taken, since another viewer may have made its own.
pub fn store(changes: Map<String, Value>) -> Result<(), String> {
    let folder = folder()?;
    let path = folder.join(FILE);
    let stored = load().and_then(|json| serde_json::from_str(&json).ok());
    let mut settings: Map<String, Value> = stored.unwrap_or_default();
    settings.extend(changes);
    (fs::create_dir_all(&folder).and_then(|()| fs::write(&path, Value::from(settings).to_string())))
        .map_err(|error| format!("cannot write {}: {error}", path.display()))
}
