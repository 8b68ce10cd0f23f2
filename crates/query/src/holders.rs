//! Each lock with those who waited for it and those who held it, and the threads that wait for each other.

use crate::names::thread_name;
use crate::rank::RankBy;
use crate::{Chain, Place, Selection, add};
use flarewalk_recording::{ProcessId, ThreadId, Wait, WaitKind};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Threads that have waited for each other for less than this may be about to go on.
const LEAST_DEADLOCK_US: u64 = 30_000;

/// A line of the program's, as a waiter's or as a holder's.
#[derive(Clone, Serialize)]
pub struct Party<'a> {
    /// For a holder, with what it calls there: `Rates.Reload → Thread.Sleep`.
    pub name: String,
    #[serde(flatten)]
    pub place: Place<'a>,
    /// For a holder, the time for which others waited.
    pub wait_us: u64,
    pub stack: Chain<'a>,
    /// Its longest stretch.
    #[serde(skip)]
    pub longest: &'a Wait,
}

#[derive(Clone, Serialize)]
pub struct Lock<'a> {
    /// By the method that waited longest for it.
    pub name: String,
    pub pid: u32,
    pub count: u64,
    pub wait_us: u64,
    pub max_wait_us: u64,
    pub waiters: Vec<Party<'a>>,
    pub holders: Vec<Party<'a>>,
    #[serde(skip)]
    pub longest: &'a Wait,
}

/// One thread of a deadlock. It waits for a lock that the next one has, and the last for the first's.
#[derive(Clone, Serialize)]
pub struct Deadlocked<'a> {
    pub os_id: u32,
    pub name: String,
    pub method: String,
    #[serde(flatten)]
    pub place: Place<'a>,
    pub stack: Chain<'a>,
    #[serde(skip)]
    pub wait: &'a Wait,
}

/// The cycle as a sentence.
pub fn describe_deadlock(cycle: &[Deadlocked]) -> String {
    let link = |(at, it): (usize, &Deadlocked)| {
        let (next, place) =
            (&cycle[(at + 1) % cycle.len()], it.place.words().map(|at| format!(" ({at})")));
        let (os_id, name, method, place) =
            (it.os_id, &it.name, &it.method, place.unwrap_or_default());
        format!(
            "Thread {os_id} \"{name}\" waits in {method}{place} for a lock that thread {} holds.",
            next.os_id
        )
    };
    cycle.iter().enumerate().map(link).collect::<Vec<_>>().join(" ")
}

impl<'a> Selection<'a> {
    fn lock_of(&self, wait: &Wait) -> (ProcessId, u64) {
        (self.recording.threads[wait.thread as usize].process, wait.lock)
    }

    fn parties(
        &self,
        waits: &[&'a Wait],
        name: impl Fn(Chain) -> Option<String>,
    ) -> Vec<Party<'a>> {
        let (mut by_stack, mut parties) = (BTreeMap::new(), BTreeMap::new());
        for &wait in waits {
            let (sum, longest) = by_stack.entry(wait.stack).or_insert((0, wait));
            add(sum, self.overlap_us(wait.time_us, wait.duration_us));
            *longest = std::cmp::max_by_key(*longest, wait, |it| it.duration_us);
        }
        for (stack, (wait_us, longest)) in by_stack {
            let stack = Chain::new(self.recording, stack);
            let (name, place) =
                (name(stack).unwrap_or_else(|| "[no stack]".into()), stack.own_place());
            let new = Party { name: name.clone(), place, wait_us: 0, stack, longest };
            let party = parties.entry((name, place.line)).or_insert(new);
            add(&mut party.wait_us, wait_us);
            if longest.duration_us > party.longest.duration_us {
                (party.stack, party.longest) = (stack, longest);
            }
        }
        let mut parties: Vec<_> = parties.into_values().collect();
        parties.rank_by(|party| Reverse(party.wait_us));
        parties
    }

    /// The filters choose among the waits, and the holders are those of the waits' threads and times.
    pub fn by_lock(&self) -> Vec<Lock<'a>> {
        let mut locks = BTreeMap::<_, [Vec<&Wait>; 2]>::new();
        let in_range = |wait: &&Wait| self.clip(wait.time_us, wait.duration_us).is_some();
        for wait in self.recording.waits.iter().filter(in_range) {
            if wait.kind() == WaitKind::Lock
                && wait.lock != 0
                && self.has_site(wait.thread, wait.stack, None)
            {
                locks.entry(self.lock_of(wait)).or_default()[0].push(wait);
            }
        }
        locks.values_mut().for_each(|[waits, _]| waits.sort_by_key(|it| (it.thread, it.time_us)));
        for hold in self.recording.holds.iter().filter(in_range) {
            let Some([waits, holds]) = locks.get_mut(&self.lock_of(hold)) else { continue };
            let before = waits
                .partition_point(|it| (Some(it.thread), it.time_us) <= (hold.holder, hold.time_us));
            let is_its = |it: &&&Wait| {
                Some(it.thread) == hold.holder && hold.time_us - it.time_us <= it.duration_us
            };
            holds.extend(waits[..before].last().filter(is_its).map(|_| hold));
        }
        let lock = |((process, _), [waits, holds]): ((ProcessId, u64), [Vec<&'a Wait>; 2])| {
            let longest = *waits.iter().max_by_key(|wait| wait.duration_us)?;
            let waiters = self.parties(&waits, |stack| stack.short_name());
            Some(Lock {
                name: format!("the lock in {}", waiters[0].name),
                pid: self.recording.processes[process as usize].pid,
                count: waits.len() as u64,
                wait_us: crate::sum(waiters.iter().map(|waiter| waiter.wait_us)),
                max_wait_us: self.overlap_us(longest.time_us, longest.duration_us),
                waiters,
                holders: self.parties(&holds, |stack| stack.doing()),
                longest,
            })
        };
        let mut locks: Vec<_> = locks.into_iter().filter_map(lock).collect();
        locks.rank_by(|lock| Reverse(lock.wait_us));
        locks
    }

    /// The cycles among the waits that never ended.
    pub fn deadlocks(&self) -> Vec<Vec<Deadlocked<'a>>> {
        let recording = self.recording;
        let is_stuck = |it: &&Wait| {
            it.unfinished
                && it.duration_us >= LEAST_DEADLOCK_US
                && self.has_process(self.lock_of(it).0)
                && self.clip(it.time_us, it.duration_us).is_some()
        };
        let waits =
            recording.waits.iter().filter(is_stuck).map(|wait| (wait.thread, (wait, wait.holder)));
        let mut waits: BTreeMap<ThreadId, _> = waits.collect();
        for hold in recording.holds.iter().filter(|hold| hold.unfinished) {
            hold.holder.into_iter().for_each(|waiter| {
                _ = waits.entry(waiter).and_modify(|it| it.1 = Some(hold.thread))
            });
        }
        let describe = |wait: &&'a Wait| {
            let (thread, stack) =
                (&recording.threads[wait.thread as usize], Chain::new(recording, wait.stack));
            let (name, method) =
                (thread_name(thread).into_owned(), stack.short_name().unwrap_or_default());
            Deadlocked { os_id: thread.os_id, name, method, place: stack.own_place(), stack, wait }
        };
        let mut cycles = Vec::new();
        while let Some(mut next) = waits.keys().next().copied().map(Some) {
            let mut path: Vec<&Wait> = Vec::new();
            while let Some((wait, holder)) = next.and_then(|thread| waits.remove(&thread)) {
                path.push(wait);
                next = holder;
            }
            let start = path
                .iter()
                .position(|wait| Some(wait.thread) == next)
                .filter(|at| at + 1 < path.len());
            cycles.extend(start.map(|start| path[start..].iter().map(describe).collect()));
        }
        cycles
    }
}
