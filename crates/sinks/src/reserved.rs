//! The claim on the file that `-o` names. It keeps other recorders out, and what was there safe.

use crate::{Delivered, private, program_name};
use anyhow::Context;
use flarewalk_collect::Target;
use flarewalk_recording::MAGIC;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// The file is opened first, so that a bad path fails before the command runs. But an earlier
/// recording is moved only when there is something to write, so that a failure costs nothing.
pub struct Reserved {
    /// As the user typed it.
    pub path: PathBuf,
    /// Where a regular file really is, so that a link to it stays a link.
    pub real_path: Option<PathBuf>,
    file: File,
    content: Content,
}

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Created,
    Empty,
    Earlier,
    Written,
}

impl Reserved {
    pub fn open(named: Option<PathBuf>, target: &Target) -> anyhow::Result<Self> {
        let (path, created) = match named {
            Some(path) => (path.clone(), private::create(&path)),
            None => create_numbered(&program_name(target)),
        };
        Self::claim(path.clone(), created)
            .map_err(|error| anyhow::anyhow!("{error}; name another file with `-o`"))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    fn claim(path: PathBuf, created: io::Result<File>) -> io::Result<Self> {
        let (mut file, mut content) = match created {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                private::refuse_planted(&path)?;
                (File::options().write(true).open(&path)?, Content::Empty)
            }
            created => (created?, Content::Created),
        };
        // An empty write finds out a device that takes nothing.
        let _ = file.write(&[])?;
        let real_path = path.canonicalize().ok().filter(|path| path.is_file());
        if let Some(real_path) = &real_path {
            private::lock(&file)?;
            if file.metadata()?.len() > 0 {
                check_replaceable(real_path)?;
                content = Content::Earlier;
            }
        }
        Ok(Self { path, real_path, file, content })
    }

    pub fn is_used(&self) -> bool {
        self.content == Content::Written
    }

    /// An empty file to write the recording to.
    pub fn begin(&mut self) -> io::Result<File> {
        match &self.real_path {
            Some(real_path) if self.content == Content::Earlier => {
                self.replace(hidden_file(real_path.parent().unwrap_or(real_path))?)?
            }
            Some(_) => private::restrict(&self.file),
            None => {}
        }
        self.content = Content::Written;
        self.file.try_clone()
    }

    /// Puts a file of the same folder in this one's place.
    pub fn replace(&mut self, fresh: NamedTempFile) -> io::Result<()> {
        let real_path = self.real_path.as_deref().unwrap_or(&self.path);
        private::lock(fresh.as_file())?;
        if self.content == Content::Earlier {
            let _ = fs::remove_file(backup_of(real_path));
            keep_as(real_path, &backup_of(real_path))?;
        }
        if cfg!(windows) {
            // There a file cannot be replaced while it is open.
            self.file = fresh.as_file().try_clone()?;
        }
        self.file = fresh.persist(real_path)?;
        self.content = Content::Written;
        Ok(())
    }

    pub fn close(self) -> Delivered {
        Delivered { file: self.is_used().then(|| self.path.clone()), failed: false }
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        if self.content == Content::Created {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Gives a file that is about to be replaced another name. It may be gone already.
pub fn keep_as(path: &Path, name: &Path) -> io::Result<()> {
    // With a link there is no moment at which the file is missing, but not every disk has them.
    // And Windows can move a file that is open, but not replace it.
    let is_linked = cfg!(unix) && fs::hard_link(path, name).is_ok();
    match if is_linked { Ok(()) } else { fs::rename(path, name) } {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        kept => kept,
    }
}

/// A file that can be renamed to another in `folder`, so that no reader sees half of it.
pub fn hidden_file(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(".flarewalk-").tempfile_in(folder)
}

/// Fails now, rather than when the first file is due.
pub fn check_folder(folder: &Path) -> anyhow::Result<()> {
    hidden_file(folder).map(drop).map_err(|error| {
        let (folder, cause) = (folder.display(), error.kind());
        anyhow::anyhow!("cannot make files in {folder} ({cause}); choose another place with `-o`")
    })
}

/// Also one that a recorder has claimed, and not yet begun.
pub fn is_recording(path: &Path) -> bool {
    let is_claimed = || File::open(path).is_ok_and(|file| private::lock(&file).is_err());
    path.is_file() && (starts_as_recording(path).unwrap_or(false) || is_claimed())
}

fn starts_as_recording(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(MAGIC.len() as u64).read_to_end(&mut start)?;
    Ok(start == MAGIC)
}

fn backup_of(path: &Path) -> PathBuf {
    path.with_added_extension("old")
}

fn check_replaceable(path: &Path) -> io::Result<()> {
    if !starts_as_recording(path)? {
        return Err(io::Error::other("it holds something that is not a recording"));
    }
    let backup = backup_of(path);
    let cannot_keep = |cause: &dyn std::fmt::Display| {
        io::Error::other(format!(
            "it holds a recording, which cannot be kept as {}: {cause}",
            backup.display()
        ))
    };
    if backup.symlink_metadata().is_ok() {
        if !is_recording(&backup) {
            return Err(cannot_keep(&"that file is not a recording"));
        }
        File::open(&backup).and_then(|file| private::lock(&file)).map_err(|e| cannot_keep(&e))?;
    }
    hidden_file(path.parent().unwrap_or(path)).map(drop).map_err(|error| cannot_keep(&error.kind()))
}

/// `app.flare`, or else `app-2.flare` and so on.
fn create_numbered(name: &str) -> (PathBuf, io::Result<File>) {
    let mut path = PathBuf::from(format!("{name}.flare"));
    let mut number = 1;
    loop {
        match private::create(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            file => return (path, file),
        }
        path = format!("{name}-{number}.flare").into();
    }
}
