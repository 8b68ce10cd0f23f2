//! Where libraries go on Linux, whose temp folder all users share.

use super::UnpackError;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const OTHERS_WRITE: u32 = 0o022;

pub fn private_folder() -> Result<PathBuf, UnpackError> {
    let folder = std::env::temp_dir().join(format!("flarewalk-{}", geteuid()));
    let folder = std::path::absolute(&folder).map_err(|e| UnpackError::Unwritable(folder, e))?;
    match DirBuilder::new().mode(0o700).create(&folder) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            return Err(UnpackError::Unwritable(folder, error));
        }
        _ => {}
    }
    let ours = fs::symlink_metadata(&folder).is_ok_and(|found| found.is_dir() && is_ours(&found));
    if ours { Ok(folder) } else { Err(UnpackError::NotOurs(folder)) }
}

/// Whether only this user can change it. A link never is, as its mode lets everyone write.
pub fn is_ours(found: &fs::Metadata) -> bool {
    found.uid() == geteuid().as_raw() && found.mode() & OTHERS_WRITE == 0
}

pub fn prepare(folder: &Path) -> Result<(), UnpackError> {
    if statvfs(folder).is_ok_and(|found| found.flags().contains(FsFlags::ST_NOEXEC)) {
        return Err(UnpackError::NoExec(folder.to_owned()));
    }
    // A loose umask leaves a folder in which others could swap the library.
    if let Ok(found) = fs::metadata(folder)
        && found.uid() == geteuid().as_raw()
        && found.mode() & OTHERS_WRITE != 0
    {
        let closed = Permissions::from_mode(found.mode() & !OTHERS_WRITE);
        fs::set_permissions(folder, closed)
            .map_err(|error| UnpackError::Unwritable(folder.to_owned(), error))?;
    }
    Ok(())
}

/// Any user may load it, since the target may be another user's.
pub fn seal(file: &File) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(0o555))
}
