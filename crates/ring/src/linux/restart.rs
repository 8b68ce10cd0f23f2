//! Makes a blocking call again when the runtime's own signal has broken it.
//!
//! To stop its threads, the runtime signals each one that it sees in managed code. The thread may
//! have entered a call such as `poll` before the signal arrives, and the call then fails with
//! `EINTR`. It had only just begun, so to make it again is as if the thread had come a little later.

use super::{current_process, now_ns, read_own_memory};
use crate::arch::{Interrupted, call_number, chain_handler};
use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

/// A signal is handled when its thread next runs, which can be after the stop has ended.
const GRACE_NS: u64 = 5_000_000_000;

/// Calls that `SA_RESTART` leaves out, on a socket only if it has a timeout. Each fails with `EINTR`
/// before it has done anything that a second try would repeat.
#[rustfmt::skip]
const REPEATABLE: &[i64] = {
    use libc::*;
    &[
        SYS_poll, SYS_select, SYS_epoll_wait, SYS_nanosleep, SYS_clock_nanosleep, SYS_futex,
        SYS_rt_sigtimedwait, SYS_msgrcv, SYS_msgsnd, SYS_semop, SYS_semtimedop,
        SYS_accept, SYS_accept4, SYS_connect,
        SYS_read, SYS_readv, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg,
        SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_sendmmsg,
    ]
};

static RUNTIME_HANDLER: AtomicUsize = AtomicUsize::new(0);
/// The start and end of libc, and of libpthread, which makes some of the calls before glibc 2.34.
static GLIBC: [[AtomicU64; 2]; 2] = [const { [const { AtomicU64::new(0) }; 2] }; 2];
static UNTIL_NS: AtomicU64 = AtomicU64::new(0);

/// Readies [`on_stop_signal`], which restarts only the calls that code in `glibc` makes.
pub fn prepare_restarts(runtime_handler: usize, glibc: impl Iterator<Item = Range<u64>>) {
    for ([start, end], library) in GLIBC.iter().zip(glibc) {
        start.store(library.start, Relaxed);
        end.store(library.end, Relaxed);
    }
    RUNTIME_HANDLER.store(runtime_handler, Release);
}

/// Calls are restarted for a few seconds from now. At other times the handler only passes on.
pub fn allow_restarts() {
    UNTIL_NS.store(now_ns() + GRACE_NS, Release);
}

/// Jumps on to the runtime's handler, so that no frame of this one lies under a stopped thread.
///
/// # Safety
/// Only for the kernel to call, after [`prepare_restarts`] was given an `SA_SIGINFO` handler.
#[unsafe(naked)]
pub unsafe extern "C" fn on_stop_signal(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    chain_handler!(restart)
}

/// Returns the handler to go on to.
unsafe extern "C" fn restart(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) -> usize {
    let next = RUNTIME_HANDLER.load(Acquire);
    // SAFETY: the kernel passes valid pointers, and `errno` is this thread's own.
    unsafe {
        let saved = &mut Interrupted::of(context);
        let errno = *libc::__errno_location();
        if (*info).si_code == libc::SI_TKILL
            && let Some(number) = broken_call(saved)
            && (*info).si_pid() == current_process()
        {
            saved.repeat_call(number);
        }
        *libc::__errno_location() = errno;
    }
    next
}

/// The number of the call that has just failed with `EINTR`, if it is to be made again.
fn broken_call(saved: &Interrupted) -> Option<i64> {
    let (at, (result, arguments)) = (saved.place(), saved.returned()?);
    let broken = result == -i64::from(libc::EINTR)
        && now_ns() < UNTIL_NS.load(Acquire)
        && GLIBC
            .iter()
            .any(|[start, end]| (start.load(Relaxed)..end.load(Relaxed)).contains(&at.pc));
    broken.then_some(())?;
    let number = call_number(at, |address, out| read_own_memory(address, out) == out.len())?.into();
    let repeatable = match number {
        // A call with a signal mask waits for signals. One could be handled now, and so be missed.
        libc::SYS_ppoll => arguments[3] == 0,
        libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => arguments[4] == 0,
        libc::SYS_pselect6 => arguments[5] == 0,
        _ => REPEATABLE.contains(&number),
    };
    repeatable.then_some(number)
}
