//! The ways to a process's files and memory.

use crate::os;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// Fills a buffer from an address of a process, or from an offset of a file, and tells if it could.
pub type Memory = Rc<dyn Fn(u64, &mut [u8]) -> bool>;

pub fn file_reader(file: File) -> Memory {
    Rc::new(move |offset, bytes| os::read_at(&file, offset, bytes))
}

pub(crate) struct Access {
    pub pid: u32,
    pub memory: Option<Memory>,
    /// The path of the program, once it is known.
    pub program: PathBuf,
}

impl Access {
    pub fn new(pid: u32, memory: Option<Memory>) -> Self {
        Self { pid, memory, program: PathBuf::new() }
    }

    pub fn root(&self) -> PathBuf {
        os::root_of(self.pid)
    }

    /// The paths in a folder, as [`Self::open`] takes them.
    pub fn list(&self, folder: &Path) -> impl Iterator<Item = PathBuf> {
        let read = || under(&self.root(), folder).read_dir().or_else(|_| folder.read_dir()).ok();
        let entries = folder.is_absolute().then(read).flatten().into_iter().flatten().flatten();
        entries.map(move |entry| folder.join(entry.file_name()))
    }

    /// Opens a path as the process sees it or, once the process has gone, as this one does.
    /// The caller checks that the file is the right one.
    pub fn open(&self, path: impl AsRef<Path>) -> Option<File> {
        let path = Some(path.as_ref()).filter(|path| path.is_absolute())?;
        os::open_regular(&under(&self.root(), path)).or_else(|| os::open_regular(path))
    }
}

pub(crate) fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

/// The path to record for a module. One that has no file may still have a name in its place.
pub(crate) fn recorded_path(path: &str) -> String {
    if Path::new(path).is_absolute() { path.to_owned() } else { String::new() }
}
