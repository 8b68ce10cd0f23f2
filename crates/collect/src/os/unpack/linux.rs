//! Where libraries go on Linux, whose temp folder all users share.

use super::UnpackError;
use crate::os::folder::{Folder, OTHERS_WRITE};
use nix::fcntl::OFlag;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

/// Where to go if others can rename what is in the temp folder, as in a Kubernetes `emptyDir`.
/// The last two are for root in a container whose other folders are read-only.
const SPARE_PLACES: [&str; 5] = ["/tmp", "/var/tmp", "/dev/shm", "/run", "/dev"];

/// The folders that have a handle, by device and inode.
static HELD: Mutex<BTreeMap<(u64, u64), File>> = Mutex::new(BTreeMap::new());

/// A folder of this user's, for a process to load libraries from.
pub struct Place {
    /// How that process reaches it.
    pub path: PathBuf,
    /// How this one does, for as long as it runs.
    pub handle: PathBuf,
}

/// Whose view of the files counts.
pub struct View<'a> {
    pub root: &'a Path,
    pub temp: &'a Path,
    pub user: u32,
}

impl View<'_> {
    /// Makes a folder that no other user can replace: in the temp folder, if that allows it.
    pub fn place(&self, name: &str, mode: u32) -> Result<Place, UnpackError> {
        let temp = Folder::open(self.root, self.temp)
            .map_err(|error| UnpackError::Unwritable(self.temp.join(name), error))?;
        if temp.is_guarded(self.user) {
            return make(&temp, name, mode);
        }
        let spare =
            SPARE_PLACES.iter().filter_map(|path| Folder::open(self.root, path.as_ref()).ok());
        let mut spare =
            spare.filter(|spare| spare.is_guarded(self.user) && !is_noexec(&spare.handle()));
        match spare.find_map(|spare| make(&spare, name, mode).ok()) {
            Some(place) => Ok(place),
            // No rename redirects a descriptor. Once this process is gone another user's may get
            // its id, but only root can look into that one.
            None if self.user != 0 && self.user == geteuid().as_raw() => {
                make(&temp, name, mode).map(|place| Place { path: place.handle.clone(), ..place })
            }
            None => Err(UnpackError::Exposed(temp.path)),
        }
    }
}

fn make(parent: &Folder, name: &str, mode: u32) -> Result<Place, UnpackError> {
    let (path, inside) = (parent.path.join(name), parent.handle().join(name));
    let unwritable = |error| UnpackError::Unwritable(path.clone(), error);
    match DirBuilder::new().mode(0o700).create(&inside) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            return Err(unwritable(error));
        }
        _ => {}
    }
    let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW;
    let folder = File::options().read(true).custom_flags(flags.bits()).open(&inside).ok();
    let folder = folder.filter(|folder| folder.metadata().is_ok_and(|found| is_ours(&found)));
    let folder = folder.ok_or_else(|| UnpackError::NotOurs(path.clone()))?;
    folder.set_permissions(Permissions::from_mode(mode)).map_err(unwritable)?;
    let me = fs::read_link("/proc/self").map_err(unwritable)?;
    let found = folder.metadata().map_err(unwritable)?;
    let mut held = HELD.lock().unwrap_or_else(PoisonError::into_inner);
    let folder = held.entry((found.dev(), found.ino())).or_insert(folder);
    let handle = format!("/proc/{}/fd/{}", me.display(), folder.as_raw_fd()).into();
    Ok(Place { path, handle })
}

pub fn private_folder() -> Result<PathBuf, UnpackError> {
    let temp = std::env::temp_dir();
    let temp = std::path::absolute(&temp).map_err(|error| UnpackError::Unwritable(temp, error))?;
    let view = View { root: "/".as_ref(), temp: &temp, user: geteuid().as_raw() };
    Ok(view.place(&format!("flarewalk-{}", view.user), 0o700)?.path)
}

pub fn create(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(folder)
}

/// Whether a path will lead to the same folder after this process has ended.
pub fn is_lasting(folder: &Path) -> bool {
    let above = folder.parent().and_then(|parent| Folder::open("/".as_ref(), parent).ok());
    !folder.starts_with("/proc") && above.is_some_and(|above| above.is_guarded(0))
}

fn is_noexec(folder: &Path) -> bool {
    statvfs(folder).is_ok_and(|found| found.flags().contains(FsFlags::ST_NOEXEC))
}

/// Whether only this user can change it. A link never is, as its mode lets everyone write.
pub fn is_ours(found: &fs::Metadata) -> bool {
    found.uid() == geteuid().as_raw() && found.mode() & OTHERS_WRITE == 0
}

pub fn prepare(folder: &Path) -> Result<(), UnpackError> {
    if is_noexec(folder) {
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
