//! What the kernel knows of this process's threads.

use crate::os::send_about;
use flarewalk_protocol::{Activity, Clocks, Message, encode};
use flarewalk_ring::linux::{self, clock_ns, now_ns};
use flarewalk_ring::{Capture, Loss};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU64, Ordering};

const FOLDER: &str = "/proc/self/task";

/// The id of a thread's CPU clock, as `pthread_getcpuclockid` makes it.
pub(super) fn cpu_clock(thread: u32) -> libc::clockid_t {
    (!(thread as libc::clockid_t) << 3) | 6
}

pub(super) fn thread_of_clock(clock: libc::clockid_t) -> u32 {
    !(clock >> 3) as u32
}

/// `None` once the thread has gone.
pub(super) fn cpu_ns(thread: u32) -> Option<u64> {
    clock_ns(cpu_clock(thread))
}

pub fn reading() -> Message<'static> {
    let pages = fs::read_to_string("/proc/self/statm")
        .ok()
        .and_then(|text| text.split(' ').nth(1)?.parse::<u64>().ok());
    Message::Reading {
        cpu_ns: clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0),
        resident_bytes: pages.unwrap_or(0) * flarewalk_ring::arch::page_bytes(),
        sampling_ns: linux::take_handler_ns(),
    }
}

/// Files are opened for each read, because descriptors that stay open would count against the program.
pub struct Tasks {
    folder: File,
    /// The most CPU time that the other threads can have used, when they were last found to have run.
    others_ns: AtomicU64,
}

impl Tasks {
    pub fn open() -> Result<Self, String> {
        File::open(FOLDER)
            .map(|folder| Self { folder, others_ns: AtomicU64::new(0) })
            .map_err(|error| format!("it cannot read {FOLDER} ({error}); mount /proc"))
    }

    /// Whether any other thread has run since this last returned true, which `assumed` makes it do.
    /// It misses a run that is shorter than its three readings of clocks.
    pub fn have_run(&self, assumed: bool) -> bool {
        let (own, all) = (libc::CLOCK_THREAD_CPUTIME_ID, libc::CLOCK_PROCESS_CPUTIME_ID);
        let [Some(before), Some(all), Some(after)] = [own, all, own].map(clock_ns) else {
            return true;
        };
        let have_run =
            assumed || all.saturating_sub(after) > self.others_ns.load(Ordering::Relaxed);
        if have_run {
            self.others_ns.store(all.saturating_sub(before), Ordering::Relaxed);
        }
        have_run
    }

    /// Far cheaper than a listing: the folder has a link for each thread.
    pub fn may_have_new(&self, known: usize, _thorough: bool) -> bool {
        !self.folder.metadata().is_ok_and(|folder| folder.nlink() as usize == known + 2)
    }

    /// `None` once the thread has gone.
    pub fn find(&self, id: u32) -> Option<(Task, Clocks)> {
        Some((Task { id, ..Task::default() }, self.clocks(id)?))
    }

    pub fn list(&self) -> Vec<u32> {
        let entries = fs::read_dir(FOLDER).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    fn read(&self, thread: u32, name: &str) -> Option<String> {
        let path = format!("{thread}/{name}");
        let file =
            openat(&self.folder, path.as_str(), OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())
                .ok()?;
        let mut bytes = [0; 4096];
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

    fn voluntary_switches(&self, thread: u32) -> Option<u64> {
        linux::voluntary_switches(&self.read(thread, "status")?)
    }

    fn state(&self, thread: u32) -> State {
        match self.read(thread, "syscall") {
            _ if linux::is_in_handler(thread) => State::Running,
            Some(text) => Capture::of_blocked(&text).map_or(State::Running, State::BlockedAt),
            // The file is closed to an undumpable process, and gVisor has none.
            None if self.read(thread, "stat").is_some_and(|stat| linux::is_blocked(&stat)) => {
                State::Blocked
            }
            None => State::Running,
        }
    }
}

#[cfg_attr(target_arch = "aarch64", expect(clippy::large_enum_variant, reason = "none is kept"))]
enum State {
    /// Or ready to.
    Running,
    BlockedAt(Capture),
    Blocked,
}

/// A blocked thread is never signalled, because a signal makes many system calls fail. Its stack
/// is copied once from outside, and is good until the thread's CPU clock moves.
#[derive(Default)]
pub struct Task {
    id: u32,
    stack: linux::StackFinder,
    /// The CPU clock when the thread was last seen blocked.
    blocked_at: Option<u64>,
    /// Whether the last poll found it running, and how many times it had blocked, if that was read.
    running: Option<Option<u64>>,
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

    pub fn state(&mut self, tasks: &Tasks) -> Option<(Clocks, Activity)> {
        let (blocked, clocks) =
            (!matches!(tasks.state(self.id), State::Running), tasks.clocks(self.id)?);
        self.blocked_at = blocked.then_some(clocks.cpu_ns);
        Some((clocks, self.activity(tasks)))
    }

    /// The count is read only for a thread that runs at two polls in a row.
    fn activity(&mut self, tasks: &Tasks) -> Activity {
        let before = self.running.take();
        if self.blocked_at.is_some() {
            return Activity::Blocked;
        }
        let now = before.and_then(|_| tasks.voluntary_switches(self.id));
        self.running = Some(now);
        if now.is_some() && before == self.running {
            Activity::StillRunning
        } else {
            Activity::Running
        }
    }

    /// The thread has been held for a snapshot, which is no wait of its own.
    pub fn resumed(&mut self, tasks: &Tasks) {
        self.running = self.running.map(|_| tasks.voluntary_switches(self.id));
    }

    /// Sends where the thread is blocked, if its clock stays at `before_ns`, or else that it runs.
    pub fn observe(&mut self, tasks: &Tasks, before_ns: u64, _: impl FnOnce() -> Option<u64>) {
        let id = self.id;
        self.blocked_at = None;
        let state = tasks.state(id);
        let Some(clocks) = tasks.clocks(id) else { return };
        let observed = |activity| Message::Observed { clocks, activity, snapshot: None };
        let unmoved = || cpu_ns(id) == Some(before_ns);
        let blocked = match state {
            _ if clocks.cpu_ns != before_ns => false,
            State::Running => false,
            State::BlockedAt(capture) => send_with_stack_of(
                id,
                &observed(Activity::Blocked),
                &capture,
                &self.stack(&capture),
                unmoved,
            ),
            State::Blocked => {
                send_about(id, &observed(Activity::Blocked));
                true
            }
        };
        self.blocked_at = blocked.then_some(before_ns);
        match self.activity(tasks) {
            Activity::Blocked => {}
            activity => send_about(id, &observed(activity)),
        }
    }

    pub fn send_if_blocked(&mut self, tasks: &Tasks, message: &Message) -> Option<()> {
        let (id, before_ns) = (self.id, cpu_ns(self.id)?);
        let State::BlockedAt(capture) = tasks.state(id) else { return None };
        let unmoved = || cpu_ns(id) == Some(before_ns);
        send_with_stack_of(id, message, &capture, &self.stack(&capture), unmoved).then_some(())
    }

    fn stack(&mut self, capture: &Capture) -> Range<u64> {
        self.stack.around(capture.sp(), linux::main_stack(), linux::read_own_memory)
    }
}

/// Sends a message with the stack of a blocked thread, if `still_blocked` after the copy.
fn send_with_stack_of(
    thread: u32,
    message: &Message,
    capture: &Capture,
    stack: &Range<u64>,
    still_blocked: impl FnOnce() -> bool,
) -> bool {
    let Some(ring) = linux::ring() else { return false };
    let bytes = encode(message);
    let len =
        bytes.len() + Capture::BYTES + linux::stack_bytes(capture, stack).min(ring.capacity() / 4);
    let Some(mut slot) = ring.claim(len, ring.sample_backlog()) else {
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
