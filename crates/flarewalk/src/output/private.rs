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

/// Readies a file that was there before for a new recording.
pub fn empty(file: &File) -> io::Result<()> {
    // Some disks have no modes, and only its owner can change a file's.
    #[cfg(unix)]
    let _ = file.set_permissions(Permissions::from_mode(OWNER_ONLY));
    file.set_len(0)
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
