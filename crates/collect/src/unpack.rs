//! Puts an embedded library on disk, where a target can load it and no other user can change it.

use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum UnpackError {
    #[error(
        "{0} is on a file system mounted noexec, so no library loads from it; \
         set TMPDIR to a folder that allows execution"
    )]
    NoExec(PathBuf),
    #[error("{0} is a link or belongs to another user; remove it, or set TMPDIR to another folder")]
    NotOurs(PathBuf),
    #[error("cannot write to {0} ({1}); set TMPDIR to a folder that you can write to")]
    Unwritable(PathBuf, io::Error),
}

/// This user's own folder inside the temp folder.
pub fn private_folder() -> Result<PathBuf, UnpackError> {
    let folder = std::env::temp_dir().join(format!("flarewalk-{}", geteuid()));
    let folder = std::path::absolute(&folder).map_err(|e| UnpackError::Unwritable(folder, e))?;
    match DirBuilder::new().mode(0o700).create(&folder) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            return Err(UnpackError::Unwritable(folder, error));
        }
        _ => {}
    }
    let ours = fs::symlink_metadata(&folder).is_ok_and(|found| {
        found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o022 == 0
    });
    if ours { Ok(folder) } else { Err(UnpackError::NotOurs(folder)) }
}

/// Writes a library into the private folder, and returns its path.
pub fn library(stem: &str, bytes: &[u8]) -> Result<PathBuf, UnpackError> {
    library_in(&private_folder()?, stem, bytes)
}

/// The name holds a hash of the content, so a newer Flarewalk never rewrites a library in use.
pub fn library_in(folder: &Path, stem: &str, bytes: &[u8]) -> Result<PathBuf, UnpackError> {
    if statvfs(folder).is_ok_and(|found| found.flags().contains(FsFlags::ST_NOEXEC)) {
        return Err(UnpackError::NoExec(folder.to_owned()));
    }
    let path = folder.join(format!("libflarewalk-{stem}-{:08x}.so", crc32fast::hash(bytes)));
    if !fs::read(&path).is_ok_and(|found| found == bytes) {
        replace(folder, &path, bytes).map_err(|e| UnpackError::Unwritable(folder.to_owned(), e))?;
    }
    Ok(path)
}

fn replace(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(Permissions::from_mode(0o555))?;
    file.persist(path)?;
    Ok(())
}
