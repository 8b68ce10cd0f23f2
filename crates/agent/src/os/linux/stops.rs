//! Keeps the stops that the agent asks the runtime for from breaking the program's blocking calls.
//!
//! The runtime sends `SIGRTMIN` to each thread that it sees in managed code. The thread may have entered
//! a call such as `poll` by the time that it arrives, and the call then fails with `EINTR`. So during
//! such a stop, the runtime's `pthread_kill` sets a CPU timer, which brings the signal at the next tick.

use super::sampling::action;
use super::tasks::{cpu_clock, thread_of_clock};
use super::timer::{Timer, tick_ns};
use crate::lock;
use flarewalk_clr::profiling::Info;
use flarewalk_protocol::Terms;
use flarewalk_ring::linux::{clock_ns, now_ns, stop_signal};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, Once};
use std::time::Duration;

static TIMERS_ALLOWED: AtomicBool = AtomicBool::new(false);
static STOPS: AtomicUsize = AtomicUsize::new(0);
/// By thread. A timer outlives its stop, and the recording, since the runtime sends a thread no other
/// signal until this one has arrived.
static TIMERS: Mutex<BTreeMap<u32, Timer>> = Mutex::new(BTreeMap::new());
/// The threads that the runtime has signalled in this stop.
static SIGNALLED: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

pub fn prepare_stops(terms: Terms) {
    TIMERS_ALLOWED.store(!terms.avoid_timers, Relaxed);
}

/// The time between the moments at which the threads can be stopped, if that is not at any moment.
pub fn stop_period() -> Option<Duration> {
    TIMERS_ALLOWED.load(Relaxed).then(|| Duration::from_nanos(tick_ns()))
}

/// Sleeps until `lead` before such a moment, so that the threads that stop first need not wait long.
pub fn await_stop_moment(lead: Duration) {
    // Ticks fall on the multiples of their period.
    if let Some(period_ns) = stop_period().map(|period| period.as_nanos() as u64) {
        let past_ns = (now_ns() + lead.as_nanos() as u64) % period_ns;
        std::thread::sleep(Duration::from_nanos(period_ns - past_ns));
    }
}

/// If a thread has had to wait for a signal in this stop, its CPU clock when one last arrived.
pub fn told_to_stop_ns(thread: u32) -> Option<u64> {
    lock(&SIGNALLED).contains(&thread).then(|| stop_signal::arrival_ns(thread))
}

/// Runs `work`, which asks the runtime to stop its threads.
pub fn stopping<T>(info: Info, work: impl FnOnce() -> T) -> T {
    if !TIMERS_ALLOWED.load(Relaxed) {
        return work();
    }
    // A handler that is installed later may pass on to this one, so this one stays, and a second
    // round of it would make a loop.
    static TAKE_OVER: Once = Once::new();
    TAKE_OVER.call_once(|| _ = take_over(info));
    STOPS.fetch_add(1, Relaxed);
    let result = work();
    STOPS.fetch_sub(1, Relaxed);
    lock(&SIGNALLED).clear();
    lock(&TIMERS).retain(|&thread, _| clock_ns(cpu_clock(thread)).is_some());
    result
}

fn take_over(info: Info) -> Option<()> {
    let mut action = action(libc::SIGRTMIN()).filter(|found| {
        found.sa_flags & libc::SA_SIGINFO != 0
            && ![libc::SIG_DFL, libc::SIG_IGN].contains(&found.sa_sigaction)
    })?;
    stop_signal::pass_on_to(action.sa_sigaction);
    action.sa_sigaction = stop_signal::handler as *const () as usize;
    // SAFETY: the new handler is one for `SA_SIGINFO`, and has been given the one to go on to.
    (unsafe { libc::sigaction(libc::SIGRTMIN(), &action, std::ptr::null_mut()) } == 0)
        .then_some(())?;
    let hook = pthread_kill as *const () as usize;
    // SAFETY: the hook has the function's signature, and the agent is never unloaded.
    unsafe { flarewalk_malloc_hook::redirect_import(info.code_address(), "pthread_kill", hook) }
        .ok()
}

/// What the runtime calls in place of the C library's.
unsafe extern "C" fn pthread_kill(thread: libc::pthread_t, signal: c_int) -> c_int {
    let mut clock = 0;
    // SAFETY: the caller gives a thread that it may signal.
    unsafe {
        let is_deferred = STOPS.load(Relaxed) > 0
            && signal == libc::SIGRTMIN()
            && libc::pthread_getcpuclockid(thread, &mut clock) == 0
            && signal_at_next_tick(thread_of_clock(clock)).is_some();
        if is_deferred { 0 } else { libc::pthread_kill(thread, signal) }
    }
}

fn signal_at_next_tick(thread: u32) -> Option<()> {
    lock(&SIGNALLED).insert(thread);
    // Before .NET 8 the runtime asks again and again, and then the timer is still there.
    let set = |timer: &Timer| timer.set(1, 0).ok();
    let mut timers = lock(&TIMERS);
    if timers.get(&thread).and_then(set).is_none() {
        let timer = Timer::new(thread, libc::SIGRTMIN(), stop_signal::mark()).ok()?;
        set(&timer)?;
        timers.insert(thread, timer);
    }
    Some(())
}
