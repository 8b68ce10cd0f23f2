//! What `/proc` tells of one thread, without disturbing it.

use super::os;
use flarewalk_protocol::Clocks;
use flarewalk_ring::Capture;
use flarewalk_ring::linux::stack_bytes;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::io::{self, IoSliceMut};
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

const PAGE: u64 = 4096;

/// The scheduler's counts for a thread. They stand still while it is blocked.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub clocks: Clocks,
    /// How many times it was given a core.
    pub turns: u64,
}

pub enum State {
    /// On a core, or waiting for one.
    Running,
    /// Or stopped. Only sp and pc are known.
    Blocked {
        pc: u64,
        sp: u64,
    },
    Ended,
    /// The kernel does not let us look.
    Hidden,
}

pub struct Status {
    pub name: String,
    /// Just above the main thread's first frame.
    pub stack_base: u64,
    /// With the stack's base, this tells one program from the next in the same process.
    pub code_end: u64,
    pub resident_pages: u64,
    pub page_faults: u64,
    pub core: u64,
}

impl Status {
    /// It has none half-way through `execve` and `exit`.
    pub fn has_program(&self) -> bool {
        self.stack_base != 0 && self.code_end != 0
    }
}

/// What is read at each look. Opening costs more than reading.
const BUSY_FILES: [&str; 3] = ["stat", "syscall", "children"];

pub struct Task {
    pub id: u32,
    folder: String,
    /// Kept open, as it is read in every round. It fails for good once the thread has gone, even
    /// if another thread is given the id.
    schedstat: File,
    /// The files of [`BUSY_FILES`], for a thread that has been seen running.
    kept: OnceLock<Vec<(&'static str, File)>>,
}

impl Task {
    pub fn open(process: u32, id: u32) -> io::Result<Self> {
        let folder = format!("/proc/{process}/task/{id}");
        let schedstat = File::open(format!("{folder}/schedstat"))?;
        Ok(Self { id, folder, schedstat, kept: OnceLock::new() })
    }

    pub fn keep_files_open(&self) {
        let open = |name| Some((name, File::open(self.path(name)).ok()?));
        self.kept.get_or_init(|| BUSY_FILES.into_iter().filter_map(open).collect());
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder)
    }

    /// `None` once the thread has gone. The CPU time of a running thread lags by up to a tick.
    pub fn counts(&self) -> Option<Counts> {
        let mut bytes = [0; 64];
        let length = self.schedstat.read_at(&mut bytes, 0).ok()?;
        let mut numbers = str::from_utf8(&bytes[..length]).ok()?.split_whitespace();
        let mut next = || numbers.next()?.parse().ok();
        Some(Counts { clocks: Clocks { cpu_ns: next()?, queued_ns: next()? }, turns: next()? })
    }

    pub fn state(&self) -> State {
        let mut bytes = [0; 256];
        let text = match self.read("syscall", &mut bytes) {
            Ok(text) => str::from_utf8(text).unwrap_or_default(),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return State::Hidden,
            Err(_) => return State::Ended,
        };
        let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let mut last = text.split_whitespace().rev().map_while(hex);
        match (last.next(), last.next()) {
            (Some(_), Some(0)) => State::Ended,
            (Some(pc), Some(sp)) => State::Blocked { pc, sp },
            _ => State::Running,
        }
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

    /// The addresses at which this thread's stack may end.
    pub fn stack_tops(&self, stack_base: u64) -> [u64; 2] {
        [os::robust_list(self.id), stack_base + 64]
    }

    /// Copies the live stack into the start of `buffer`, which only grows.
    pub fn copy_stack<'a>(
        &self,
        capture: &Capture,
        tops: &[u64],
        buffer: &'a mut Vec<u8>,
    ) -> &'a [u8] {
        let top = tops.iter().copied().filter(|&top| top > capture.sp()).min().unwrap_or(0);
        let len = stack_bytes(capture, &(top.saturating_sub(1 << 30)..top));
        buffer.resize(buffer.len().max(len), 0);
        let mut copied = self.read_memory(capture.stack_start(), &mut buffer[..len]);
        // The red zone can reach into a page that the stack has not yet grown to.
        let below = (capture.sp() & !(PAGE - 1)).saturating_sub(capture.stack_start()) as usize;
        if copied == 0 && (1..len).contains(&below) {
            buffer[..below].fill(0);
            copied = below + self.read_memory(capture.sp() & !(PAGE - 1), &mut buffer[below..len]);
        }
        &buffer[..copied]
    }

    /// Copies up to the first page that cannot be read, and returns the length.
    pub fn read_memory(&self, address: u64, out: &mut [u8]) -> usize {
        let from = RemoteIoVec { base: address as usize, len: out.len() };
        process_vm_readv(Pid::from_raw(self.id as i32), &mut [IoSliceMut::new(out)], &[from])
            .unwrap_or(0)
    }

    fn read<'a>(&self, name: &str, bytes: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let length = match self.kept.get().into_iter().flatten().find(|kept| kept.0 == name) {
            Some((_, file)) => file.read_at(bytes, 0)?,
            None => File::open(self.path(name))?.read_at(bytes, 0)?,
        };
        Ok(&bytes[..length])
    }
}
