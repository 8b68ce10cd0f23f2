//! Threads that wait when they should work.

use super::{Case, FindingKind, Inquiry, count, fold_stacks, is_own, time};
use crate::plumbing::bare_name;
use crate::{Metric, add};
use flarewalk_recording::{FrameId, ProcessId, Recording, WaitKind};
use std::collections::BTreeMap;

pub(super) const POOL_THREAD: &str = ".NET TP Worker";
const MIN_STARVED_US: u64 = 250_000;
const MIN_LOCK_WAIT_US: u64 = 250_000;

#[derive(Clone, Copy)]
enum Part {
    Other,
    Pool,
    /// `Parallel` and PLINQ wait for their own tasks, by design.
    Parallel,
    TaskWait,
    /// Own code, or a task that runs inside a wait for it.
    Work,
}

#[derive(Clone, Copy, Default)]
pub(super) struct State {
    on_pool: bool,
    in_parallel: bool,
    pub waits_for_task: bool,
}

fn part(recording: &Recording, frame: FrameId) -> Part {
    let name = &recording.frames[frame as usize].name;
    let name = if name.starts_with("System.") { bare_name(name) } else { String::new() };
    let rest = name.strip_prefix("System.Threading.").unwrap_or(&name);
    let starts = |starts: &[&str]| starts.iter().any(|start| rest.starts_with(start));
    if starts(&["PortableThreadPool.WorkerThread.", "ThreadPoolWorkQueue.Dispatch"]) {
        Part::Pool
    } else if starts(&["Tasks.Parallel.", "Tasks.TaskReplicator", "System.Linq.Parallel"]) {
        Part::Parallel
    } else if starts(&[
        "Tasks.Task.InternalWait",
        "Tasks.Task.SpinThenBlocking",
        "Tasks.Task.WaitA",
    ]) && !starts(&["Tasks.Task.WaitAsync"])
    {
        Part::TaskWait
    } else if starts(&["Tasks.Task.Execute"]) || is_own(recording, frame) {
        Part::Work
    } else {
        Part::Other
    }
}

/// At a moment, a change in the number of blocked pool threads and in that of all pool threads.
type Turn = (u64, i32, i32);

impl Inquiry<'_, '_> {
    /// For each stack.
    pub(super) fn task_waits(&self) -> Vec<State> {
        let step = |state: State, part| match part {
            Part::Other => state,
            Part::Pool => State { on_pool: true, ..state },
            Part::Parallel => State { in_parallel: true, ..state },
            Part::TaskWait => State { waits_for_task: !state.in_parallel, ..state },
            Part::Work => State { on_pool: state.on_pool, ..State::default() },
        };
        fold_stacks(self.recording, |frame| part(self.recording, frame), step)
    }

    /// Goes by blocked samples, which every runtime has and which hold waits that never ended.
    pub(super) fn starved_pool(&self) -> Vec<Case> {
        let (recording, selection, states) = (self.recording, self.selection, self.task_waits());
        let mut is_pool_thread: Vec<_> =
            recording.threads.iter().map(|thread| thread.name == POOL_THREAD).collect();
        let mut turns = BTreeMap::<ProcessId, Vec<Turn>>::new();
        let blames = self.blame(recording.samples.iter().filter_map(|s| {
            let state = states[s.stack as usize];
            // With async callers, a stack's root may be another thread's.
            is_pool_thread[s.thread as usize] |= state.on_pool && !recording.run.awaits;
            let is_stuck = s.blocked && is_pool_thread[s.thread as usize] && state.waits_for_task;
            let is_stuck = is_stuck && selection.has_site(s.thread, s.stack, None);
            let span = is_stuck.then(|| selection.clip(s.time_us, s.wall_us.into()))??;
            let turns = turns.entry(self.process_of(s.thread)).or_default();
            turns.extend([(span.start, 1, 0), (span.end, -1, 0)]);
            Some((s.thread, s.stack, None, span.end - span.start))
        }));
        for thread in recording.threads.iter().filter(|thread| is_pool_thread[thread.id as usize]) {
            if let Some(turns) = turns.get_mut(&thread.process) {
                turns.extend([(thread.start_us, 0, 1), (thread.end_us.unwrap_or(u64::MAX), 0, -1)]);
            }
        }

        let cores = recording.run.cores;
        let cases = turns.into_iter().filter_map(|(process, turns)| {
            let (starved_us, most) = starvation(turns, cores.max(2).into());
            let blame = blames[&process];
            (starved_us >= MIN_STARVED_US.max(self.lifetime_us(process) / 20)).then(|| Case {
                kind: FindingKind::SyncOverAsync,
                process,
                cost_us: starved_us,
                evidence: format!(
                    "Most of the pool's threads, up to {most} at once, were blocked on tasks for \
                     {}. Together they waited {}.",
                    self.time_and_share(process, starved_us),
                    time(blame.value),
                ),
                metric: Metric::Wall,
                suspect: Some(blame.suspect),
            })
        });
        cases.collect()
    }

    pub(super) fn contended_locks(&self) -> Vec<Case> {
        let selection = self.selection;
        let waits = (self.recording.waits.iter()).filter(|w| {
            w.kind() == WaitKind::Lock
                && !w.spinning
                && !w.unfinished
                && selection.has_site(w.thread, w.stack, None)
        });
        let blames = self.blame(waits.filter_map(|w| {
            let span = selection.clip(w.time_us, w.duration_us)?;
            Some((w.thread, w.stack, None, span.end - span.start))
        }));
        let cases = blames.into_iter().filter_map(|(process, blame)| {
            let (suspect, lifetime_us) = (blame.suspect, self.lifetime_us(process));
            let least_us = MIN_LOCK_WAIT_US.max(lifetime_us.max(self.cpu_us[process as usize]) / 4);
            // Threads that each wait once are waiting for something to be set up.
            (suspect.value >= least_us && suspect.events > suspect.threads).then(|| Case {
                kind: FindingKind::ContendedLock,
                process,
                cost_us: suspect.value / suspect.threads,
                evidence: format!(
                    "Threads waited here {} times, for {} together, in a run of {}.",
                    count(suspect.events),
                    time(suspect.value),
                    time(lifetime_us),
                ),
                metric: Metric::Lock,
                suspect: Some(suspect),
            })
        });
        cases.collect()
    }
}

/// For how long at least `least` threads, and half the pool, were blocked; and the most at once.
fn starvation(mut turns: Vec<Turn>, least: i64) -> (u64, i64) {
    turns.sort_unstable();
    let (mut blocked, mut alive, mut starved_us, mut most) = (0, 0, 0, 0);
    for (&(time_us, more_blocked, more_alive), next) in turns.iter().zip(&turns[1..]) {
        blocked += i64::from(more_blocked);
        alive += i64::from(more_alive);
        if blocked >= least && 2 * blocked > alive && next.0 > time_us {
            add(&mut starved_us, next.0 - time_us);
            most = most.max(blocked);
        }
    }
    (starved_us, most)
}
