//! Names and messages can be private, so only the user may read a recording. On Windows a file
//! takes its access rights from its folder.

use std::fs::File;
use std::io;
use std::path::Path;
#[cfg(unix)]
use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt},
};

#[cfg(unix)]
const OWNER_ONLY: u32 = 0o600;

pub fn create(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(OWNER_ONLY);
    options.write(true).create_new(true).open(path)
}

/// Closes a file that was there before to other users.
pub fn restrict(_file: &File) {
    // Some disks have no modes, and only its owner can change a file's.
    #[cfg(unix)]
    let _ = _file.set_permissions(Permissions::from_mode(OWNER_ONLY));
}

/// Keeps other recorders from a file for as long as it is open. Readers are not held up.
pub fn lock(file: &File) -> io::Result<()> {
    // A disk that has no locks is still good to record to.
    match is_locked_by_another(file) {
        true => Err(io::Error::other("another recorder is writing it")),
        false => Ok(()),
    }
}

#[cfg(unix)]
fn is_locked_by_another(file: &File) -> bool {
    matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock))
}

/// A lock on Windows bars reading too, so it covers one byte that no file reaches.
#[cfg(windows)]
#[allow(unsafe_code)]
fn is_locked_by_another(file: &File) -> bool {
    use std::os::windows::io::AsRawHandle;
    use windows_sys::Win32::{Foundation::ERROR_LOCK_VIOLATION, Storage::FileSystem::LockFile};
    // SAFETY: the handle is open, and the call takes no pointer.
    let locked = unsafe { LockFile(file.as_raw_handle(), 0, 1 << 30, 1, 0) } != 0;
    !locked && io::Error::last_os_error().raw_os_error() == Some(ERROR_LOCK_VIOLATION as i32)
}

/// Refuses a link, file or folder that another user has put in a folder that anyone can write to,
/// such as /tmp. The kernel has the same rule, but it is optional.
#[cfg(unix)]
pub fn refuse_planted(path: &Path) -> io::Result<()> {
    // Without a trailing slash, which would follow a link.
    let path: std::path::PathBuf = std::path::absolute(path)?.components().collect();
    let (entry, folder) =
        (fs::symlink_metadata(&path)?, fs::metadata(path.parent().unwrap_or(&path))?);
    let is_shared = folder.mode() & 0o1002 == 0o1002;
    if is_shared && ![nix::unistd::geteuid().as_raw(), folder.uid()].contains(&entry.uid()) {
        return Err(io::Error::other("another user has put it in this shared folder"));
    }
    Ok(())
}

#[cfg(windows)]
pub fn refuse_planted(_: &Path) -> io::Result<()> {
    Ok(())
}
