//! Folders that are held open, so that no link or rename can redirect what is done in them.

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, readlinkat};
use nix::sys::stat::Mode;
use nix::unistd::geteuid;
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

pub(crate) const OTHERS_WRITE: u32 = 0o022;
const WORLD_WRITE: u32 = 0o002;
const STICKY: u32 = 0o1000;
/// As in the kernel.
const MAX_LINKS: usize = 40;

pub(crate) struct Folder {
    /// The root, and each folder from there down to this one.
    levels: Vec<(File, Metadata)>,
    /// As a process with that root sees it, without links.
    pub path: PathBuf,
}

/// The steps of a path, the first one last.
fn steps(path: &Path) -> impl Iterator<Item = OsString> {
    let steps = path.components().filter(|step| *step != Component::CurDir);
    steps.rev().map(|step| step.as_os_str().to_owned())
}

impl Folder {
    /// Links are followed within `root`, and never out of it. `openat2` does the same, but old
    /// kernels and some sandboxes lack it, and it tells nothing of the folders on the way.
    pub fn open(root: &Path, path: &Path) -> io::Result<Self> {
        let flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
        let root = File::from(nix::fcntl::open(root, flags, Mode::empty())?);
        let found = root.metadata()?;
        let mut folder = Self { levels: vec![(root, found)], path: "/".into() };
        let (mut ahead, mut links) = (steps(path).collect::<Vec<_>>(), 0);
        while let Some(step) = ahead.pop() {
            if step == "/" {
                folder.levels.truncate(1);
                folder.path = "/".into();
            } else if step == ".." {
                folder.levels.truncate(folder.levels.len() - usize::from(folder.path.pop()));
            } else {
                let next = openat(folder.file(), &*step, flags | OFlag::O_NOFOLLOW, Mode::empty())?;
                let next = File::from(next);
                let found = next.metadata()?;
                if found.is_dir() {
                    folder.levels.push((next, found));
                    folder.path.push(step);
                } else if !found.is_symlink() {
                    return Err(Errno::ENOTDIR.into());
                } else if links == MAX_LINKS {
                    return Err(Errno::ELOOP.into());
                } else {
                    links += 1;
                    ahead.extend(steps(readlinkat(&next, "")?.as_ref()));
                }
            }
        }
        Ok(folder)
    }

    fn file(&self) -> &File {
        &self.levels[self.levels.len() - 1].0
    }

    /// A path that leads this process to the folder, wherever it is by then.
    pub fn handle(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file().as_raw_fd()).into()
    }

    /// Whether nobody but this user, `user` and the root's owner can rename what we put here, or
    /// a folder above it.
    pub fn is_guarded(&self, user: u32) -> bool {
        let trusted = [self.levels[0].1.uid(), 0, geteuid().as_raw(), user];
        self.levels.iter().all(|(_, found)| {
            // Many systems give each user a group of their own, with the same number.
            let own_group = found.gid() == found.uid() && found.uid() != 0;
            let writers = found.mode() & if own_group { WORLD_WRITE } else { OTHERS_WRITE };
            let closed = writers == 0 || found.mode() & STICKY != 0;
            closed && trusted.contains(&found.uid())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    #[test]
    fn links_lead_nowhere_outside_the_root() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("var/tmp")).unwrap();
        for (name, target) in [("a", "/var/tmp"), ("b", "../../../a"), ("c", "/proc"), ("d", "d")] {
            symlink(target, root.path().join(name)).unwrap();
        }
        let open = |path: &str| Folder::open(root.path(), path.as_ref());
        for path in ["/a", "/b", "/../var/./tmp", "/b/../tmp"] {
            let folder = open(path).unwrap();
            assert_eq!(folder.path, Path::new("/var/tmp"));
            assert_eq!(fs::read_link(folder.handle()).unwrap(), root.path().join("var/tmp"));
        }
        assert_eq!(open("/c").err().unwrap().kind(), io::ErrorKind::NotFound);
        assert_eq!(open("/d").err().unwrap().raw_os_error(), Some(Errno::ELOOP as i32));
    }

    #[test]
    fn an_open_folder_anywhere_above_exposes_it_unless_it_is_sticky() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("a/b")).unwrap();
        let set =
            |name, mode| fs::set_permissions(root.path().join(name), Permissions::from_mode(mode));
        set("", 0o755).and(set("a/b", 0o700)).unwrap();
        for (mode, guarded) in [(0o755, true), (0o1777, true), (0o777, false), (0o2777, false)] {
            set("a", mode).unwrap();
            assert_eq!(Folder::open(root.path(), "/a/b".as_ref()).unwrap().is_guarded(0), guarded);
        }
    }
}
