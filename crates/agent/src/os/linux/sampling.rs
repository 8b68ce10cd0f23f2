//! Has the kernel signal each thread as it uses CPU time.
//!
//! A CPU timer never interrupts a system call. A perf event that counts user time alone has the
//! same virtue, at a higher rate and a higher cost. The collector opens those, so that they take
//! none of the program's descriptors, and sends SIGURG alone. With neither, no signal is safe to send.

mod guard;

pub(super) use guard::action;
pub use guard::fault_handled;

use super::timer::{EVERY_TICK_NS, Timer, tick_ns};
use crate::os::send;
use flarewalk_protocol::{Message, Sampler, Terms};
use flarewalk_ring::linux::{self, on_signal};
use nix::errno::Errno;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

const SECOND_NS: u64 = 1_000_000_000;

pub struct Sampling {
    signal: AtomicI32,
    timer_ns: Option<u64>,
    perf_events: bool,
    rate_hz: u32,
    perf_errno: Option<i32>,
    complained: AtomicBool,
}

impl Sampling {
    pub fn new(wanted_hz: u32, terms: Terms) -> Result<Self, String> {
        let signal = claim_signal()
            .ok_or("it handles every signal that sampling could use; try `--engine safepoint`")?;
        let tick_ns = tick_ns();
        let period_ns = SECOND_NS / u64::from(wanted_hz.max(1));
        let too_fast = period_ns < tick_ns && wanted_hz > flarewalk_protocol::DEFAULT_RATE_HZ;
        let perf_wanted = too_fast || terms.avoid_timers;
        let perf_events = perf_wanted && terms.perf_errno.is_none() && signal == libc::SIGURG;
        guard::raise(signal);
        linux::ring().inspect(|ring| ring.set_wants_signals(perf_events));
        let every_tick = period_ns < 2 * tick_ns;
        // A timer fires a little late, so it is set a little short.
        let timer_ns = if every_tick { EVERY_TICK_NS } else { period_ns / 100 * 97 };
        Ok(Self {
            signal: signal.into(),
            timer_ns: (!terms.avoid_timers).then_some(timer_ns),
            perf_events,
            rate_hz: if every_tick && !perf_events {
                ((SECOND_NS + tick_ns / 2) / tick_ns) as u32
            } else {
                wanted_hz
            },
            perf_errno: terms.perf_errno.filter(|_| too_fast),
            complained: false.into(),
        })
    }

    pub fn method(&self) -> (Sampler, u32, Option<i32>) {
        let (sampler, rate_hz) = match (self.perf_events, self.timer_ns) {
            (true, _) => (Sampler::PerfEvents, self.rate_hz),
            (false, Some(_)) => (Sampler::CpuTimer, self.rate_hz),
            (false, None) => (Sampler::None, 0),
        };
        (sampler, rate_hz, self.perf_errno)
    }

    /// The timer runs beside a perf event too, since only it sees time in the kernel.
    pub fn start(&self, thread: u32) -> ThreadSampler {
        let signal = self.signal.load(Ordering::Relaxed);
        let timer =
            self.timer_ns.map(|timer_ns| Timer::start(thread, timer_ns, signal, 0)).transpose();
        let thread_is_gone = matches!(timer, Err(Errno::EINVAL | Errno::ESRCH));
        if let Err(error) = &timer
            && !thread_is_gone
            && !self.complained.swap(true, Ordering::Relaxed)
        {
            send(&Message::Note(format!(
                "Some threads are not sampled ({error}). Raise `ulimit -i`."
            )));
        }
        ThreadSampler { _timer: timer.ok().flatten() }
    }

    /// If the program has put its own handler on the signal, moves to another and says so.
    /// Every thread's sampler must then be started again.
    pub fn leave_a_taken_signal(&self) -> bool {
        let taken =
            handler(self.signal.load(Ordering::Relaxed)) != Some(on_signal as *const () as usize);
        if taken {
            stop_perf_events();
        }
        let free = taken.then(claim_signal).flatten();
        free.into_iter().for_each(|signal| self.signal.store(signal, Ordering::Relaxed));
        guard::raise(self.signal.load(Ordering::Relaxed));
        free.is_some()
    }

    /// Call it once no thread is sampled any more.
    pub fn stop(&self) {
        stop_perf_events();
        guard::lower();
    }
}

fn stop_perf_events() {
    linux::ring().inspect(|ring| ring.set_wants_signals(false));
}

/// Samples a thread until it is dropped.
pub struct ThreadSampler {
    _timer: Option<Timer>,
}

fn handler(signal: c_int) -> Option<usize> {
    guard::action(signal).map(|action| action.sa_sigaction)
}

/// SIGURG comes first: a stray one is ignored by default, it never piles up on a thread that
/// blocks it, and few programs use it. The handler stays for good, so a late signal is harmless.
fn claim_signal() -> Option<c_int> {
    let ours = on_signal as *const () as usize;
    let mut candidates =
        [libc::SIGURG].into_iter().chain((libc::SIGRTMIN() + 8..libc::SIGRTMAX() - 2).rev());
    let signal = candidates.find(|&signal| {
        handler(signal).is_some_and(|found| found == ours || found == libc::SIG_DFL)
    })?;
    // A library written in Go takes SIGURG in this way. Its code runs on stacks of a few kilobytes,
    // so every handler must then use the signal stack. Otherwise the thread's own is the safer one.
    let tiny_stacks = guard::action(libc::SIGURG).is_some_and(|it| guard::wants_signal_stack(&it));
    let stack = if tiny_stacks { libc::SA_ONSTACK } else { 0 };
    // SAFETY: `on_signal` is a handler for `SA_SIGINFO`.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = ours;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | stack;
        libc::sigfillset(&mut action.sa_mask);
        (libc::sigaction(signal, &action, std::ptr::null_mut()) == 0).then_some(signal)
    }
}
