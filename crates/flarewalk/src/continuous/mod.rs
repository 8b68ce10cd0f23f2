//! Recordings with no planned end, of which only the recent part is held in memory.

mod args;
pub mod dashboard;
mod flight;
mod folder;
mod periods;
mod push;
pub mod screen;

pub use args::Args;

use crate::output::hidden_file;
use flarewalk_recording::{Batch, Writer};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};
use tempfile::NamedTempFile;

const FLUSH_INTERVAL: Duration = Duration::from_millis(900);

fn encode(whole: &Batch) -> io::Result<Vec<u8>> {
    let mut writer = Writer::new(Vec::new())?;
    writer.write(whole)?;
    Ok(writer.into_inner())
}

/// A hidden file that can be renamed to `path`, so that no reader sees half of it.
fn write_beside(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = hidden_file(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    Ok(file)
}

/// Fails now, rather than when the first file is due.
fn check_folder(folder: &Path) -> anyhow::Result<()> {
    hidden_file(folder).map(drop).map_err(|error| {
        let (folder, cause) = (folder.display(), error.kind());
        anyhow::anyhow!("cannot make files in {folder} ({cause}); choose another place with `-o`")
    })
}

/// Such as `20260131T235959.250Z`.
fn compact_time(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string().replace(['-', ':'], "")
}
