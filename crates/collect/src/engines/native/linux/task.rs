//! What `/proc` tells of one thread, without disturbing it.

use super::deep::Piece;
use super::meter::USER_TICK_NS;
use crate::os::seccomp::Filter;
use crate::os::trace;
use flarewalk_protocol::Clocks;
use flarewalk_ring::Capture;
use flarewalk_ring::linux::{
    StackFinder, is_blocked, main_stack_below, stack_bytes, voluntary_switches,
};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

/// Some kernels, and gVisor, have no `schedstat`.
pub static HAS_SCHEDSTAT: LazyLock<bool> =
    LazyLock::new(|| fs::exists("/proc/self/schedstat").unwrap_or(false));
static MAY_READ_DIRECTLY: LazyLock<bool> =
    LazyLock::new(|| Filter::own().is_safe(&[libc::SYS_process_vm_readv]));

/// The scheduler's counts for a thread. They stand still while it is blocked.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub clocks: Clocks,
    /// How many times it was given a core.
    pub turns: u64,
}

#[cfg_attr(target_arch = "aarch64", expect(clippy::large_enum_variant, reason = "none is kept"))]
pub enum State {
    /// On a core, or waiting for one.
    Running,
    /// Or stopped.
    BlockedAt(Capture),
    /// The kernel does not show where, or not to this user.
    Blocked,
    Ended,
}

pub struct Status {
    pub name: String,
    /// Just above the main thread's first frame.
    pub stack_base: u64,
    /// With the stack's base, this tells one program from the next in the same process.
    pub code_end: u64,
    pub resident_pages: u64,
    pub page_faults: u64,
    pub user_ns: u64,
    pub kernel_ns: u64,
    pub core: u64,
}

impl Status {
    /// It has none half-way through `execve` and `exit`, or if it is hidden from this user.
    pub fn image(&self) -> Option<(u64, u64)> {
        (self.stack_base != 0 && self.code_end != 0).then_some((self.stack_base, self.code_end))
    }
}

/// What is read at each poll. Opening costs more than reading.
const BUSY_FILES: [&str; 4] = ["schedstat", "stat", "syscall", "children"];
static KEPT_FILES: AtomicUsize = AtomicUsize::new(0);

pub struct Task {
    pub id: u32,
    folder: String,
    /// The files of [`BUSY_FILES`], for a thread that has been seen at work.
    kept: OnceLock<Vec<(&'static str, File)>>,
    stack: Mutex<StackFinder>,
}

impl Drop for Task {
    fn drop(&mut self) {
        KEPT_FILES.fetch_sub(self.kept.get().map_or(0, Vec::len), Ordering::Relaxed);
    }
}

impl Task {
    pub fn new(process: u32, id: u32) -> Self {
        Self {
            id,
            folder: format!("/proc/{process}/task/{id}"),
            kept: OnceLock::new(),
            stack: Mutex::default(),
        }
    }

    pub fn keep_files_open(&self) {
        let open = |name| Some((name, File::open(self.path(name)).ok()?));
        if KEPT_FILES.load(Ordering::Relaxed) < trace::descriptor_share() {
            self.kept.get_or_init(|| {
                let files: Vec<_> = BUSY_FILES.into_iter().filter_map(open).collect();
                KEPT_FILES.fetch_add(files.len(), Ordering::Relaxed);
                files
            });
        }
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder)
    }

    /// `None` once the thread has gone. The CPU time of a running thread lags by up to a tick.
    pub fn counts(&self) -> Option<Counts> {
        if !*HAS_SCHEDSTAT {
            let cpu_ns = self.status().map(|status| status.user_ns + status.kernel_ns)?;
            return Some(Counts { clocks: Clocks { cpu_ns, queued_ns: 0 }, turns: 0 });
        }
        let mut bytes = [0; 64];
        let mut numbers =
            str::from_utf8(self.read("schedstat", &mut bytes).ok()?).ok()?.split_whitespace();
        let mut next = || numbers.next()?.parse().ok();
        Some(Counts { clocks: Clocks { cpu_ns: next()?, queued_ns: next()? }, turns: next()? })
    }

    pub fn state(&self) -> State {
        let mut bytes = [0; 1024];
        if let Ok(text) = self.read("syscall", &mut bytes) {
            return match str::from_utf8(text).unwrap_or_default() {
                text if text.starts_with("running") => State::Running,
                text => Capture::of_blocked(text).map_or(State::Ended, State::BlockedAt),
            };
        }
        match self.read("stat", &mut bytes).map(String::from_utf8_lossy) {
            Ok(stat) if is_blocked(&stat) => State::Blocked,
            _ if self.is_zombie() => State::Ended,
            _ => State::Running,
        }
    }

    pub fn voluntary_switches(&self) -> Option<u64> {
        voluntary_switches(&String::from_utf8_lossy(self.read("status", &mut [0; 4096]).ok()?))
    }

    /// Whether this user may not stop it, read its memory or see where it is blocked.
    pub fn is_closed(&self) -> bool {
        self.read("syscall", &mut [0; 1])
            .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    }

    /// Whether it has exited and only waits for its parent, which hides it from all but root.
    pub fn is_zombie(&self) -> bool {
        let mut bytes = [0; 1024];
        let state = self.stat(&mut bytes).and_then(|(_, fields)| fields.first().copied());
        matches!(state, None | Some("Z" | "X"))
    }

    pub fn status(&self) -> Option<Status> {
        let mut bytes = [0; 1024];
        let (name, fields) = self.stat(&mut bytes)?;
        // The numbers are those of proc_pid_stat(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Status {
            name: String::from_utf8_lossy(name).into_owned(),
            page_faults: field(10)? + field(12)?,
            user_ns: field(14)? * USER_TICK_NS,
            kernel_ns: field(15)? * USER_TICK_NS,
            resident_pages: field(24)?,
            code_end: field(27)?,
            stack_base: field(28)?,
            core: field(39)?,
        })
    }

    /// The name, which may hold any byte, and the fields after it.
    fn stat<'a>(&self, bytes: &'a mut [u8]) -> Option<(&'a [u8], Vec<&'a str>)> {
        let line = self.read("stat", bytes).ok()?;
        let open = line.iter().position(|&byte| byte == b'(')?;
        let close = line.iter().rposition(|&byte| byte == b')')?;
        let fields = str::from_utf8(&line[close + 1..]).ok()?.split_whitespace();
        Some((line.get(open + 1..close)?, fields.collect()))
    }

    /// The processes that this thread has started.
    pub fn children(&self) -> Vec<u32> {
        let list = match self.read("children", &mut [0; 256]) {
            Ok([_, ..]) => fs::read_to_string(self.path("children")).unwrap_or_default(),
            _ => String::new(),
        };
        list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
    }

    /// The stack that `sp` is on, if it is the thread's own. `stack_base` is the main thread's.
    pub fn stack(&self, sp: u64, stack_base: u64) -> Range<u64> {
        let mut finder = self.stack.lock().unwrap_or_else(PoisonError::into_inner);
        finder.around(sp, main_stack_below(stack_base + 64), |at, out| self.read_memory(at, out))
    }

    /// Copies the live stack, with the red zone below it.
    pub fn copy_stack(&self, capture: &Capture, stack: &Range<u64>) -> Piece {
        let (start, len) = (capture.stack_start(), stack_bytes(capture, stack));
        let piece = self.copy(start..start + len as u64);
        // The red zone can reach into a page that the stack has not yet grown to.
        if piece.bytes.is_empty() {
            self.copy(
                start.max(capture.sp() & !(flarewalk_ring::arch::page_bytes() - 1))
                    ..start + len as u64,
            )
        } else {
            piece
        }
    }

    /// Copies up to the first page that cannot be read.
    pub fn copy(&self, range: Range<u64>) -> Piece {
        let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
        let len = self.read_memory(range.start, &mut bytes);
        bytes.truncate(len);
        Piece { start: range.start, bytes }
    }

    fn read_memory(&self, address: u64, out: &mut [u8]) -> usize {
        let from = [RemoteIoVec { base: address as usize, len: out.len() }];
        let thread = Pid::from_raw(self.id as i32);
        let direct =
            MAY_READ_DIRECTLY.then(|| process_vm_readv(thread, &mut [IoSliceMut::new(out)], &from));
        match direct {
            Some(Ok(len)) => len,
            Some(Err(nix::errno::Errno::EFAULT | nix::errno::Errno::ESRCH)) => 0,
            _ => File::open(self.path("mem"))
                .and_then(|file| file.read_at(out, address))
                .unwrap_or(0),
        }
    }

    fn read<'a>(&self, name: &str, bytes: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let length = match self.kept.get().into_iter().flatten().find(|kept| kept.0 == name) {
            Some((_, file)) => file.read_at(bytes, 0)?,
            None => File::open(self.path(name))?.read_at(bytes, 0)?,
        };
        Ok(&bytes[..length])
    }
}
