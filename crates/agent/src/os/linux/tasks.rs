//! What the kernel knows of this process's threads.

use crate::output::send_about;
use flarewalk_protocol::{Clocks, Message, encode};
use flarewalk_ring::linux::{self, SAMPLE_BACKLOG, clock_ns, now_ns, stack_top};
use flarewalk_ring::{Capture, Loss};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

const FOLDER: &str = "/proc/self/task";

/// The id of a thread's CPU clock, as `pthread_getcpuclockid` makes it.
pub(super) fn cpu_clock(thread: u32) -> libc::clockid_t {
    (!(thread as libc::clockid_t) << 3) | 6
}

/// `None` once the thread has gone.
fn cpu_ns(thread: u32) -> Option<u64> {
    clock_ns(cpu_clock(thread))
}

pub fn reading() -> Message<'static> {
    let pages = fs::read_to_string("/proc/self/statm")
        .ok()
        .and_then(|text| text.split(' ').nth(1)?.parse::<u64>().ok());
    Message::Reading {
        cpu_ns: clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0),
        resident_bytes: pages.unwrap_or(0) * 4096,
    }
}

/// Files are opened for each read, because descriptors that stay open would count against the program.
pub struct Tasks(File);

impl Tasks {
    pub fn open() -> Result<Self, String> {
        File::open(FOLDER)
            .map(Self)
            .map_err(|error| format!("it cannot read {FOLDER} ({error}); mount /proc"))
    }

    /// Far cheaper than a listing: the folder has a link for each thread.
    pub fn may_have_new(&self, known: usize, _thorough: bool) -> bool {
        !self.0.metadata().is_ok_and(|folder| folder.nlink() as usize == known + 2)
    }

    /// `None` once the thread has gone.
    pub fn find(&self, id: u32) -> Option<(Task, Clocks)> {
        Some((Task { id, stack_top: 0, blocked_at: None }, self.clocks(id)?))
    }

    pub fn list(&self) -> Vec<u32> {
        let entries = fs::read_dir(FOLDER).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    fn read(&self, thread: u32, name: &str) -> Option<String> {
        let path = format!("{thread}/{name}");
        let file =
            openat(&self.0, path.as_str(), OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())
                .ok()?;
        let mut bytes = [0; 256];
        let len = nix::unistd::read(&file, &mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes[..len]).trim_end_matches('\n').to_owned())
    }

    pub fn name(&self, thread: u32) -> Option<String> {
        self.read(thread, "comm")
    }

    fn clocks(&self, thread: u32) -> Option<Clocks> {
        let queued_ns =
            self.read(thread, "schedstat").and_then(|text| text.split(' ').nth(1)?.parse().ok());
        Some(Clocks { cpu_ns: cpu_ns(thread)?, queued_ns: queued_ns.unwrap_or(0) })
    }

    /// Where a thread is blocked, or `None` if it is running or ready to.
    fn blocked_at(&self, thread: u32) -> Option<Capture> {
        let text = self.read(thread, "syscall")?;
        let mut last =
            text.rsplit(' ').map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let (pc, sp) = (last.next()??, last.next()??);
        (sp != 0).then(|| Capture::at(pc, sp))
    }
}

/// A blocked thread is never signalled, because a signal makes many system calls fail. Its stack
/// is copied once from outside, and is good until the thread's CPU clock moves.
pub struct Task {
    id: u32,
    stack_top: u64,
    /// The CPU clock when the thread was last seen blocked.
    blocked_at: Option<u64>,
}

impl Task {
    /// `None` once the thread has gone.
    pub fn cpu_ns(&mut self) -> Option<u64> {
        cpu_ns(self.id)
    }

    pub fn clocks(&self, tasks: &Tasks) -> Option<Clocks> {
        tasks.clocks(self.id)
    }

    pub fn is_still_blocked(&mut self, _: &Tasks, cpu_ns: u64) -> bool {
        self.blocked_at == Some(cpu_ns)
    }

    /// The clocks, and whether the thread is blocked.
    pub fn state(&mut self, tasks: &Tasks) -> Option<(Clocks, bool)> {
        let (blocked, clocks) = (tasks.blocked_at(self.id).is_some(), tasks.clocks(self.id)?);
        self.blocked_at = blocked.then_some(clocks.cpu_ns);
        Some((clocks, blocked))
    }

    /// Sends where the thread is blocked, if its clock stays at `before_ns`, or else that it runs.
    pub fn observe(&mut self, tasks: &Tasks, before_ns: u64, _: impl FnOnce() -> Option<u64>) {
        let id = self.id;
        self.blocked_at = None;
        let capture = tasks.blocked_at(id);
        let Some(clocks) = tasks.clocks(id) else { return };
        if let Some(capture) = capture.filter(|_| clocks.cpu_ns == before_ns) {
            if self.stack_top == 0 {
                self.stack_top = stack_top(id);
            }
            let message = Message::Observed { clocks, blocked: true, snapshot: None };
            let unmoved = || cpu_ns(id) == Some(before_ns);
            if send_with_stack_of(id, &message, &capture, self.stack_top, unmoved) {
                self.blocked_at = Some(before_ns);
                return;
            }
        }
        send_about(id, &Message::Observed { clocks, blocked: false, snapshot: None });
    }
}

/// Sends a message with the stack of a blocked thread, if `still_blocked` after the copy.
fn send_with_stack_of(
    thread: u32,
    message: &Message,
    capture: &Capture,
    top: u64,
    still_blocked: impl FnOnce() -> bool,
) -> bool {
    let Some(ring) = linux::ring() else { return false };
    let bytes = encode(message);
    let len = bytes.len() + Capture::BYTES + linux::stack_bytes(capture, top);
    let Some(mut slot) = ring.claim(len, SAMPLE_BACKLOG) else {
        ring.count_loss(Loss::Sample);
        return false;
    };
    let (head, rest) = slot.bytes()[..len].split_at_mut(bytes.len());
    head.copy_from_slice(&bytes);
    let written = linux::write_capture(capture, rest);
    let whole = still_blocked();
    if whole {
        slot.commit(thread, now_ns(), bytes.len(), written)
    } else {
        slot.abandon()
    }
    whole
}
