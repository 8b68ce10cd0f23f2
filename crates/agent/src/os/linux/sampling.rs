//! Has the kernel signal each thread as it uses CPU time.
//!
//! A CPU timer never interrupts a system call. A perf event that counts user time alone has the
//! same virtue, at a higher rate and a higher cost. The collector opens those, so that they take
//! none of the program's descriptors, and sends SIGURG alone. With neither, no signal is safe to send.

use super::signal;
use super::timer::{EVERY_TICK_NS, Timer, tick_ns};
use crate::os::send;
use flarewalk_protocol::{Message, Sampler, Terms};
use flarewalk_ring::linux;
use nix::errno::Errno;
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
        let signal = signal::claim()
            .ok_or("it handles every signal that sampling could use; try `--engine safepoint`")?;
        let tick_ns = tick_ns();
        let period_ns = SECOND_NS / u64::from(wanted_hz.max(1));
        let too_fast = period_ns < tick_ns && wanted_hz > flarewalk_protocol::DEFAULT_RATE_HZ;
        let perf_wanted = too_fast || terms.avoid_timers;
        let perf_events = perf_wanted && terms.perf_errno.is_none() && signal == libc::SIGURG;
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
        let claimed = signal::claim();
        let is_taken = claimed != Some(self.signal.load(Ordering::Relaxed));
        if is_taken {
            stop_perf_events();
        }
        claimed.inspect(|&signal| self.signal.store(signal, Ordering::Relaxed)).is_some()
            && is_taken
    }

    /// Call it once no thread is sampled any more.
    pub fn stop(&self) {
        stop_perf_events();
    }
}

fn stop_perf_events() {
    linux::ring().inspect(|ring| ring.set_wants_signals(false));
}

/// Samples a thread until it is dropped.
pub struct ThreadSampler {
    _timer: Option<Timer>,
}
