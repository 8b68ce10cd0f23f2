//! The folder that `record --rotate` fills, and keeps under its cap.

use super::{compact_time, encode, write_beside};
use crate::output::is_recording;
use anyhow::Context;
use flarewalk_recording::Batch;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};
use std::{fs, io};

/// A file's name up to the process id, with `#` for any digit.
const NAME_START: &str = "rotated-########T######.###Z-";

pub struct Folder {
    pub path: PathBuf,
    max_bytes: u64,
}

impl Folder {
    pub fn open(path: PathBuf, max_bytes: u64) -> anyhow::Result<Self> {
        fs::create_dir_all(&path).with_context(|| {
            format!("`--rotate` needs a folder for `-o`, and cannot make {}", path.display())
        })?;
        crate::output::refuse_planted(&path).map_err(|error| {
            anyhow::anyhow!(
                "cannot write to {}: {error}; choose another place with `-o`",
                path.display()
            )
        })?;
        super::check_folder(&path)?;
        Ok(Self { path, max_bytes })
    }

    /// Adds a file, and returns whether the folder is within its cap. The newest file always stays.
    pub fn add(&self, period: &Batch) -> io::Result<bool> {
        let bytes = encode(period)?;
        let started_us = period.run.as_ref().map_or(0, |run| run.started_unix_us);
        let time = compact_time(SystemTime::UNIX_EPOCH + Duration::from_micros(started_us));
        let pid = period.processes.first().map_or(0, |process| process.pid);
        let path = self.path.join(format!("rotated-{time}-{pid}.flare"));
        fs::create_dir_all(&self.path)?;
        let fits = self.make_room(bytes.len() as u64)?;
        write_beside(&path, &bytes)?.persist_noclobber(path)?;
        Ok(fits)
    }

    fn make_room(&self, needed: u64) -> io::Result<bool> {
        let entries = fs::read_dir(&self.path)?.flatten();
        let mut files: Vec<_> = entries
            .filter(|entry| entry.file_name().to_str().is_some_and(is_our_name))
            .filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)))
            .filter(|(_, metadata)| metadata.is_file())
            .map(|(path, metadata)| (path, metadata.len()))
            .collect();
        // Names sort by time.
        files.sort_unstable();
        let mut total = files.iter().map(|file| file.1).fold(needed, u64::saturating_add);
        for (path, size) in files {
            if total > self.max_bytes && (!is_recording(&path) || fs::remove_file(path).is_ok()) {
                total = total.saturating_sub(size);
            }
        }
        Ok(total <= self.max_bytes)
    }
}

fn is_our_name(name: &str) -> bool {
    let parts = name.strip_suffix(".flare").and_then(|s| s.split_at_checked(NAME_START.len()));
    let fits = |(byte, wanted): (u8, u8)| match wanted {
        b'#' => byte.is_ascii_digit(),
        _ => byte == wanted,
    };
    parts.is_some_and(|(start, pid)| {
        start.bytes().zip(NAME_START.bytes()).all(fits) && pid.parse::<u32>().is_ok()
    })
}
