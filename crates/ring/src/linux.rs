//! The sampling signal's handler on Linux x86-64, and the calls that it makes.
//!
//! The handler copies registers and the live stack into the ring, and returns. It reads memory
//! through the kernel, so a stack pointer that is not where it should be cannot make it fault.

mod call_number;
mod restart;

pub use call_number::{Place, call_number};
pub use restart::{allow_restarts, on_stop_signal, prepare_restarts};

use crate::{Capture, Loss, Ring, Source};
use core::ffi::{c_int, c_void};
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicPtr, Ordering};

/// The most of one stack that is copied: the default size of a whole stack.
const MAX_STACK_BYTES: u64 = 8 << 20;
/// How much is copied of a stack whose end is unknown, such as a signal stack or a coroutine's.
const FOREIGN_STACK_BYTES: u64 = 64 << 10;
/// Samples leave the last quarter of the ring to what describes code.
pub const SAMPLE_BACKLOG: usize = Ring::CAPACITY / 4 * 3;

static RING: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());

unsafe extern "C" {
    /// glibc's note of where the main thread's stack began.
    static __libc_stack_end: *const c_void;
}

/// Sets the ring that this process writes to, or takes it away.
///
/// # Safety
/// `memory` meets the terms of [`Ring::new`] with [`Ring::CAPACITY`], and is never unmapped.
pub unsafe fn set_ring(memory: Option<NonNull<u8>>) {
    RING.store(memory.map_or(ptr::null_mut(), NonNull::as_ptr), Ordering::Release);
}

pub fn ring() -> Option<Ring> {
    // SAFETY: `set_ring` demands it.
    NonNull::new(RING.load(Ordering::Acquire))
        .map(|memory| unsafe { Ring::new(memory, Ring::CAPACITY) })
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

/// Copies this process's memory up to the first page that cannot be read, and returns the length.
pub fn read_own_memory(address: u64, out: &mut [u8]) -> usize {
    let local = libc::iovec { iov_base: out.as_mut_ptr().cast(), iov_len: out.len() };
    let remote = libc::iovec { iov_base: address as *mut c_void, iov_len: out.len() };
    // SAFETY: the kernel writes only to `out`, and checks the address that it reads.
    unsafe { libc::process_vm_readv(current_process(), &local, 1, &remote, 1, 0) }.max(0) as usize
}

/// An address just above the oldest frame of a thread of this process.
pub fn stack_top(thread: u32) -> u64 {
    if thread == current_process() as u32 {
        // SAFETY: glibc sets it before `main` and never again.
        return unsafe { __libc_stack_end } as u64 + 64;
    }
    // glibc puts a thread's descriptor at the top of its stack, and the robust list inside that.
    let (mut head, mut len) = (0u64, 0usize);
    // SAFETY: both pointers are valid for writes. On failure `head` stays 0, which is no top.
    unsafe { libc::syscall(libc::SYS_get_robust_list, thread, &raw mut head, &raw mut len) };
    head
}

/// How many bytes to copy for a capture, given the top of the thread's stack.
pub fn stack_bytes(capture: &Capture, top: u64) -> usize {
    match top.checked_sub(capture.stack_start()) {
        Some(len) if len < 1 << 30 => len.min(MAX_STACK_BYTES) as usize,
        _ => FOREIGN_STACK_BYTES as usize,
    }
}

/// Writes a capture and as much of its stack as fits and can be read. Returns the length.
pub fn write_capture(capture: &Capture, out: &mut [u8]) -> usize {
    let Some((head, stack)) = out.split_first_chunk_mut() else { return 0 };
    capture.encode(head);
    Capture::BYTES + read_own_memory(capture.stack_start(), stack)
}

/// # Safety
/// Only for the kernel to call, as an `SA_SIGINFO` handler.
pub unsafe extern "C" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes valid pointers, and `errno` is this thread's own.
    unsafe {
        let errno = *libc::__errno_location();
        let source = match (*info).si_code {
            libc::SI_TIMER => Source::CpuTimer,
            1.. => Source::PerfEvent,
            _ => return,
        };
        sample(source, &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs);
        *libc::__errno_location() = errno;
    }
}

fn sample(source: Source, saved: &[libc::greg_t; 23]) {
    use libc::*;
    const BY_DWARF_NUMBER: [c_int; 16] = [
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
        REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
    ];
    let Some(ring) = ring() else { return };
    let mut capture = Capture {
        pc: saved[REG_RIP as usize] as u64,
        registers: BY_DWARF_NUMBER.map(|register| saved[register as usize] as u64),
        known: u16::MAX,
        source,
        cpu_ns: clock_ns(CLOCK_THREAD_CPUTIME_ID).unwrap_or(0),
        code: Default::default(),
    };
    read_own_memory(capture.pc, &mut capture.code);
    let thread = current_thread();
    let len = Capture::BYTES + stack_bytes(&capture, stack_top(thread));
    match ring.claim(len, SAMPLE_BACKLOG) {
        Some(mut slot) => {
            let len = write_capture(&capture, slot.bytes());
            slot.commit(thread, now_ns(), 0, len);
        }
        None => ring.count_loss(Loss::Sample),
    }
}

/// Opens, disabled, an event that overflows each time a thread has run `period_ns` in user mode.
/// Returns its descriptor, or `errno`.
pub fn open_perf_event(thread: u32, period_ns: u64) -> Result<c_int, c_int> {
    const SOFTWARE: u64 = 1;
    const TASK_CLOCK: u64 = 1;
    const DISABLED_AND_USER_ONLY: u64 = 1 | 1 << 5 | 1 << 6;
    const CLOSE_ON_EXEC: u64 = 8;
    // The first version of `perf_event_attr`, whose first word also holds its size.
    let attributes =
        [SOFTWARE | 64 << 32, TASK_CLOCK, period_ns, 0, 0, DISABLED_AND_USER_ONLY, 0, 0];
    // SAFETY: the kernel only reads the attributes, and `errno` is this thread's own.
    unsafe {
        let opened =
            libc::syscall(libc::SYS_perf_event_open, &attributes, thread, -1, -1, CLOSE_ON_EXEC);
        if opened < 0 { Err(*libc::__errno_location()) } else { Ok(opened as c_int) }
    }
}
