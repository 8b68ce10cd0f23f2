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

/// A timer this short has always expired when a tick finds its thread running.
pub const EVERY_TICK_NS: u64 = 20_000;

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

/// It signals at each interval, until it is dropped.
pub struct Timer(usize);

impl Timer {
    /// `value` comes with the signal.
    pub fn start(
        thread: u32,
        interval_ns: u64,
        signal: c_int,
        value: usize,
    ) -> Result<Self, Errno> {
        take_place().ok_or(Errno::EAGAIN)?;
        let interval = *TimeSpec::from(Duration::from_nanos(interval_ns)).as_ref();
        let times = libc::itimerspec { it_value: interval, it_interval: interval };
        let mut id = std::ptr::null_mut();
        // SAFETY: all zeros is a valid `sigevent`, and every pointer is to a local.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = signal;
            event.sigev_value.sival_ptr = std::ptr::without_provenance_mut(value);
            event.sigev_notify_thread_id = thread as c_int;
            Errno::result(libc::timer_create(cpu_clock(thread), &mut event, &mut id))?;
            let timer = Self(id as usize);
            Errno::result(libc::timer_settime(id, 0, &times, std::ptr::null_mut())).map(|_| timer)
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the id came from `timer_create`, and is deleted once.
        unsafe { libc::timer_delete(self.0 as libc::timer_t) };
    }
}
