//! What the kernel knows of this process's threads, and the polls that sample them.
//!
//! A blocked thread is suspended once, and then left alone until it moves. Its clock alone cannot
//! tell that, because being suspended costs it some cycles. But a thread that goes on to wait
//! somewhere else changes its stack, which can be read while it runs.

use super::hijack::{self, ThreadRecord};
use super::{clock, suspension};
use crate::lock;
use crate::os::send_about;
use flarewalk_protocol::{Activity, Clocks, Message, encode};
use flarewalk_ring::os::{MAX_STACK_BYTES, current_thread, now_ns, read_own_memory};
use flarewalk_ring::{Capture, Loss};
use rustc_hash::FxBuildHasher;
use std::ffi::c_void;
use std::hash::BuildHasher;
use std::io::Write;
use std::ops::Range;
use std::os::windows::io::{AsRawHandle, FromRawHandle, HandleOrNull, OwnedHandle};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use windows_sys::Wdk::System::Threading::NtQueryInformationThread;
use windows_sys::Win32::Foundation::{HANDLE, LocalFree, WAIT_TIMEOUT};
use windows_sys::Win32::System::Threading::*;

/// More CPU time than going back to a wait can take.
const SETTLING_NS: u64 = 200_000;
/// A clock that moves in ticks has moved by then, if its thread was running.
const TICKS_NS: u64 = 20_000_000;

static STARTED: AtomicBool = AtomicBool::new(false);

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn NtGetNextThread(_: HANDLE, _: HANDLE, _: u32, _: u32, _: u32, next: *mut HANDLE) -> i32;
}

pub(super) fn thread_started() {
    STARTED.store(true, Ordering::Relaxed);
}

pub struct Tasks {
    /// For the copy of one stack. Only the pages that a copy reaches are ever touched.
    room: Mutex<Vec<u8>>,
    first: Option<u32>,
}

impl Tasks {
    pub fn open() -> Result<Self, String> {
        thread_started();
        hijack::prepare();
        let mut tasks = Self { room: Mutex::new(vec![0; MAX_STACK_BYTES]), first: None };
        tasks.first = tasks.list().first().copied();
        Ok(tasks)
    }

    /// The rounds are the samples here, so none is left out.
    pub fn have_run(&self, _assumed: bool) -> bool {
        true
    }

    /// The loader tells of nearly every new thread, and a thorough round finds the rest.
    pub fn may_have_new(&self, _known: usize, thorough: bool) -> bool {
        STARTED.swap(false, Ordering::Relaxed) || thorough
    }

    /// The documented way is a snapshot of every thread in the system, which takes milliseconds.
    pub fn list(&self) -> Vec<u32> {
        let next = |before: HANDLE| {
            let (access, mut next) = (THREAD_QUERY_LIMITED_INFORMATION, null_mut());
            // SAFETY: `before` is null or open, and the new handle is owned at once.
            unsafe {
                (NtGetNextThread(GetCurrentProcess(), before, access, 0, 0, &mut next) >= 0)
                    .then(|| OwnedHandle::from_raw_handle(next))
            }
        };
        let threads = std::iter::successors(next(null_mut()), |last| next(last.as_raw_handle()));
        // SAFETY: the handle is open.
        threads.map(|thread| unsafe { GetThreadId(thread.as_raw_handle()) }).collect()
    }

    pub fn name(&self, thread: u32) -> Option<String> {
        let program =
            || Some(std::env::current_exe().ok()?.file_stem()?.to_string_lossy().into_owned());
        let described = Self::description(thread).filter(|name| !name.is_empty());
        // The first thread goes by the program's name, as it does on Linux.
        described.or_else(|| (Some(thread) == self.first).then(program)?)
    }

    fn description(thread: u32) -> Option<String> {
        let (thread, mut text) = (open(thread, THREAD_QUERY_LIMITED_INFORMATION)?, null_mut());
        // SAFETY: the system allocates a string that ends with a zero, which is freed after the copy.
        unsafe {
            (GetThreadDescription(thread.as_raw_handle(), &mut text) >= 0).then_some(())?;
            let len = (0..).take_while(|&index| *text.add(index) != 0).count();
            let name = String::from_utf16_lossy(std::slice::from_raw_parts(text, len));
            LocalFree(text.cast());
            Some(name)
        }
    }

    /// `None` once the thread has gone.
    pub fn find(&self, id: u32) -> Option<(Task, Clocks)> {
        const BASICS: i32 = 0;
        const ACCESS: u32 = THREAD_QUERY_INFORMATION | THREAD_GET_CONTEXT | THREAD_SUSPEND_RESUME;
        let handle = open(id, ACCESS | THREAD_SYNCHRONIZE)?;
        let [_, teb, process, ..] = query::<6>(&handle, BASICS)?;
        // The id may have gone to a thread of another process since it was listed.
        (process == u64::from(std::process::id())).then_some(())?;
        // Wine lists a thread before it has an environment block. Its start brings another round.
        (teb != 0).then_some(())?;
        let (now, cpu_ns) = (now_ns(), clock::thread_cpu_ns(handle.as_raw_handle())?);
        let task = Task {
            id,
            handle,
            teb,
            cpu_ns,
            read_ns: now,
            polled_ns: now,
            runnable: true,
            runnable_ns: cpu_ns,
            suspended_at: None,
            wait: None,
        };
        task.is_alive().then_some((task, Clocks { cpu_ns, queued_ns: 0 }))
    }
}

fn open(thread: u32, access: u32) -> Option<OwnedHandle> {
    // SAFETY: the new handle is owned at once.
    unsafe { HandleOrNull::from_raw_handle(OpenThread(access, 0, thread)) }.try_into().ok()
}

fn query<const WORDS: usize>(thread: &OwnedHandle, class: i32) -> Option<[u64; WORDS]> {
    let mut words = [0; WORDS];
    let (out, len) = (words.as_mut_ptr().cast::<c_void>(), size_of_val(&words) as u32);
    // SAFETY: the handle is open, and the buffer has the size that is given.
    let status =
        unsafe { NtQueryInformationThread(thread.as_raw_handle(), class, out, len, null_mut()) };
    (status >= 0).then_some(words)
}

/// Where a poll found a thread blocked.
struct Wait {
    stack: Range<u64>,
    hash: u64,
    /// The clock at that look, and when the stack was last found unchanged.
    cpu_ns: u64,
    checked_at: Option<u64>,
}

pub struct Task {
    id: u32,
    /// While it is open, no other thread can get the id.
    handle: OwnedHandle,
    teb: u64,
    /// The CPU clock, and when it was read.
    cpu_ns: u64,
    read_ns: u64,
    polled_ns: u64,
    /// Whether the last poll found it running or ready to, and how long it has been so in all.
    runnable: bool,
    runnable_ns: u64,
    /// The CPU clock at the last suspension.
    suspended_at: Option<u64>,
    wait: Option<Wait>,
}

impl Task {
    fn is_alive(&self) -> bool {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.handle.as_raw_handle(), 0) == WAIT_TIMEOUT }
    }

    /// `None` once the thread has gone.
    pub fn cpu_ns(&mut self) -> Option<u64> {
        if !self.runnable && !clock::is_exact() && now_ns() - self.read_ns < TICKS_NS {
            return Some(self.cpu_ns);
        }
        let cpu_ns = clock::thread_cpu_ns(self.handle.as_raw_handle())?;
        let asleep = !self.runnable && clock::is_exact() && cpu_ns == self.cpu_ns;
        (self.cpu_ns, self.read_ns) = (cpu_ns, now_ns());
        (asleep || self.is_alive()).then_some(cpu_ns)
    }

    /// Windows does not count the wait for a core. It is what the polls found runnable, less what ran.
    pub fn clocks(&self, _: &Tasks) -> Option<Clocks> {
        clock::thread_cpu_ns(self.handle.as_raw_handle()).map(|cpu_ns| self.clocks_at(cpu_ns))
    }

    fn clocks_at(&self, cpu_ns: u64) -> Clocks {
        Clocks { cpu_ns, queued_ns: self.runnable_ns.saturating_sub(cpu_ns) }
    }

    pub fn is_still_blocked(&mut self, tasks: &Tasks, cpu_ns: u64) -> bool {
        let Some(wait) = self.wait.as_mut().filter(|_| !self.runnable) else { return false };
        let ran_ns = cpu_ns.saturating_sub(wait.cpu_ns);
        let same_stack = || {
            let room = &mut lock(&tasks.room)[..(wait.stack.end - wait.stack.start) as usize];
            read_own_memory(wait.stack.start, room) == room.len() && hash(room) == wait.hash
        };
        let still = clock::is_exact() && wait.checked_at == Some(cpu_ns)
            || ran_ns < SETTLING_NS && same_stack();
        if still {
            (wait.checked_at, self.polled_ns) = (Some(cpu_ns), now_ns());
        }
        still
    }

    pub fn state(&mut self, tasks: &Tasks) -> Option<(Clocks, Activity)> {
        if self.poll(&mut lock(&tasks.room), |_| {}).is_none() {
            self.runnable = true;
        }
        Some((self.clocks_at(self.cpu_ns), activity(!self.runnable)))
    }

    /// The polls alone tell here how long a thread was runnable, so a hold needs no correction.
    pub fn resumed(&mut self, _: &Tasks) {}

    /// Only the agent's thread suspends others, and its rounds come often enough to find them.
    pub fn send_if_blocked(&mut self, _: &Tasks, _: &Message) -> Option<()> {
        None
    }

    /// Sends where the thread is blocked, or a sample of it running.
    /// `record` gives the address of the runtime's record of it, if it is a managed one.
    pub fn observe(&mut self, tasks: &Tasks, cpu_ns: u64, record: impl FnOnce() -> Option<u64>) {
        const MESSAGE_BYTES: usize = 32;
        let Some(ring) = super::ring() else { return };
        let (address, mut record) = (record(), None);
        let (mut room, mut claimed) = (lock(&tasks.room), None);
        // A place taken now keeps the sample in order with the thread's own events.
        let copied = self.poll(&mut room, |len| {
            let slot = ring.claim(MESSAGE_BYTES + Capture::BYTES + len, ring.sample_backlog());
            claimed = slot.map(|slot| (slot, now_ns()));
            record = address.and_then(ThreadRecord::read);
        });
        let (clocks, blocked) = (self.clocks_at(cpu_ns), !self.runnable);
        let observed =
            |blocked| Message::Observed { clocks, activity: activity(blocked), snapshot: None };
        match (copied, claimed) {
            (Some(mut copied), Some((mut slot, time_ns))) => {
                if let Some(record) = record {
                    record.restore(&mut copied);
                }
                let message = if blocked { encode(&observed(true)) } else { Vec::new() };
                let mut head = [0; Capture::BYTES];
                Capture { cpu_ns, ..copied.capture }.encode(&mut head);
                let mut out = slot.bytes();
                for part in [&message, head.as_slice(), copied.stack] {
                    let _ = out.write_all(part);
                }
                slot.commit(self.id, time_ns, message.len(), head.len() + copied.stack.len());
                if blocked {
                    return;
                }
            }
            (Some(_), None) => ring.count_loss(Loss::Sample),
            (None, _) => {}
        }
        self.runnable = true;
        send_about(self.id, &observed(false));
    }

    fn poll<'a>(
        &mut self,
        room: &'a mut [u8],
        meanwhile: impl FnOnce(usize),
    ) -> Option<suspension::Copied<'a>> {
        const RET: u8 = 0xC3;
        (self.id != current_thread()).then_some(())?;
        let waiting = self.is_waiting();
        // A thread that has had no core since its last sample is where it was, and suspending it
        // would wait until it gets one.
        let idle = self
            .suspended_at
            .is_some_and(|before| self.cpu_ns.saturating_sub(before) < SETTLING_NS);
        if self.runnable && idle && waiting == Some(false) {
            self.count_state(now_ns(), true);
            return None;
        }
        self.suspended_at = Some(self.cpu_ns);
        let asked = now_ns();
        let copied = suspension::copy(&self.handle, self.teb, room, meanwhile)?;
        let (now, Capture { pc, code, .. }) = (now_ns(), copied.capture);
        // It may have woken since the scheduler was asked, and then is past the end of the call's stub.
        let blocked = code[0] == RET && waiting.unwrap_or_else(|| follows_system_call(pc));
        self.wait = blocked.then(|| {
            let read_len = (copied.read.end - copied.read.start) as usize;
            let hash = hash(&copied.stack[copied.stack.len() - read_len..]);
            Wait { stack: copied.read.clone(), hash, cpu_ns: self.cpu_ns, checked_at: None }
        });
        // On a busy machine a thread can take long to stop, and all that while it was as it is found.
        self.count_state(asked, !blocked);
        self.count_state(now, !blocked);
        Some(copied)
    }

    /// The looks at its two ends each speak for half of the time between them.
    fn count_state(&mut self, now: u64, runnable: bool) {
        let half = (now - std::mem::replace(&mut self.polled_ns, now)) / 2;
        self.runnable_ns += half * (u64::from(self.runnable) + u64::from(runnable));
        self.runnable = runnable;
    }

    /// The scheduler's word on it. Wine has none. There a thread in a system call is taken for
    /// blocked, since most calls wait for its server.
    fn is_waiting(&self) -> Option<bool> {
        const SYSTEM_THREAD_INFORMATION: i32 = 40;
        const WAITING: u64 = 5;
        clock::is_exact().then_some(())?;
        let [.., id, _priorities, switches_and_state, _reason] =
            query::<10>(&self.handle, SYSTEM_THREAD_INFORMATION)?;
        (id == u64::from(self.id)).then_some(switches_and_state >> 32 == WAITING)
    }
}

fn hash(stack: &[u8]) -> u64 {
    FxBuildHasher.hash_one(stack)
}

/// The stub of every system call tests a flag at one fixed address.
fn follows_system_call(pc: u64) -> bool {
    let mut stub = [0; 32];
    read_own_memory(pc.wrapping_sub(stub.len() as u64), &mut stub);
    stub.windows(4).any(|bytes| bytes == 0x7FFE_0308u32.to_le_bytes())
}

fn activity(blocked: bool) -> Activity {
    if blocked { Activity::Blocked } else { Activity::Running }
}
