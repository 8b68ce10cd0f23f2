//! Opens the file that a command was given.

use anyhow::Context;
use flarewalk_recording::Recording;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

/// Damage is no error: it is printed as a warning, and added to the recording's notes.
pub fn open(path: &Path) -> anyhow::Result<Recording> {
    let context = || format!("cannot open {}", path.display());
    let file = File::open(path).with_context(context)?;
    let mut opened = flarewalk_recording::read(BufReader::new(file)).with_context(context)?;
    if let Some(damage) = opened.damage {
        eprintln!("flarewalk: warning: {damage}");
        opened.recording.notes.push(damage.to_string());
    }
    Ok(opened.recording)
}
