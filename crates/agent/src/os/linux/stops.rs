//! Keeps the stops that the agent asks the runtime for from harming native code.
//!
//! The runtime sends `SIGRTMIN` to each thread that it sees in managed code. By the time that it arrives,
//! the thread may have entered a call such as `poll`, which then fails with `EINTR`, or moved to a
//! coroutine's stack, which overflows. So during such a stop, the runtime's `pthread_kill` sets a CPU
//! timer instead, and at the next tick the agent's handler raises `SIGRTMIN` if that is safe.

use super::signal;
use super::tasks::{cpu_ns, thread_of_clock};
use super::timer::{EVERY_TICK_NS, Timer, tick_ns};
use crate::{lock, runtime};
use flarewalk_clr::profiling::Info;
use flarewalk_protocol::Terms;
use flarewalk_ring::linux::{now_ns, stop_signal};
use std::collections::btree_map::{BTreeMap, Entry};
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, Once};
use std::time::Duration;

static TIMERS_ALLOWED: AtomicBool = AtomicBool::new(false);
/// How many stops are under way. It falls only while `TIMERS` is locked.
static STOPS: AtomicUsize = AtomicUsize::new(0);
/// One for each thread that the runtime has signalled in those stops, with its CPU clock at that time.
static TIMERS: Mutex<BTreeMap<u32, (Timer, u64)>> = Mutex::new(BTreeMap::new());
/// The signal that they send.
static SIGNAL: AtomicI32 = AtomicI32::new(0);
/// What the runtime is told of a signal that a timer may never bring. From .NET 9 on, it would
/// take success as a promise, and never signal that thread again. Before .NET 6, it aborts at an error.
/// Those between take either answer.
static ANSWER: AtomicI32 = AtomicI32::new(0);
/// The runtime spins between two tries, and so could keep the thread off its core at the tick.
const PAUSE: Duration = Duration::from_micros(50);
/// A thread that runs for so many ticks without a timer's signal must have it blocked.
const PATIENT_TICKS: u64 = 8;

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
    lock(&TIMERS).contains_key(&thread).then(|| stop_signal::arrival_ns(thread))
}

/// Runs `work`, which asks the runtime to stop its threads.
pub fn stopping<T>(info: Info, work: impl FnOnce() -> T) -> T {
    let Some(signal) = TIMERS_ALLOWED.load(Relaxed).then(signal::claim).flatten() else {
        return work();
    };
    SIGNAL.store(signal, Relaxed);
    signal::take_stops_on_own_stack();
    static TAKE_OVER: Once = Once::new();
    TAKE_OVER.call_once(|| take_over(info));
    STOPS.fetch_add(1, Relaxed);
    let result = work();
    let mut timers = lock(&TIMERS);
    if STOPS.fetch_sub(1, Relaxed) == 1 {
        timers.clear();
    }
    result
}

fn take_over(info: Info) {
    ANSWER.store(if info.runtime_version()[0] >= 8 { libc::EAGAIN } else { 0 }, Relaxed);
    stop_signal::raise_only_if(is_still_wanted);
    let hook = pthread_kill as *const () as usize;
    // SAFETY: the hook has the function's signature, and the agent is never unloaded.
    _ = unsafe {
        flarewalk_malloc_hook::redirect_import(info.code_address(), "pthread_kill", hook)
    };
}

/// What the runtime calls in place of the C library's.
unsafe extern "C" fn pthread_kill(thread: libc::pthread_t, signal: c_int) -> c_int {
    let mut clock = 0;
    // SAFETY: the caller gives a thread that it may signal.
    unsafe {
        let is_deferred = STOPS.load(Relaxed) > 0
            && signal == libc::SIGRTMIN()
            && libc::pthread_getcpuclockid(thread, &mut clock) == 0
            && signal_at_each_tick(thread_of_clock(clock)).is_some();
        if is_deferred { ANSWER.load(Relaxed) } else { libc::pthread_kill(thread, signal) }
    }
}

fn signal_at_each_tick(thread: u32) -> Option<()> {
    let mut timers = lock(&TIMERS);
    (STOPS.load(Relaxed) > 0).then_some(())?;
    let now_ns = cpu_ns(thread)?;
    match timers.entry(thread) {
        Entry::Vacant(entry) => {
            let timer =
                Timer::start(thread, EVERY_TICK_NS, SIGNAL.load(Relaxed), stop_signal::MARK);
            entry.insert((timer.ok()?, now_ns));
        }
        Entry::Occupied(entry) => {
            let is_recent = |then_ns| now_ns.wrapping_sub(then_ns) < PATIENT_TICKS * tick_ns();
            (is_recent(entry.get().1) || is_recent(stop_signal::arrival_ns(thread)))
                .then_some(())?;
            drop(timers);
            std::thread::sleep(PAUSE);
        }
    }
    Some(())
}

/// For the handler. By the tick, a thread that is ending may have left the runtime, and the handler of
/// .NET 9 and 10 crashes on such a one.
fn is_still_wanted() -> bool {
    STOPS.load(Relaxed) > 0 && runtime::in_callback().is_some_and(Info::knows_this_thread)
}
