//! What holds requests up: a lock's holder, a deadlock, one cause of a tail, and the thread pool.

use super::blame::Suspect;
use super::{Case, FindingKind, Inquiry, count, time};
use crate::{Chain, Metric, describe_deadlock};
use flarewalk_recording::{StackId, Wait};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const MIN_HOLD_US: u64 = 100_000;
const MIN_HELD_UP_US: u64 = 250_000;
/// A lock that is held once before this is setting something up.
const START_UP_US: u64 = 3_000_000;
const MIN_TAIL_US: u64 = 100_000;
const MIN_POOL_DELAY_US: u64 = 50_000;
const MIN_STARVED_US: u64 = 400_000;
const MIN_BLOCKED_US: u64 = 250_000;

fn suspect(stack: StackId) -> Option<Suspect> {
    Some(Suspect { stack, ..Suspect::default() })
}

impl Inquiry<'_, '_> {
    pub(super) fn deadlocks(&self) -> Vec<Case> {
        let case = |cycle: Vec<crate::Deadlocked>| Case {
            kind: FindingKind::Deadlock,
            process: self.process_of(cycle[0].wait.thread),
            cost_us: u64::MAX,
            evidence: describe_deadlock(&cycle),
            metric: Metric::Lock,
            suspect: suspect(cycle[0].stack.id),
        };
        self.selection.deadlocks().into_iter().map(case).collect()
    }

    pub(super) fn long_holders(&self) -> Vec<Case> {
        let recording = self.recording;
        let case = |lock: crate::Lock| {
            let holder = lock.holders.first().filter(|it| it.stack.own_entry().is_some())?;
            let (longest, process) = (holder.longest, self.process_of(holder.longest.thread));
            let is_long = |it: &&Wait| it.lock == longest.lock && it.duration_us >= MIN_HOLD_US;
            let last_start_us =
                recording.waits.iter().filter(is_long).map(|it| it.time_us).max()?;
            let first_end_us = recording
                .waits
                .iter()
                .filter(is_long)
                .map(|it| crate::sum([it.time_us, it.duration_us]))
                .min()?;
            let is_late = recording.run.attached
                || longest.time_us.saturating_sub(self.life(process).start) > START_UP_US;
            let is_plain = holder.wait_us >= MIN_HELD_UP_US.max(lock.wait_us / 2)
                && longest.duration_us >= MIN_HOLD_US;
            // A wait that never ends is a deadlock, or as yet unknown.
            (is_plain && !lock.longest.unfinished && (is_late || last_start_us > first_end_us)).then(|| Case {
                kind: FindingKind::LongLockHolder,
                process,
                cost_us: holder.wait_us,
                evidence: format!(
                    "Threads waited {} times for {}, for {} together and up to {}. For {} of that, it was held by {}.",
                    count(lock.count), lock.name, time(lock.wait_us), time(lock.max_wait_us), time(holder.wait_us), holder.name,
                ),
                metric: Metric::Blocking,
                suspect: suspect(holder.stack.id),
            })
        };
        let locks = self.selection.by_lock().into_iter();
        locks.take_while(|lock| lock.wait_us >= MIN_HELD_UP_US).take(20).filter_map(case).collect()
    }

    pub(super) fn slow_tails(&self) -> Vec<Case> {
        if self.recording.requests.is_empty() {
            return Vec::new();
        }
        let mut endpoints = self.selection.endpoints();
        endpoints.retain(|endpoint| endpoint.count >= 20);
        let case = |tail: crate::Tail| {
            let cause = tail.differences.first()?;
            // A lock and the pool have findings of their own, which name who is to blame.
            let stack = cause.part.stack.filter(|it| {
                it.own_entry().is_some() && cause.part.kind != crate::PartKind::Lock
            })?;
            let excess_us = tail.slow_us.saturating_sub(tail.typical_us);
            let is_one_cause = cause.explains >= 2
                && cause.excess_us() >= (excess_us / 4 * 3).max(MIN_TAIL_US / 2);
            (is_one_cause && tail.slowest.duration_us >= MIN_TAIL_US).then(|| Case {
                kind: FindingKind::SlowTail,
                process: tail.slowest.process,
                cost_us: cause.excess_us().saturating_mul(tail.slow),
                evidence: format!(
                    "{} takes {} as a rule, and up to {} (request {}). Its {} slowest spend {} {} on average, where the others spend {}.",
                    tail.endpoint, time(tail.typical_us), time(tail.slowest.duration_us), tail.slowest.id, tail.slow,
                    time(cause.part.duration_us), cause.part.what, time(cause.typical_us),
                ),
                metric: if cause.part.kind == crate::PartKind::Awaiting { Metric::Await } else { Metric::Wall },
                suspect: suspect(stack.id),
            })
        };
        self.selection.tails(&endpoints).into_iter().filter_map(case).collect()
    }

    /// Work has waited in the pool's queue, while the pool's threads were blocked in the program's code.
    pub(super) fn queued_work(&self) -> Vec<Case> {
        let (recording, selection) = (self.recording, self.selection);
        let mut delays = BTreeMap::<_, Vec<_>>::new();
        for it in &recording.readings {
            if it.pool_delay_us >= MIN_POOL_DELAY_US && selection.has_time(it.time_us) {
                let spans = delays.entry(it.process).or_default();
                let end_us = spans.last().map_or(0, |last: &Range<u64>| last.end).min(it.time_us);
                spans.push(it.time_us.saturating_sub(it.pool_delay_us).max(end_us)..it.time_us);
            }
        }
        let samples = recording.samples.iter().take_while(|_| !delays.is_empty()).filter(|it| {
            it.blocked
                && recording.threads[it.thread as usize].name == super::waiting::POOL_THREAD
                && selection.has_site(it.thread, it.stack, None)
        });
        let blames = self.blame(samples.filter_map(|it| {
            let (spans, end_us) = (
                delays.get(&self.process_of(it.thread))?,
                crate::sum([it.time_us, it.wall_us.into()]),
            );
            let next = spans
                .get(spans.partition_point(|span| span.end <= it.time_us))
                .filter(|span| span.start < end_us);
            next.and(Chain::new(recording, it.stack).own_entry())
                .map(|_| (it.thread, it.stack, None, it.wall_us.into()))
        }));
        let cases = blames.into_iter().filter_map(|(process, blame)| {
            let delay_us = crate::sum(delays[&process].iter().map(|span| span.end - span.start));
            (delay_us >= MIN_STARVED_US && blame.suspect.threads >= 2 && blame.suspect.value >= delay_us).then(|| Case {
                kind: FindingKind::StarvedPool,
                process,
                cost_us: blame.suspect.value / blame.suspect.threads,
                evidence: format!(
                    "For {}, work was waiting for a thread of the pool. Meanwhile {} of its threads were blocked here, for {} together.",
                    time(delay_us), blame.suspect.threads, time(blame.suspect.value),
                ),
                metric: Metric::Wall,
                suspect: Some(blame.suspect),
            })
        });
        cases.collect()
    }

    pub(super) fn blocked_requests(&self) -> Vec<Case> {
        let (recording, selection) = (self.recording, self.selection);
        if recording.requests.is_empty() {
            return Vec::new();
        }
        let (states, mut requests) = (self.task_waits(), BTreeMap::<_, BTreeSet<_>>::new());
        // A span outside any request may be that of `Main`, which is free to block.
        let spans: BTreeSet<_> =
            recording.requests.iter().filter(|it| it.status == 0).map(|it| it.endpoint).collect();
        let blames = self.blame(recording.samples.iter().filter_map(|it| {
            let labels = recording.labels_of(it.stack);
            // It spins before it blocks, and on a busy machine its yields can take the whole wait.
            let is_stuck = states[it.stack as usize].waits_for_task
                && labels.endpoint.is_some_and(|name| !spans.contains(&name))
                && selection.has_site(it.thread, it.stack, None);
            let span = is_stuck.then(|| selection.clip(it.time_us, it.wall_us.into()))??;
            requests.entry(self.culprits[it.stack as usize]).or_default().insert(labels.request);
            Some((it.thread, it.stack, None, span.end - span.start))
        }));
        let cases = blames.into_iter().filter_map(|(process, blame)| {
            let suspect = blame.suspect;
            let endpoint = selection.text(recording.labels_of(suspect.stack).endpoint?);
            let seen = requests[&self.culprits[suspect.stack as usize]].len() as u64;
            (suspect.value >= MIN_BLOCKED_US && seen >= 2).then(|| Case {
                kind: FindingKind::BlockedRequest,
                process,
                cost_us: suspect.value,
                evidence: format!(
                    "At least {} requests, such as those of {endpoint}, kept their thread here to wait for a task, for {} together.",
                    count(seen), time(suspect.value),
                ),
                metric: Metric::Wall,
                suspect: Some(suspect),
            })
        });
        cases.collect()
    }
}
