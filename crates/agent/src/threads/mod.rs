//! Follows every thread of the process: starts its sampler, and looks at it while it is blocked.

mod managed;
mod names;
mod pace;
mod safepoint;

pub use managed::{destroyed, forget_names, named};

use crate::events::sites;
use crate::lock;
use crate::os::{self, MAX_ROUND_HZ, Sampling, Task, Tasks, ThreadSampler};
use crate::output::{send, send_about};
use flarewalk_clr::profiling::{Info, Thread};
use flarewalk_protocol::{Activity, DEFAULT_RATE_HZ, Message, Sampler, Settings, Terms};
use flarewalk_ring::os::{current_thread, now_ns};
use pace::Pace;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A thread often names itself just after it starts, and seldom later.
const EARLY_POLLS: u32 = 3;
/// Each poll of a sleeper is a system call. Where there are more threads than this, those that have
/// slept through `DORMANT_POLLS` take turns, of at most `MAX_STRIDE` rounds.
const THREADS_PER_STRIDE: usize = 256;
const DORMANT_POLLS: u32 = 10;
const MAX_STRIDE: usize = 8;
/// So often, a round looks at every thread even if none seems to have run, and reads their names.
const SWEEP_NS: u64 = 500_000_000;

static WATCHER: Mutex<Option<Arc<Watcher>>> = Mutex::new(None);

/// Sets whom threads report their start and their end to.
pub fn set_watcher(watcher: Option<Arc<Watcher>>) {
    *lock(&WATCHER) = watcher;
}

fn watcher() -> Option<Arc<Watcher>> {
    lock(&WATCHER).clone()
}

thread_local! {
    static EXIT: Exit = const { Exit };
    static IS_SPARE: Cell<bool> = const { Cell::new(false) };
}

/// Has this thread's time counted as the profiler's, should it become a managed one.
pub fn mark_as_spare() {
    IS_SPARE.set(true);
}

/// Reads a thread's clocks for the last time, which nobody can do once it has gone.
struct Exit;

impl Drop for Exit {
    fn drop(&mut self) {
        os::end_exit_turn();
        if os::is_recording()
            && !os::other_threads_were_killed()
            && let Some(watcher) = watcher()
        {
            watcher.leave(current_thread());
        }
    }
}

pub fn assigned(thread: Thread, os_thread: u32) {
    if os_thread == current_thread()
        && let Some(watcher) = watcher()
    {
        let _ = EXIT.try_with(|_| ());
        // The recording of an attach begins with the first round, which finds all that live by then.
        if watcher.from_start || watcher.rounds.load(Ordering::Relaxed) > 0 {
            watcher.join(os_thread, false, IS_SPARE.get());
        }
    }
    managed::assigned(thread, os_thread);
}

/// Sends a message with another thread's stack, if that thread is blocked. It waits for no poll.
pub fn send_if_blocked(id: u32, message: &Message) -> Option<()> {
    let watcher = watcher()?;
    let thread = lock(&watcher.watched).get(&id).cloned()?;
    thread.try_lock().ok()?.task.send_if_blocked(&watcher.tasks, message)
}

struct Watched {
    id: u32,
    /// It is one of the agent's.
    own: bool,
    sampler: Option<ThreadSampler>,
    task: Task,
    os_name: String,
    polls: u32,
    /// How many polls in a row found that it had not run.
    quiet_polls: u32,
    /// It has reported its own end, but the kernel may list it a little longer.
    left: bool,
    /// The safepoint engine has failed to take its stack.
    is_owed_a_walk: bool,
}

pub struct Watcher {
    /// `None` for the safepoint engine.
    sampling: Option<Sampling>,
    rate_hz: u32,
    from_start: bool,
    tasks: Tasks,
    watched: Mutex<FxHashMap<u32, Arc<Mutex<Watched>>>>,
    own_thread: AtomicU32,
    rounds: AtomicUsize,
    /// How many of the program's threads had run, in this round so far.
    restless: AtomicU32,
    was_restless: AtomicBool,
    pace: Mutex<Pace>,
    /// The least time before the next round.
    rest: Mutex<Duration>,
    sweep_due_ns: AtomicU64,
    stopped: AtomicBool,
}

impl Watcher {
    pub fn new(settings: &Settings, terms: Terms, from_start: bool) -> Result<Self, String> {
        Ok(Self {
            sampling: (!settings.safepoint)
                .then(|| Sampling::new(settings.rate_hz, terms))
                .transpose()?,
            rate_hz: if settings.safepoint {
                safepoint::rate_hz(settings.rate_hz)
            } else {
                settings.rate_hz.clamp(1, MAX_ROUND_HZ)
            },
            rest: Mutex::default(),
            from_start,
            tasks: Tasks::open()?,
            watched: Mutex::default(),
            own_thread: AtomicU32::new(if from_start { 0 } else { current_thread() }),
            rounds: AtomicUsize::new(0),
            restless: AtomicU32::new(0),
            pace: Mutex::new(Pace::new(settings.rate_hz <= DEFAULT_RATE_HZ)),
            sweep_due_ns: AtomicU64::new(0),
            was_restless: AtomicBool::new(true),
            stopped: AtomicBool::new(false),
        })
    }

    /// The sampler in use, its rate, and why perf events are not used if they were needed.
    pub fn method(&self) -> (Sampler, u32, Option<i32>) {
        self.sampling.as_ref().map_or((Sampler::Safepoint, self.rate_hz, None), Sampling::method)
    }

    /// Catches up with the threads that were started and named before the agent was loaded.
    pub fn recover_names(&self, info: Info) {
        managed::recover(info, &self.tasks);
    }

    pub fn adopt_this_thread(&self) {
        self.own_thread.store(current_thread(), Ordering::Relaxed);
        os::prepare_to_watch();
    }

    /// Jittered, so that the polls cannot keep step with a periodic program.
    pub fn next_interval(&self) -> Duration {
        let mean = if self.sampling.is_some() && !os::ROUNDS_SAMPLE {
            let restless = self.restless.swap(0, Ordering::Relaxed);
            self.was_restless.store(restless > 0, Ordering::Relaxed);
            lock(&self.pace).next(restless)
        } else {
            (Duration::from_secs(1) / self.rate_hz).max(std::mem::take(&mut lock(&self.rest)))
        };
        mean.mul_f64(0.7 + 0.6 * (now_ns() % 1009) as f64 / 1009.0)
    }

    fn join(&self, id: u32, earlier: bool, is_spare: bool) {
        let mut watched = lock(&self.watched);
        if watched.contains_key(&id) || self.stopped.load(Ordering::Relaxed) {
            return;
        }
        let Some((task, clocks)) = self.tasks.find(id) else { return };
        let own = is_spare || id == self.own_thread.load(Ordering::Relaxed);
        send_about(id, &Message::ThreadStarted { clocks, earlier, own });
        let sampler = self.sampling.as_ref().filter(|_| !own).map(|sampling| sampling.start(id));
        let thread = Watched {
            id,
            own,
            sampler,
            task,
            os_name: String::new(),
            polls: 0,
            quiet_polls: 0,
            left: false,
            is_owed_a_walk: false,
        };
        watched.insert(id, Arc::new(Mutex::new(thread)));
    }

    fn leave(&self, id: u32) {
        let Some(thread) = lock(&self.watched).get(&id).cloned() else { return };
        let mut thread = lock(&thread);
        thread.sampler = None;
        self.send_os_name(&mut thread);
        if thread.own {
            self.send_clocks(&thread);
        }
        thread.left = true;
        sites::report();
        send(&Message::ThreadEnded(thread.task.clocks(&self.tasks)));
    }

    fn all(&self) -> Vec<Arc<Mutex<Watched>>> {
        lock(&self.watched).values().cloned().collect()
    }

    pub fn stop_sampling(&self) {
        self.stopped.store(true, Ordering::Relaxed);
        self.all().iter().for_each(|thread| lock(thread).sampler = None);
        self.sampling.iter().for_each(Sampling::stop);
    }

    /// One round. A `thorough` one also checks what seldom changes.
    pub fn poll(&self, thorough: bool, last: bool) {
        let sweeps = last || thorough && now_ns() >= self.sweep_due_ns.load(Ordering::Relaxed);
        if sweeps {
            self.sweep_due_ns.store(now_ns() + SWEEP_NS, Ordering::Relaxed);
        }
        if !self.was_restless.load(Ordering::Relaxed) && !self.tasks.have_run(sweeps) {
            return;
        }
        let round = self.rounds.fetch_add(1, Ordering::Relaxed);
        let first = round == 0;
        let known = lock(&self.watched).len();
        if self.tasks.may_have_new(known, thorough) {
            self.tasks
                .list()
                .into_iter()
                .for_each(|id| self.join(id, first && !self.from_start, false));
        }
        if first {
            managed::send_names();
        }
        let moved = !last && self.sampling.as_ref().is_some_and(Sampling::leave_a_taken_signal);
        let mut unwalked = Vec::new();
        // A sleeper that wakes is sampled at once by its timer, unless the polls are the samples.
        let polls_sample = self.sampling.is_none() || os::ROUNDS_SAMPLE;
        let stride = if last || polls_sample {
            1
        } else {
            known.div_ceil(THREADS_PER_STRIDE).clamp(1, MAX_STRIDE)
        };
        for shared in self.all() {
            let mut thread = lock(&shared);
            if moved && thread.sampler.is_some() {
                thread.sampler = self.sampling.as_ref().map(|sampling| sampling.start(thread.id));
            }
            let its_turn = (round + thread.id as usize).is_multiple_of(stride);
            if thread.quiet_polls >= DORMANT_POLLS && !thread.left && !its_turn {
                continue;
            }
            if !self.poll_thread(&mut thread, sweeps, last, || unwalked.push(shared.clone())) {
                lock(&self.watched).remove(&thread.id);
            }
        }
        if !unwalked.is_empty() {
            *lock(&self.rest) = safepoint::sample(&unwalked, &self.tasks);
        }
    }

    /// Whether the thread is still there. For one that needs a snapshot, it calls `walk_later`.
    fn poll_thread(
        &self,
        thread: &mut Watched,
        sweeps: bool,
        last: bool,
        walk_later: impl FnOnce(),
    ) -> bool {
        let id = thread.id;
        let Some(cpu_ns) = thread.task.cpu_ns() else {
            if !thread.left {
                sites::report();
                send_about(id, &Message::ThreadEnded(None));
            }
            return false;
        };
        let own = thread.own;
        if thread.left
            || own && !sweeps
            || !thread.is_owed_a_walk && thread.task.is_still_blocked(&self.tasks, cpu_ns)
        {
            thread.quiet_polls = thread.quiet_polls.saturating_add((!own).into());
            return true;
        }
        thread.quiet_polls = 0;
        thread.polls = thread.polls.saturating_add(1);
        if sweeps || thread.polls <= EARLY_POLLS {
            self.send_os_name(thread);
        }
        if !own && self.sampling.is_some() {
            self.restless.fetch_add(1, Ordering::Relaxed);
            thread.task.observe(&self.tasks, cpu_ns, || managed::runtime_id(id));
        } else if !own && !last {
            walk_later();
        } else {
            self.send_clocks(thread);
        }
        true
    }

    fn send_clocks(&self, thread: &Watched) {
        if let Some(clocks) = thread.task.clocks(&self.tasks) {
            let activity = Activity::Running;
            send_about(thread.id, &Message::Observed { clocks, activity, snapshot: None });
        }
    }

    fn send_os_name(&self, thread: &mut Watched) {
        if let Some(name) = self.tasks.name(thread.id).filter(|name| *name != thread.os_name) {
            thread.os_name.clone_from(&name);
            send_about(thread.id, &Message::ThreadNamed { name, managed: false });
        }
    }
}
