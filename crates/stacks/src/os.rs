//! What differs between operating systems in reaching a process's files.

pub use system::*;

#[cfg(unix)]
mod system {
    use std::ffi::OsStr;
    use std::fs::{File, Metadata};
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
    use std::path::{Path, PathBuf};
    use std::time::{Duration, SystemTime};

    /// Fills `bytes`, or fails.
    pub fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> bool {
        file.read_exact_at(bytes, offset).is_ok()
    }

    /// Opens a regular file. The path comes from the target, so it may name a pipe or a device,
    /// or come to name one between the first look and the opening.
    pub fn open_regular(path: &Path) -> Option<File> {
        const NONBLOCK: i32 = 0o4000;
        path.is_file().then_some(())?;
        let file = File::options().read(true).custom_flags(NONBLOCK).open(path).ok()?;
        file.metadata().ok()?.is_file().then_some(file)
    }

    /// Whether whoever owns `other` can read `file`, as far as its own mode tells.
    pub fn is_open_to_owner_of(file: &Metadata, other: &Metadata) -> bool {
        file.uid() == other.uid() || file.mode() & 0o004 != 0
    }

    pub fn path_of(bytes: &[u8]) -> PathBuf {
        OsStr::from_bytes(bytes).into()
    }

    pub fn is_local(path: &Path) -> bool {
        path.is_absolute()
    }

    /// The folder under which a process's own view of the file system lies.
    pub fn root_of(pid: u32) -> PathBuf {
        living_task(pid).join("root")
    }

    /// The folder in `/proc` that tells of a process. Its own is blank once the main thread has
    /// ended, though others may run on.
    pub fn living_task(pid: u32) -> PathBuf {
        let main = PathBuf::from(format!("/proc/{pid}"));
        let lives = |task: &PathBuf| task.join("root").read_link().is_ok();
        if lives(&main) {
            return main;
        }
        let tasks = main.join("task").read_dir().into_iter().flatten().flatten();
        tasks.map(|task| task.path()).find(lives).unwrap_or(main)
    }

    pub fn maps(pid: u32) -> Option<String> {
        Some(
            String::from_utf8_lossy(&std::fs::read(living_task(pid).join("maps")).ok()?)
                .into_owned(),
        )
    }

    /// The file in which a process that was `seen` alive names its JIT's code. One that is older than
    /// the process, or another user's, is not its own.
    pub fn open_perf_map(pid: u32, seen: SystemTime) -> Option<File> {
        let task = living_task(pid);
        let read = |path: &Path| {
            std::fs::read(path).ok().map(|it| String::from_utf8_lossy(&it).into_owned())
        };
        let status = read(&task.join("status")).unwrap_or_default();
        let last =
            |key| status.lines().find_map(|it| it.strip_prefix(key))?.split_whitespace().last();
        let name = format!("tmp/perf-{}.map", last("NSpid:").unwrap_or(&pid.to_string()));
        let age = || {
            let stat = read(&task.join("stat"))?;
            let ticks: f64 = stat.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
            let now: f64 = read("/proc/uptime".as_ref())?.split(' ').next()?.parse().ok()?;
            Duration::try_from_secs_f64(now - ticks / 100.0).ok()
        };
        let started = age().map_or(seen, |age| SystemTime::now() - age) - Duration::from_secs(1);
        let root = if status.is_empty() { "/".into() } else { task.join("root") };
        let owner = task.metadata().or_else(|_| Path::new("/proc/self").metadata()).ok()?.uid();
        let file = open_regular(&root.join(name))?;
        let facts = file.metadata().ok()?;
        (facts.uid() == owner && facts.modified().ok()? >= started).then_some(file)
    }

    /// The kernel keeps a program's file within reach, even after it is deleted or replaced.
    pub fn open_program(root: &Path) -> Option<File> {
        File::open(root.with_file_name("exe")).ok()
    }

    /// Every process on a kernel has the same vdso, and this process's is sure to be readable.
    pub fn vdso() -> Option<Vec<u8>> {
        let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
        let line = maps.lines().find(|line| line.ends_with("[vdso]"))?;
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let [start, end] = [start, end].map(|text| u64::from_str_radix(text, 16).ok());
        let mut image = vec![0; (end? - start?) as usize];
        read_at(&File::open("/proc/self/mem").ok()?, start?, &mut image).then_some(image)
    }
}

#[cfg(windows)]
mod system {
    use std::fs::{File, Metadata};
    use std::os::windows::fs::FileExt;
    use std::path::{Component, Path, PathBuf, Prefix};

    /// Fills `bytes`, or fails. A read of a regular file is short only at its end.
    pub fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> bool {
        file.seek_read(bytes, offset).is_ok_and(|len| len == bytes.len())
    }

    pub fn open_regular(path: &Path) -> Option<File> {
        path.is_file().then_some(())?;
        File::open(path).ok()
    }

    /// Here a recording is made with the rights of the target's own user.
    pub fn is_open_to_owner_of(_file: &Metadata, _other: &Metadata) -> bool {
        true
    }

    pub fn path_of(bytes: &[u8]) -> PathBuf {
        String::from_utf8_lossy(bytes).into_owned().into()
    }

    /// Windows loads a composite image as a library, and has no perf maps.
    pub fn maps(_pid: u32) -> Option<String> {
        None
    }

    pub fn open_perf_map(_pid: u32, _seen: std::time::SystemTime) -> Option<File> {
        None
    }

    /// All processes see the same files.
    pub fn root_of(_pid: u32) -> PathBuf {
        PathBuf::new()
    }

    /// To open a network path is to log in to its server, which no binary may choose.
    pub fn is_local(path: &Path) -> bool {
        matches!(path.components().next(), Some(Component::Prefix(prefix)) if matches!(prefix.kind(), Prefix::Disk(_) | Prefix::VerbatimDisk(_)))
    }
}
