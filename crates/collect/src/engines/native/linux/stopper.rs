//! Where there are no perf events, takes one sample of a running thread: seize, interrupt, copy, detach.
//!
//! A thread is traced only for that moment. The rest of the time its signals do not pass through
//! the profiler, set-uid programs keep their rights, and a debugger can attach. Each stop in
//! progress has a thread of its own here, so a target that is slow to stop delays no other, and
//! when that thread or the whole profiler ends, the kernel lets the target go.

use super::deep::Piece;
use super::resume;
use super::task::{Counts, State, Task};
use super::unloadable::Unloadable;
use crate::arch::Registers;
use crate::os::seccomp::Filter;
use crate::os::trace::{self, Stop};
use flarewalk_ring::Capture;
use nix::errno::Errno;
use nix::libc;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

const MOST_AT_ONCE: usize = 256;
const LONGEST_SPIN: Duration = Duration::from_micros(60);
const STOPPER_STACK_BYTES: usize = 256 << 10;

static MAY_TRACE: LazyLock<bool> = LazyLock::new(|| Filter::own().is_safe(&[libc::SYS_ptrace]));

pub struct Request {
    pub process: u32,
    pub task: Arc<Task>,
    /// The main thread's.
    pub stack_base: u64,
    /// The thread's own, or empty if that is not known.
    pub stack: std::ops::Range<u64>,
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

fn sample(request: &Request, give_up: &AtomicBool) -> Result<Sample, Miss> {
    if !*MAY_TRACE {
        return Err(Miss::Refused);
    }
    let task = &request.task;
    let before = task.counts().ok_or(Miss::NotRunning)?;
    if !matches!(task.state(), State::Running) {
        return Err(Miss::NotRunning);
    }
    let thread = Pid::from_raw(task.id as i32);
    match ptrace::seize(thread, Options::PTRACE_O_TRACEEXIT | Options::PTRACE_O_TRACESYSGOOD) {
        Ok(()) => {}
        Err(Errno::ESRCH) => return Err(Miss::NotRunning),
        Err(_) if task.is_zombie() => return Err(Miss::NotRunning),
        Err(_) => return Err(Miss::Refused),
    }
    // Waking up would take longer than the sample. On this same core, though, it cannot stop until
    // this thread sleeps.
    let spin = if request.core == trace::own_core() { Duration::ZERO } else { LONGEST_SPIN };
    ptrace::interrupt(thread).map_err(|_| Miss::Died)?;
    // The id changes if the thread was in `execve`.
    let sleep_from = Instant::now() + spin;
    let (thread, stop) = trace::wait_for_stop(|| Instant::now() < sleep_from).ok_or(Miss::Died)?;

    // The target stands still from here to the detach.
    let registers = Registers(ptrace::getregs(thread).map_err(|_| Miss::Died)?);
    let (stop, completion) =
        resume::finish_call(task, thread, stop, &registers, give_up).ok_or(Miss::Died)?;
    let counts = task.counts();
    let capture =
        Capture { cpu_ns: counts.unwrap_or_default().clocks.cpu_ns, ..registers.capture() };
    let known = Some(request.stack.clone()).filter(|stack| stack.contains(&capture.sp()));
    let stack = task.copy_stack(&capture, &known.unwrap_or_else(|| stack_of(request, &registers)));
    let in_place = request.libraries.are_in_place(task.id, capture.pc, &stack);
    trace::detach(thread, stop).map_err(|_| Miss::Died)?;

    let counts = counts.filter(|_| stop != Stop::Exit).ok_or(Miss::NotRunning)?;
    let waking = counts.turns != before.turns && is_wait(registers.call());
    Ok(Sample { capture, stack, counts, waking, completion, in_place })
}

fn stack_of(request: &Request, registers: &Registers) -> std::ops::Range<u64> {
    let stack = request.task.stack(registers.capture().sp(), request.stack_base);
    // musl sets no robust list until it needs one, but its descriptor is above the stack too.
    let by_descriptor =
        registers.thread_pointer().saturating_sub(1 << 30)..registers.thread_pointer();
    if stack == (0..0) { by_descriptor } else { stack }
}

/// The calls that do little but wait.
fn is_wait(call: i64) -> bool {
    use libc::*;
    [
        SYS_futex,
        SYS_nanosleep,
        SYS_clock_nanosleep,
        SYS_restart_syscall,
        SYS_poll,
        SYS_ppoll,
        SYS_select,
        SYS_pselect6,
        SYS_epoll_wait,
        SYS_epoll_pwait,
        SYS_epoll_pwait2,
        SYS_wait4,
        SYS_waitid,
        SYS_pause,
        SYS_rt_sigsuspend,
        SYS_rt_sigtimedwait,
    ]
    .contains(&call)
}
