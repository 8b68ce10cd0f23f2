//! Timers that count one thread's CPU time, and signal that thread.
//!
//! The kernel checks them at its tick, and sends the signal on the way back to user code. So it never
//! interrupts a system call.

use super::tasks::cpu_clock;
use nix::errno::Errno;
use nix::sys::time::TimeSpec;
use nix::time::{ClockId, clock_getres};
use std::ffi::c_int;
use std::sync::Mutex;
use std::time::Duration;

pub fn tick_ns() -> u64 {
    clock_getres(ClockId::CLOCK_MONOTONIC_COARSE).map_or(4_000_000, |it| it.tv_nsec().max(1) as u64)
}

/// Each timer holds a place among the signals that a user may have queued. With none left, the runtime
/// could not stop its threads, and the program would hang. So half of them are left free.
fn take_place() -> Option<()> {
    /// So many can be taken before the count is read again. Other processes take from it too.
    static GRANTED: Mutex<u64> = Mutex::new(0);
    const MOST: u64 = 64;
    let spare = || {
        let status = std::fs::read("/proc/thread-self/status").ok()?;
        let status = String::from_utf8_lossy(&status);
        let (used, limit) =
            status.lines().find_map(|it| it.strip_prefix("SigQ:\t"))?.split_once('/')?;
        Some((limit.parse::<u64>().ok()? / 2).saturating_sub(used.parse().ok()?))
    };
    let mut granted = crate::lock(&GRANTED);
    if *granted == 0 {
        *granted = spare().map_or(MOST, |spare| spare.div_ceil(8).min(MOST));
    }
    *granted = granted.checked_sub(1)?;
    Some(())
}

/// It holds the kernel's id, which a signal also carries. The kernel counts those up, so one that
/// was deleted names no other timer.
pub struct Timer(c_int);

impl Timer {
    /// `value` comes with the signal.
    pub fn new(thread: u32, signal: c_int, value: usize) -> Result<Self, Errno> {
        take_place().ok_or(Errno::EAGAIN)?;
        let mut id: c_int = 0;
        // SAFETY: all zeros is a valid `sigevent`, and both pointers are to locals.
        Errno::result(unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = signal;
            event.sigev_value.sival_ptr = std::ptr::without_provenance_mut(value);
            event.sigev_notify_thread_id = thread as c_int;
            libc::syscall(libc::SYS_timer_create, cpu_clock(thread), &raw const event, &raw mut id)
        })?;
        Ok(Self(id))
    }

    /// With no interval, it fires once.
    pub fn set(&self, first_ns: u64, interval_ns: u64) -> Result<(), Errno> {
        let span = |ns| *TimeSpec::from(Duration::from_nanos(ns)).as_ref();
        let times = libc::itimerspec { it_value: span(first_ns), it_interval: span(interval_ns) };
        // SAFETY: the call only reads the local.
        let set =
            unsafe { libc::syscall(libc::SYS_timer_settime, self.0, 0, &raw const times, 0_usize) };
        Errno::result(set).map(drop)
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the id is of no other timer.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}
