//! The handler of the agent's signal on Linux, and the calls that it makes.
//!
//! The handler copies registers and the live stack into the ring, and returns. It reads memory
//! through the kernel, so a stack pointer that is not where it should be cannot make it fault.

pub mod fault;
mod own_memory;
mod spare_stacks;
mod stack;
pub mod stop_signal;

pub use own_memory::{Route, read_own_memory, set_route};
pub use stack::{StackFinder, main_stack, main_stack_below, own_stack, stack_bytes};

use crate::arch::{ALL_REGISTERS, CODE_BEFORE_PC, FIRST_ARGUMENT, interrupted};
use crate::{Capture, Loss, Ring, Source};
use core::ffi::{c_int, c_void};
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering};

/// The ring's page-aligned address, plus the logarithm of its capacity.
static RING: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());
const LOGARITHM: usize = 0x3F;
static HANDLER_NS: AtomicU64 = AtomicU64::new(0);
/// Each thread that is in the handler, by the low bits of its id.
static INSIDE: [AtomicU32; 1024] = [const { AtomicU32::new(0) }; 1024];

fn place_inside(thread: u32) -> &'static AtomicU32 {
    &INSIDE[thread as usize % INSIDE.len()]
}

/// The handler can wait for the kernel's lock on the address space. That is no wait of the program's.
pub fn is_in_handler(thread: u32) -> bool {
    place_inside(thread).load(Ordering::Relaxed) == thread
}

/// The time that the handler has taken since the last call.
pub fn take_handler_ns() -> u64 {
    HANDLER_NS.swap(0, Ordering::Relaxed)
}

/// Sets the ring that this process writes to, or takes it away.
///
/// # Safety
/// The memory and the capacity meet the terms of [`Ring::new`], and the memory is never unmapped.
pub unsafe fn set_ring(ring: Option<(NonNull<u8>, usize)>) {
    let tagged = |(memory, capacity): (NonNull<u8>, usize)| {
        memory.as_ptr().map_addr(|address| address | capacity.ilog2() as usize)
    };
    RING.store(ring.map_or(ptr::null_mut(), tagged), Ordering::Release);
}

pub fn ring() -> Option<Ring> {
    let tagged = RING.load(Ordering::Acquire);
    let memory = NonNull::new(tagged.map_addr(|address| address & !LOGARITHM))?;
    // SAFETY: `set_ring` demands it.
    Some(unsafe { Ring::new(memory, 1 << (tagged.addr() & LOGARITHM)) })
}

/// A clock's value, or `None` for the CPU clock of a thread that has ended.
pub fn clock_ns(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writes.
    let read = unsafe { libc::clock_gettime(clock, &mut time) } == 0;
    read.then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// The time that entries carry.
pub fn now_ns() -> u64 {
    clock_ns(libc::CLOCK_MONOTONIC).unwrap_or(0)
}

pub fn current_thread() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

fn current_process() -> libc::pid_t {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::getpid() }
}

impl Capture {
    /// Where a thread is blocked, from its `syscall` file in `/proc`. `None` if it is not.
    pub fn of_blocked(text: &str) -> Option<Self> {
        let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let mut last = text.trim_end().rsplit(' ').map(hex);
        let (pc, sp) = (last.next()??, last.next()??);
        let mut capture = Self::at(pc, sp);
        // `vfork` keeps its return address in the register of a call's first argument.
        if let Some(first) = last.nth(5).flatten() {
            capture.set(FIRST_ARGUMENT, first);
        }
        (sp != 0).then_some(capture)
    }
}

/// Whether a thread's `stat` file in `/proc` shows it blocked or stopped.
pub fn is_blocked(stat: &str) -> bool {
    stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with(['S', 'D', 'T', 't', 'I']))
}

/// How many times a thread has blocked, by its `status` file in `/proc`.
pub fn voluntary_switches(status: &str) -> Option<u64> {
    status
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix("voluntary_ctxt_switches:\t"))?
        .parse()
        .ok()
}

/// Writes a capture and as much of its stack as fits and can be read. Returns the length.
pub fn write_capture(capture: &Capture, out: &mut [u8]) -> usize {
    let Some((head, stack)) = out.split_first_chunk_mut() else { return 0 };
    capture.encode(head);
    Capture::BYTES + read_own_memory(capture.stack_start(), stack)
}

/// # Safety
/// Only for the kernel to call, as an `SA_SIGINFO` handler with every signal in its mask.
pub unsafe extern "C" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes what `handle` needs.
    if !unsafe { spare_stacks::call(handle, info, context.cast()) } {
        ring().inspect(|ring| ring.count_loss(Loss::Sample));
    }
}

unsafe extern "C" fn handle(info: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    let thread = current_thread();
    place_inside(thread).store(thread, Ordering::Relaxed);
    // SAFETY: the pointers are the kernel's, and `errno` is this thread's own.
    unsafe {
        let errno = *libc::__errno_location();
        match (*info).si_code {
            libc::SI_TIMER if (*info).si_value().sival_ptr.addr() == stop_signal::MARK => {
                stop_signal::raise(thread, &*context);
            }
            libc::SI_TIMER => sample(thread, Source::CpuTimer, &(*context).uc_mcontext),
            1.. => sample(thread, Source::PerfEvent, &(*context).uc_mcontext),
            _ => {}
        }
        *libc::__errno_location() = errno;
    }
    place_inside(thread).store(0, Ordering::Relaxed);
}

fn sample(thread: u32, source: Source, saved: &libc::mcontext_t) {
    let Some(ring) = ring() else { return };
    let start_ns = now_ns();
    let (pc, registers) = interrupted(saved);
    let mut capture = Capture {
        pc,
        registers,
        known: ALL_REGISTERS,
        source,
        cpu_ns: clock_ns(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0),
        code: Default::default(),
    };
    read_own_memory(capture.pc.wrapping_sub(CODE_BEFORE_PC), &mut capture.code);
    let len = Capture::BYTES + stack_bytes(&capture, &own_stack(thread)).min(ring.capacity() / 4);
    match ring.claim(len, ring.sample_backlog()) {
        Some(mut slot) => {
            let len = write_capture(&capture, slot.bytes());
            let end_ns = now_ns();
            slot.commit(thread, end_ns, 0, len);
            // Any more than this, and the thread has lost its core in between.
            const LONGEST_NS: u64 = 200_000;
            HANDLER_NS
                .fetch_add(end_ns.saturating_sub(start_ns).min(LONGEST_NS), Ordering::Relaxed);
        }
        None => ring.count_loss(Loss::Sample),
    }
}
