//! Collections that cost too much, told apart by what set them off.

use super::blame::Blame;
use super::{Case, FindingKind, Inquiry, count, is_managed, size, time};
use crate::rank::RankBy;
use crate::{Metric, percent, sum};
use flarewalk_recording::{Collection, Engine, Heap, Pause, ProcessId};
use std::collections::BTreeMap;

const MIN_COLLECTIONS: u64 = 5;
const MIN_PAUSE_US: u64 = 100_000;

const MIN_LARGE_COLLECTIONS: u64 = 10;
const MIN_LARGE_BYTES: u64 = 100_000_000;
/// How many times over the large object heap must have been allocated, so that it is not growth.
const MIN_TURNOVER: u64 = 4;
const LARGE_HEAP: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    SmallObjects,
    LargeObjects,
    Call,
    Other,
}

fn cause(collection: &Collection) -> Cause {
    match collection.reason.as_str() {
        "small allocation" | "out of small object space" => Cause::SmallObjects,
        "large allocation" | "out of large object space" => Cause::LargeObjects,
        "induced" | "induced, compacting" | "induced, aggressive" => Cause::Call,
        _ => Cause::Other,
    }
}

fn pause_us(collection: &Collection) -> u64 {
    sum(collection.pauses.iter().map(|pause| pause.duration_us))
}

impl<'a> Inquiry<'_, 'a> {
    fn caused_by(&self, wanted: Cause) -> impl Iterator<Item = &'a Collection> {
        self.selection.collections().filter(move |collection| cause(collection) == wanted)
    }

    fn blame_pauses(
        &self,
        collections: impl Iterator<Item = &'a Collection>,
    ) -> BTreeMap<ProcessId, Blame> {
        self.blame(collections.map(|c| (c.thread, c.stack, None, pause_us(c))))
    }

    pub(super) fn gc_pauses(&self) -> Vec<Case> {
        let mut blames = self.blame_pauses(self.caused_by(Cause::SmallObjects));
        blames.retain(|&process, paused| {
            paused.events >= MIN_COLLECTIONS
                && paused.value >= MIN_PAUSE_US.max(self.lifetime_us(process) / 10)
        });
        if blames.is_empty() {
            return Vec::new();
        }
        // On a crowded machine, a pause is mostly the wait for threads that have no core.
        let collecting_us = self.cpu_in_pauses();
        blames.retain(|&process, _| {
            let (at, lifetime_us) = (process as usize, self.lifetime_us(process));
            let engine = self.recording.processes[at].engine();
            !matches!(engine, Engine::CpuTimer | Engine::PerfEvents)
                || collecting_us[at] >= self.cpu_us[at].min(lifetime_us) / 10
        });

        let allocated = self.blame_bytes(self.allocations());
        let cases = blames.into_iter().map(|(process, paused)| {
            let mut evidence = format!(
                "{} collections paused it for {}.",
                count(paused.events),
                self.time_and_share(process, paused.value),
            );
            let allocated = allocated.get(&process);
            if let Some(&Blame { suspect, value, .. }) = allocated {
                evidence += &format!(
                    " It allocated {}, about {:.0}% of that as {} here.",
                    size(value),
                    percent(suspect.value, value),
                    self.type_of(suspect),
                );
            }
            let (kind, suspect) = (FindingKind::GcPauses, allocated.unwrap_or(&paused).suspect);
            let (cost_us, metric) = (paused.value, Metric::Alloc);
            Case { kind, process, cost_us, evidence, metric, suspect: Some(suspect) }
        });
        cases.collect()
    }

    /// By process, the CPU time of the samples that were taken in native code during a pause.
    fn cpu_in_pauses(&self) -> Vec<u64> {
        let recording = self.recording;
        let mut pauses: Vec<Vec<&Pause>> = vec![Vec::new(); recording.processes.len()];
        for collection in self.caused_by(Cause::SmallObjects) {
            pauses[self.process_of(collection.thread) as usize].extend(&collection.pauses);
        }
        pauses.iter_mut().for_each(|pauses| pauses.rank_by(|pause| pause.time_us));
        self.cpu_by_process(recording.samples.iter().filter(|s| {
            let pauses = &pauses[self.process_of(s.thread) as usize];
            let taken_us = s.time_us.saturating_add(s.wall_us.into());
            let begun = || &pauses[..pauses.partition_point(|pause| pause.time_us <= taken_us)];
            recording.walk(s.stack).next().is_some_and(|leaf| !is_managed(recording, leaf.frame))
                && begun().last().is_some_and(|last| taken_us - last.time_us <= last.duration_us)
        }))
    }

    pub(super) fn large_object_churn(&self) -> Vec<Case> {
        let allocated = self.blame_bytes(self.allocations().filter(|a| a.heap() == Heap::Large));
        let mut peak_bytes = vec![0; self.recording.processes.len()];
        for collection in self.caused_by(Cause::LargeObjects) {
            let peak = &mut peak_bytes[self.process_of(collection.thread) as usize];
            *peak = collection.generation_bytes.get(LARGE_HEAP).copied().unwrap_or(0).max(*peak);
        }
        let blames = self.blame_pauses(self.caused_by(Cause::LargeObjects));
        let cases = blames.into_iter().filter_map(|(process, paused)| {
            let Blame { suspect, value: bytes, .. } = *allocated.get(&process)?;
            let is_churn = paused.events >= MIN_LARGE_COLLECTIONS
                && self.per_second(process, paused.events) >= 0.5
                && bytes >= MIN_LARGE_BYTES
                && bytes / MIN_TURNOVER >= peak_bytes[process as usize];
            is_churn.then(|| Case {
                kind: FindingKind::LargeObjectChurn,
                process,
                cost_us: paused.value,
                evidence: format!(
                    "{} of large objects set off {} collections, which paused the program for {}. \
                     About {:.0}% was {} from here.",
                    size(bytes),
                    count(paused.events),
                    time(paused.value),
                    percent(suspect.value, bytes),
                    self.type_of(suspect),
                ),
                metric: Metric::Alloc,
                suspect: Some(suspect),
            })
        });
        cases.collect()
    }

    /// A collection that a tool asks for, as for a heap snapshot, has no managed caller.
    pub(super) fn induced_collections(&self) -> Vec<Case> {
        let called =
            self.caused_by(Cause::Call).filter(|c| self.culprits[c.stack as usize].is_some());
        let cases = self.blame_pauses(called).into_iter().filter_map(|(process, paused)| {
            let is_habit = self.per_second(process, paused.events) >= 0.1;
            (paused.events >= MIN_COLLECTIONS && is_habit).then(|| Case {
                kind: FindingKind::InducedCollections,
                process,
                cost_us: paused.value,
                evidence: format!(
                    "It asked for {} collections, {} of them here, which paused it for {}.",
                    count(paused.events),
                    count(paused.suspect.events),
                    self.time_and_share(process, paused.value),
                ),
                metric: Metric::Wall,
                suspect: Some(paused.suspect),
            })
        });
        cases.collect()
    }
}
