//! The thread that follows the processes, a round at a time.

use super::event::{Event, Outbox};
use super::family::{Job, parentage};
use super::process::{Followed, Tools};
use super::{Blocks, Scope};
use flarewalk_ring::os::now_ns;
use flarewalk_windows::{Process, prepare_to_watch};
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Between two rounds with nothing to sample, and at the least between two searches of the system's list.
const CALM: Duration = Duration::from_millis(20);
/// Searches take at most one part in this many of the time.
const SEARCH_SHARE: u32 = 50;

pub struct Tracer {
    ending: Arc<AtomicBool>,
    rounds: Option<JoinHandle<()>>,
    outbox: Outbox,
    job: Option<Arc<Job>>,
}

impl Tracer {
    pub fn start(pid: u32, rate_hz: u32, scope: Scope, _: Option<Blocks>) -> io::Result<Self> {
        let job = (!scope.attached).then(|| Job::around(pid).ok().map(Arc::new)).flatten();
        let (ending, outbox) = (Arc::<AtomicBool>::default(), Outbox::default());
        let mut rounds = Rounds {
            scope,
            job: job.clone(),
            members: BTreeMap::new(),
            next_search: Some(Instant::now()),
            tools: Tools::new(),
            outbox: outbox.clone(),
        };
        rounds.add(Process::open(pid)?, scope.attached);
        if scope.attached {
            let elders = parentage().into_iter().filter(|&(_, parent)| parent == pid);
            let elders = elders.filter_map(|(child, _)| Process::open(child).ok());
            rounds.members.extend(elders.map(|it| (it.id, Member::LeftOut(it))));
        }
        let (period, is_ending) = (Duration::from_secs(1) / rate_hz, ending.clone());
        let thread = std::thread::Builder::new().name("tracer".into());
        let rounds = Some(thread.spawn(move || rounds.run(period, &is_ending))?);
        Ok(Self { ending, rounds, outbox, job })
    }

    pub fn drain(&self) -> Vec<(u32, Event)> {
        self.outbox.take()
    }

    /// Whether every followed process has ended, and all was drained.
    pub fn is_done(&self) -> bool {
        self.rounds.as_ref().is_none_or(JoinHandle::is_finished) && self.outbox.is_empty()
    }

    /// The CPU time of the launched command and all under it.
    pub fn launched_cpu_us(&self) -> u64 {
        self.job.as_ref().map_or(0, |job| job.cpu_us())
    }

    /// Ends the sampling. The last events are then ready to drain.
    pub fn stop(&mut self) {
        self.ending.store(true, Relaxed);
        _ = self.rounds.take().map(JoinHandle::join);
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.stop();
    }
}

enum Member {
    Sampled(Box<Followed>),
    /// Its children are still ours.
    WithAgent(Process),
    /// A child from before an attach.
    LeftOut(Process),
}

impl Member {
    fn process(&self) -> &Process {
        match self {
            Self::Sampled(followed) => &followed.process,
            Self::WithAgent(process) | Self::LeftOut(process) => process,
        }
    }
}

struct Rounds {
    scope: Scope,
    job: Option<Arc<Job>>,
    members: BTreeMap<u32, Member>,
    /// With a job there is only one, for the children that came before it.
    next_search: Option<Instant>,
    tools: Tools,
    outbox: Outbox,
}

impl Rounds {
    fn run(mut self, period: Duration, ending: &AtomicBool) {
        prepare_to_watch();
        let has_work = |member: &Member| !matches!(member, Member::LeftOut(_));
        let mut due = Instant::now();
        while !ending.load(Relaxed) && self.members.values().any(has_work) {
            if Instant::now() >= due {
                let began = Instant::now();
                self.find_children();
                if !self.outbox.is_full() {
                    self.poll();
                }
                let samples = self.members.values().any(|it| matches!(it, Member::Sampled(_)));
                // Jittered, so that the polls cannot keep step with a periodic program.
                let jitter = 0.7 + 0.6 * (now_ns() / 100 % 1009) as f64 / 1009.0;
                let interval = if samples { period } else { CALM }.mul_f64(jitter);
                // A round that outlasts its interval must still leave the program some time.
                due = (began + interval).max(Instant::now() + interval / 2);
            }
            std::thread::sleep(due.saturating_duration_since(Instant::now()).min(CALM));
        }
        for (pid, member) in self.members {
            if let Member::Sampled(followed) = member {
                self.outbox.add(pid, followed.finish());
            }
        }
    }

    fn add(&mut self, process: Process, earlier: bool) {
        self.members.insert(process.id, Member::Sampled(Box::new(Followed::new(process, earlier))));
    }

    fn find_children(&mut self) {
        for pid in self.job.as_ref().map(|job| job.members()).unwrap_or_default() {
            if !self.members.contains_key(&pid) {
                Process::open(pid)
                    .into_iter()
                    .filter(Process::is_alive)
                    .for_each(|it| self.add(it, false));
            }
        }
        let Some(began) = self.next_search.map(|due| due.max(Instant::now())) else { return };
        if began > Instant::now() {
            return;
        }
        for (pid, parent) in parentage() {
            let parent = self.members.get(&parent).filter(|it| !matches!(it, Member::LeftOut(_)));
            if let Some(parent) = parent.filter(|_| !self.members.contains_key(&pid))
                && let Ok(child) = Process::open(pid)
                && child.is_alive()
                && child.birth() >= parent.process().birth()
            {
                _ = self.job.as_ref().map(|job| job.add(pid));
                self.add(child, false);
            }
        }
        let pause = (began.elapsed() * SEARCH_SHARE).max(CALM);
        self.next_search = self.job.is_none().then(|| began + pause);
    }

    fn poll(&mut self) {
        for (pid, member) in std::mem::take(&mut self.members) {
            let member = match member {
                Member::Sampled(followed) if !followed.process.is_alive() => {
                    self.outbox.add(pid, followed.finish());
                    continue;
                }
                Member::Sampled(mut followed) => {
                    followed.list_libraries();
                    if !self.scope.attached && followed.is_dotnet() {
                        let (process, events) = followed.hand_over();
                        self.outbox.add(pid, events);
                        Member::WithAgent(process)
                    } else {
                        followed.poll(&mut self.tools);
                        self.outbox.add(pid, followed.take_events());
                        Member::Sampled(followed)
                    }
                }
                other if other.process().is_alive() => other,
                _ => continue,
            };
            self.members.insert(pid, member);
        }
    }
}
