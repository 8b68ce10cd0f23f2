//! Where there are no perf events, has running threads stopped for their samples.
//!
//! A thread is traced only for that moment. The rest of the time its signals do not pass through
//! the profiler, set-uid programs keep their rights, and a debugger can attach. Each stop in
//! progress has a thread of its own here, so a target that is slow to stop delays no other, and
//! when that thread or the whole profiler ends, the kernel lets the target go.

use super::deep::Piece;
use super::task::{Counts, Task};
use super::unloadable::Unloadable;
use flarewalk_ring::Capture;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

const MOST_AT_ONCE: usize = 256;
const STOPPER_STACK_BYTES: usize = 256 << 10;

pub struct Request {
    pub process: u32,
    pub task: Arc<Task>,
    /// The main thread's.
    pub stack_base: u64,
    /// The core that it last ran on.
    pub core: u64,
    pub libraries: Unloadable,
}

pub struct Sample {
    pub capture: Capture,
    pub stack: Piece,
    pub counts: Counts,
    /// It had just woken and was waiting for a core, so this is not where it spends CPU time.
    pub waking: bool,
    /// How long it took to complete the call that the stop had cut short.
    pub completion: Duration,
    /// Whether the libraries of the request were still in place.
    pub in_place: bool,
}

pub enum Miss {
    /// It blocked first.
    NotRunning,
    /// A debugger has it, or a sandbox forbids ptrace.
    Refused,
    Died,
}

pub type Outcome = (Request, Result<Sample, Miss>);

/// The threads that do the stopping, started as they are needed.
pub struct Stoppers<T> {
    idle: Arc<Mutex<Vec<Sender<Request>>>>,
    outcomes: Sender<T>,
    give_up: Arc<AtomicBool>,
}

impl<T: From<Outcome> + Send + 'static> Stoppers<T> {
    pub fn new(outcomes: Sender<T>) -> Self {
        Self { idle: Arc::default(), outcomes, give_up: Arc::default() }
    }

    /// Has the calls that are still being completed return with what they have done so far.
    pub fn give_up(&self) {
        self.give_up.store(true, Ordering::Relaxed);
    }

    /// Whether the request was taken, in which case an outcome follows.
    pub fn request(&self, request: Request) -> bool {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        match idle {
            Some(stopper) => stopper.send(request).is_ok(),
            None => Arc::weak_count(&self.idle) < MOST_AT_ONCE && self.start(request),
        }
    }

    fn start(&self, mut request: Request) -> bool {
        let (idle, outcomes) = (Arc::downgrade(&self.idle), self.outcomes.clone());
        let give_up = self.give_up.clone();
        let serve = move || {
            loop {
                let sample = sample(&request, &give_up);
                // Ending this thread is the one way to hand a dead tracee back to its parent.
                let idle = idle.upgrade().filter(|_| !matches!(sample, Err(Miss::Died)));
                let (sender, next) = mpsc::channel();
                match idle {
                    Some(idle) => idle.lock().unwrap_or_else(PoisonError::into_inner).push(sender),
                    None => drop(sender),
                }
                _ = outcomes.send((request, sample).into());
                let Ok(next) = next.recv() else { return };
                request = next;
            }
        };
        let thread = std::thread::Builder::new().name("stopper".into());
        thread.stack_size(STOPPER_STACK_BYTES).spawn(serve).is_ok()
    }
}

#[cfg(target_arch = "x86_64")]
use super::stop::sample;

/// See [`crate::arch::CAN_STOP`].
#[cfg(target_arch = "aarch64")]
fn sample(_: &Request, _: &AtomicBool) -> Result<Sample, Miss> {
    Err(Miss::Refused)
}
