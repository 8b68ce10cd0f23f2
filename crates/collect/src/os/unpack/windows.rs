//! Where libraries go on Windows, where a file takes its access rights from its folder.

use super::UnpackError;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// Not the temp folder, which services share with every user.
pub fn private_folder() -> Result<PathBuf, UnpackError> {
    let data = std::env::var_os("LOCALAPPDATA").map(PathBuf::from).filter(|at| at.is_absolute());
    let data = data.or_else(|| Some(std::env::home_dir()?.join("AppData").join("Local")));
    let unknown =
        || UnpackError::Unwritable("%LOCALAPPDATA%".into(), io::ErrorKind::NotFound.into());
    let folder = data.ok_or_else(unknown)?.join("Flarewalk");
    match fs::create_dir_all(&folder) {
        Ok(()) => Ok(folder),
        Err(error) => Err(UnpackError::Unwritable(folder, error)),
    }
}

pub fn is_ours(found: &fs::Metadata) -> bool {
    !found.is_symlink()
}

pub fn prepare(_: &Path) -> Result<(), UnpackError> {
    Ok(())
}

pub fn seal(_: &File) -> io::Result<()> {
    Ok(())
}

pub fn is_lasting(_folder: &Path) -> bool {
    true
}

pub use std::fs::create_dir_all as create;
