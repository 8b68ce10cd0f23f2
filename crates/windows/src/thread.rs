//! What the kernel knows of a thread, and the polls that sample it.
//!
//! A blocked thread is suspended once, and then left alone until it moves. Its clock alone cannot
//! tell that, because being suspended costs it some cycles. But a thread that goes on to wait
//! somewhere else changes its stack, which can be read while it runs.

use crate::{Copied, Process, clock, optional_function, own, suspension};
use flarewalk_protocol::{Activity, Clocks};
use flarewalk_ring::Capture;
use flarewalk_ring::os::{current_thread, now_ns};
use rustc_hash::FxBuildHasher;
use std::ffi::c_void;
use std::hash::BuildHasher;
use std::ops::Range;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null_mut;
use std::sync::LazyLock;
use windows_sys::Wdk::System::Threading::NtQueryInformationThread;
use windows_sys::Win32::Foundation::{HANDLE, LocalFree, WAIT_TIMEOUT};
use windows_sys::Win32::System::Threading::*;

/// More CPU time than going back to a wait can take.
const SETTLING_NS: u64 = 200_000;
/// A clock that moves in ticks has moved by then, if its thread was running.
const TICKS_NS: u64 = 20_000_000;

type GetDescription = unsafe extern "system" fn(HANDLE, *mut *mut u16) -> i32;

/// Server 2016 has it, but not in `kernel32.dll`.
static GET_DESCRIPTION: LazyLock<Option<GetDescription>> = LazyLock::new(|| {
    let found = optional_function("kernelbase.dll", c"GetThreadDescription")?;
    // SAFETY: that is the function's type.
    Some(unsafe {
        std::mem::transmute::<unsafe extern "system" fn() -> isize, GetDescription>(found)
    })
});

/// After this, [`thread_name`] does not take the loader's lock.
pub fn prepare_names() {
    LazyLock::force(&GET_DESCRIPTION);
}

pub fn thread_name(id: u32) -> Option<String> {
    let (thread, mut text) = (open(id, THREAD_QUERY_LIMITED_INFORMATION)?, null_mut());
    // SAFETY: the system allocates a string that ends with a zero, which is freed after the copy.
    unsafe {
        ((*GET_DESCRIPTION)?(thread.as_raw_handle(), &mut text) >= 0).then_some(())?;
        let len = (0..).take_while(|&index| *text.add(index) != 0).count();
        let name = String::from_utf16_lossy(std::slice::from_raw_parts(text, len));
        LocalFree(text.cast());
        Some(name).filter(|name| !name.is_empty())
    }
}

/// A sampler that queued behind busy threads would look only when one of them has blocked.
pub fn prepare_to_watch() {
    // SAFETY: the handle stands for this thread.
    unsafe { SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_TIME_CRITICAL) };
}

fn open(thread: u32, access: u32) -> Option<OwnedHandle> {
    // SAFETY: the new handle is owned at once.
    unsafe { own(OpenThread(access, 0, thread)).ok() }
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

pub struct Thread {
    pub id: u32,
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

impl Thread {
    /// With its clocks. `None` once it has gone.
    pub fn find(process: &Process, id: u32) -> Option<(Self, Clocks)> {
        const BASICS: i32 = 0;
        const ACCESS: u32 = THREAD_QUERY_INFORMATION | THREAD_GET_CONTEXT | THREAD_SUSPEND_RESUME;
        let handle = open(id, ACCESS | THREAD_SYNCHRONIZE)?;
        let [_, teb, owner, ..] = query::<6>(&handle, BASICS)?;
        // The id may have gone to a thread of another process since it was listed.
        (owner == u64::from(process.id)).then_some(())?;
        // Wine lists a thread before it has an environment block. Its start brings another round.
        (teb != 0).then_some(())?;
        let (now, cpu_ns) = (now_ns(), clock::thread_cpu_ns(handle.as_raw_handle())?);
        let thread = Self {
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
        thread.is_alive().then_some((thread, Clocks { cpu_ns, queued_ns: 0 }))
    }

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
    pub fn clocks(&self) -> Option<Clocks> {
        clock::thread_cpu_ns(self.handle.as_raw_handle()).map(|cpu_ns| self.clocks_at(cpu_ns))
    }

    fn clocks_at(&self, cpu_ns: u64) -> Clocks {
        Clocks { cpu_ns, queued_ns: self.runnable_ns.saturating_sub(cpu_ns) }
    }

    /// `room` holds the largest stack that is copied.
    pub fn is_still_blocked(&mut self, process: &Process, room: &mut [u8]) -> bool {
        let cpu_ns = self.cpu_ns;
        let Some(wait) = self.wait.as_mut().filter(|_| !self.runnable) else { return false };
        let ran_ns = cpu_ns.saturating_sub(wait.cpu_ns);
        let mut same_stack = || {
            let room = &mut room[..(wait.stack.end - wait.stack.start) as usize];
            process.read(wait.stack.start, room) && hash(room) == wait.hash
        };
        let still = clock::is_exact() && wait.checked_at == Some(cpu_ns)
            || ran_ns < SETTLING_NS && same_stack();
        if still {
            (wait.checked_at, self.polled_ns) = (Some(cpu_ns), now_ns());
        }
        still
    }

    /// As the last poll found it.
    pub fn state(&self) -> (Clocks, Activity) {
        let activity = if self.runnable { Activity::Running } else { Activity::Blocked };
        (self.clocks_at(self.cpu_ns), activity)
    }

    /// For a blocked stack that was lost, so that the next poll takes it again.
    pub fn assume_running(&mut self) {
        self.runnable = true;
    }

    /// Copies the thread, unless it is where its last sample was.
    /// `meanwhile` gets the stack's length while it stands still, and must not lock or allocate.
    pub fn poll<'a>(
        &mut self,
        process: &Process,
        room: &'a mut [u8],
        meanwhile: impl FnOnce(usize),
    ) -> Option<Copied<'a>> {
        let copied = self.look(process, room, meanwhile);
        self.runnable |= copied.is_none();
        copied
    }

    fn look<'a>(
        &mut self,
        process: &Process,
        room: &'a mut [u8],
        meanwhile: impl FnOnce(usize),
    ) -> Option<Copied<'a>> {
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
        let copied = suspension::copy(process, &self.handle, self.teb, room, meanwhile)?;
        let (now, Capture { pc, code, .. }) = (now_ns(), copied.capture);
        // It may have woken since the scheduler was asked, and then is past the end of the call's stub.
        let blocked = code[0] == RET && waiting.unwrap_or_else(|| follows_system_call(process, pc));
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
fn follows_system_call(process: &Process, pc: u64) -> bool {
    let mut stub = [0; 32];
    process.read(pc.wrapping_sub(stub.len() as u64), &mut stub);
    stub.windows(4).any(|bytes| bytes == 0x7FFE_0308u32.to_le_bytes())
}
