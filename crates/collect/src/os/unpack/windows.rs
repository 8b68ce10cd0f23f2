//! Where libraries go on Windows, where a file takes its access rights from its folder.

use super::UnpackError;
use flarewalk_windows::wide;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::*;
use windows_sys::Win32::Security::{DACL_SECURITY_INFORMATION, SetFileSecurityW};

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

/// The target may be a service under another account. Windows lets it through a private folder to
/// a file that it may read.
#[allow(unsafe_code)]
pub fn let_everyone_load(library: &Path) {
    let rules = wide("D:P(A;;FA;;;OW)(A;;FA;;;BA)(A;;FA;;;SY)(A;;FRFX;;;AU)");
    let mut descriptor = null_mut();
    // SAFETY: both strings end with a zero, and the descriptor is freed after its use.
    unsafe {
        let parse = ConvertStringSecurityDescriptorToSecurityDescriptorW;
        if parse(rules.as_ptr(), SDDL_REVISION_1, &mut descriptor, null_mut()) != 0 {
            SetFileSecurityW(wide(library).as_ptr(), DACL_SECURITY_INFORMATION, descriptor);
            LocalFree(descriptor);
        }
    }
}
