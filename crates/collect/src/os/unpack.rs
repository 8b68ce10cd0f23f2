//! Puts an embedded library on disk, where a target can load it and no other user can change it.

#[cfg_attr(unix, path = "unpack/linux.rs")]
#[cfg_attr(windows, path = "unpack/windows.rs")]
mod os;

#[cfg(unix)]
pub(crate) use os::View;

pub use crate::problem::UnpackError;

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// This user's own folder: inside the temp folder, or on Windows inside the local app data.
pub fn private_folder() -> Result<PathBuf, UnpackError> {
    os::private_folder()
}

/// A folder of this user's whose path can be written down, and at best outlasts a reboot.
pub(crate) fn lasting_folder() -> Result<PathBuf, UnpackError> {
    let data = crate::os::data_folder().filter(|folder| os::create(folder).is_ok());
    let folder = data.filter(|data| os::is_lasting(data)).map_or_else(private_folder, Ok)?;
    if os::is_lasting(&folder) {
        Ok(folder)
    } else {
        Err(UnpackError::Exposed(std::env::temp_dir()))
    }
}

/// Writes a library into the private folder, and returns its path.
pub fn library(stem: &str, bytes: &[u8]) -> Result<PathBuf, UnpackError> {
    library_in(&private_folder()?, stem, bytes)
}

/// Writes a library that a program of any account can load, into the lasting folder.
pub(crate) fn public_library(stem: &str, bytes: &[u8]) -> Result<PathBuf, UnpackError> {
    let path = library_in(&lasting_folder()?, stem, bytes)?;
    #[cfg(windows)]
    os::let_everyone_load(&path);
    Ok(path)
}

/// The name holds a hash of the content, so a newer Flarewalk never rewrites a library in use.
pub fn library_in(folder: &Path, stem: &str, bytes: &[u8]) -> Result<PathBuf, UnpackError> {
    os::prepare(folder)?;
    let hash = crc32fast::hash(bytes);
    let path = folder.join(format!("{DLL_PREFIX}flarewalk-{stem}-{hash:08x}{DLL_SUFFIX}"));
    let is_there = || {
        fs::symlink_metadata(&path).is_ok_and(|found| found.is_file() && os::is_ours(&found))
            && fs::read(&path).is_ok_and(|found| found == bytes)
    };
    // Another Flarewalk may get there first, and Windows replaces no library that is loaded.
    if !is_there()
        && let Err(error) = replace(folder, &path, bytes)
        && !is_there()
    {
        return Err(UnpackError::Unwritable(folder.to_owned(), error));
    }
    Ok(path)
}

fn replace(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    os::seal(file.as_file())?;
    // Closed first, as Windows loads no library that is open for writing.
    Ok(file.into_temp_path().persist(path)?)
}
