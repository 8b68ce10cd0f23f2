//! The folder that `record --rotate` fills, and keeps under its cap.

use crate::names::compact_time;
use crate::private;
use crate::reserved::{check_folder, is_recording};
use anyhow::Context;
use flarewalk_recording::{Batch, Writer};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A file's name up to the process id, with `#` for any digit.
const NAME_START: &str = "rotated-########T######.###Z-";
/// Ends the name of a file while its period lasts.
const PARTIAL: &str = "partial";

pub struct Folder {
    pub path: PathBuf,
    max_bytes: u64,
}

impl Folder {
    pub fn open(path: PathBuf, max_bytes: u64) -> anyhow::Result<Self> {
        fs::create_dir_all(&path).with_context(|| {
            format!("`--rotate` needs a folder for `-o`, and cannot make {}", path.display())
        })?;
        private::refuse_planted(&path).map_err(|error| {
            anyhow::anyhow!(
                "cannot write to {}: {error}; choose another place with `-o`",
                path.display()
            )
        })?;
        check_folder(&path)?;
        adopt_orphans(&path);
        Ok(Self { path, max_bytes })
    }

    /// Starts the file of the period that begins with this batch.
    pub(crate) fn begin(&self, first: &Batch) -> io::Result<PeriodFile> {
        let run_us = first.run.as_ref().map_or(0, |run| run.started_unix_us);
        let start =
            Duration::from_micros(run_us + first.segment.map_or(0, |segment| segment.start_us));
        let pid = first.processes.first().map_or(0, |process| process.pid);
        let path = self
            .path
            .join(format!("rotated-{}-{pid}.flare", compact_time(SystemTime::UNIX_EPOCH + start)));
        fs::create_dir_all(&self.path)?;
        let partial = path.with_added_extension(PARTIAL);
        let file = private::create(&partial)?;
        private::lock(&file)?;
        let writer = Writer::new(file).inspect_err(|_| _ = fs::remove_file(&partial))?;
        Ok(PeriodFile { writer, partial })
    }

    /// Gives a file its name, and returns whether the folder is within its cap. The newest file always stays.
    pub(crate) fn finish(&self, file: PeriodFile) -> io::Result<bool> {
        let fits = self.make_room(fs::metadata(&file.partial)?.len())?;
        give_name(&file.partial).map(|()| fits)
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

/// It grows with each batch, so a recorder that is killed loses no more than a plain one.
pub(crate) struct PeriodFile {
    pub writer: Writer<File>,
    partial: PathBuf,
}

fn give_name(partial: &Path) -> io::Result<()> {
    let name = partial.with_extension("");
    match name.symlink_metadata() {
        Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
        Err(_) => fs::rename(partial, name),
    }
}

fn is_partial(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == PARTIAL)
        && path.file_stem().and_then(|stem| stem.to_str()).is_some_and(is_our_name)
}

/// Names the last files of recorders that were killed, so that they count against the cap.
fn adopt_orphans(folder: &Path) {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    for path in paths.filter(|path| is_partial(path) && path.is_file() && is_recording(path)) {
        let _ =
            File::open(&path).and_then(|file| private::lock(&file)).and_then(|()| give_name(&path));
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
