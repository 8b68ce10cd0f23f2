//! Memory that is not the program's live objects, or that it holds by mistake.

use super::blame::Suspect;
use super::{Case, FindingKind, Inquiry, count, size, time};
use crate::heap::subscribers;
use crate::memory::parts;
use crate::names::short;
use crate::rank::RankBy;
use crate::{Metric, percent, sum};
use flarewalk_recording::{EMPTY_STACK, Footprint, ProcessId};
use std::collections::BTreeMap;

const MIN_NATIVE_GROWTH_BYTES: u64 = 50_000_000;
const MIN_SUBSCRIBERS: u64 = 100;
const MIN_SUBSCRIBER_BYTES: u64 = 1_000_000;
const MIN_FREE_BYTES: u64 = 100_000_000;
const MIN_FREE_PERCENT: f64 = 60.0;
const MIN_LIMIT_PERCENT: f64 = 90.0;

/// What is neither the runtime's, nor in files or stacks.
fn native_bytes(footprint: &Footprint) -> Option<u64> {
    let it = footprint.parts.filter(|parts| parts.gc_heap > 0)?;
    Some(footprint.resident_bytes.saturating_sub(sum([
        it.gc_heap,
        it.runtime,
        it.stacks,
        it.files,
        it.profiler,
    ])))
}

/// Each level is a time and a size. One step, such as a library's pool, is no leak, and nor is a sawtooth.
fn keeps_rising(levels: Vec<(u64, u64)>) -> bool {
    let [(start, from), .., (end, to)] = levels[..] else { return false };
    let growth = to.saturating_sub(from);
    let rises = levels.windows(2).map(|pair| (pair[1].0, pair[1].1.saturating_sub(pair[0].1)));
    let late = rises.clone().filter(|rise| rise.0 > start.midpoint(end)).map(|rise| rise.1);
    let mut peak = 0;
    rises.filter(|rise| rise.1 > growth / (4 * levels.len() as u64)).count() >= 3
        && sum(late) >= growth / 4
        && levels.iter().all(|&(_, bytes)| {
            peak = bytes.max(peak);
            peak - bytes <= growth / 5
        })
}

impl Inquiry<'_, '_> {
    fn footprints(&self) -> BTreeMap<ProcessId, Vec<&Footprint>> {
        let mut by_process = BTreeMap::<_, Vec<_>>::new();
        self.selection
            .footprints()
            .into_iter()
            .for_each(|it| by_process.entry(it.process).or_default().push(it));
        by_process
    }

    /// It costs no time until memory runs out, so it ranks like the loss of a part of the run.
    fn memory_case(
        &self,
        kind: FindingKind,
        process: ProcessId,
        evidence: String,
        metric: Metric,
    ) -> Case {
        Case {
            kind,
            process,
            cost_us: self.lifetime_us(process) / 4,
            evidence,
            metric,
            suspect: None,
        }
    }

    pub(super) fn native_growth(&self) -> Vec<Case> {
        let began_us = self.selection.range_us().start;
        let kept = self.blame_bytes(
            self.selection.alive(Metric::NativeLive).filter(|it| it.time_us >= began_us),
        );
        let case = |(process, footprints): (ProcessId, Vec<&Footprint>)| {
            let levels: Vec<_> =
                footprints.into_iter().filter_map(|it| Some((native_bytes(it)?, it))).collect();
            let [(from, first), .., (to, last)] = levels[..] else { return None };
            let (growth, span_us) = (to.checked_sub(from)?, last.time_us - first.time_us);
            let [heap_from, heap_to] = [first, last].map(|it| it.parts.unwrap_or_default().gc_heap);
            let suspect =
                kept.get(&process).map(|blame| blame.suspect).filter(|it| it.value >= growth / 5);
            // The samples tell the course more finely.
            let sampled =
                || (0..).zip(self.selection.series(Metric::NativeLive, 16).values).collect();
            let is_leak = growth >= MIN_NATIVE_GROWTH_BYTES.max(from / 10)
                && heap_to.saturating_sub(heap_from) < growth
                && (keeps_rising(levels.iter().map(|(bytes, it)| (it.time_us, *bytes)).collect())
                    || suspect.is_some() && keeps_rising(sampled()));
            is_leak.then_some(())?;
            let mut evidence = format!(
                "In {}, memory outside the runtime rose from {} to {}, and the GC heap went from {} to {}.",
                time(span_us),
                size(from),
                size(to),
                size(heap_from),
                size(heap_to),
            );
            let free =
                last.parts.and_then(|parts| parts.malloc_free).filter(|&free| free >= growth / 2);
            evidence += &match (suspect, free) {
                (Some(it), _) => format!(
                    " About {} from {} here was not freed.",
                    size(it.value),
                    self.type_of(it)
                ),
                (_, Some(free)) => format!(
                    " Of that, {} was freed, and malloc keeps it; a lower MALLOC_TRIM_THRESHOLD_ or MALLOC_ARENA_MAX returns more.",
                    size(free)
                ),
                _ if self.recording.run.native_allocations => {
                    " No one caller of malloc or mmap explains it.".into()
                }
                _ => " `record --native-alloc` shows which code allocates it.".into(),
            };
            Some(Case {
                suspect,
                ..self.memory_case(FindingKind::NativeGrowth, process, evidence, Metric::NativeLive)
            })
        };
        self.footprints().into_iter().filter_map(case).collect()
    }

    pub(super) fn event_leaks(&self) -> Vec<Case> {
        let cases = self.selection.snapshots().filter_map(|snapshot| {
            let events = subscribers(self.recording, snapshot, MIN_SUBSCRIBERS as usize).into_iter();
            let leaks = events.filter(|it| it.objects >= MIN_SUBSCRIBERS && it.bytes >= MIN_SUBSCRIBER_BYTES);
            let mut leaks: Vec<_> = leaks.collect();
            leaks.rank_by(|it| it.bytes);
            let leak = leaks.pop()?;
            let mut evidence = format!(
                "Nothing but {} holds {} objects, such as {} through its handler {}. They keep {} alive.",
                leak.event,
                count(leak.objects),
                self.selection.text(leak.type_name),
                short(self.selection.text(leak.handler.name)),
                size(leak.bytes),
            );
            for other in leaks.iter().rev().take(3) {
                evidence += &format!(" Likewise, {} holds {} with {}.", other.event, count(other.objects), size(other.bytes));
            }
            let allocated = || {
                let blames = self.blame_bytes(self.allocations().filter(|it| it.type_name == leak.type_name));
                blames.get(&snapshot.process).map_or(EMPTY_STACK, |blame| blame.suspect.stack)
            };
            let stack = Some(leak.handler.site).filter(|&site| site != EMPTY_STACK).unwrap_or_else(allocated);
            let suspect = Some(Suspect { type_name: Some(leak.type_name), stack, ..Suspect::default() });
            Some(Case { suspect, ..self.memory_case(FindingKind::EventLeak, snapshot.process, evidence, Metric::Alloc) })
        });
        cases.collect()
    }

    /// Only a full collection tells what is alive, and one alone may come just after a purge.
    pub(super) fn fragmented_heaps(&self) -> Vec<Case> {
        let mut fulls = BTreeMap::<_, Vec<_>>::new();
        for full in
            self.selection.collections().filter(|it| it.generation == 2 && it.promoted_bytes > 0)
        {
            // The runtime does not tell what survives in the pinned object heap, which comes last.
            let older = sum(full.generation_bytes.iter().skip(1).take(3).copied());
            fulls.entry(self.process_of(full.thread)).or_default().push((
                full.time_us,
                older,
                full.promoted_bytes,
            ));
        }
        let cases = fulls.into_iter().filter_map(|(process, mut fulls)| {
            fulls.sort_unstable();
            let is_sparse = |&(_, heap, alive): &(u64, u64, u64)| {
                let free = heap.saturating_sub(alive);
                free >= MIN_FREE_BYTES && percent(free, heap) >= MIN_FREE_PERCENT
            };
            let &[_, (_, heap, alive)] = fulls.last_chunk().filter(|last| last.iter().all(is_sparse))?;
            let evidence = format!(
                "After the last full collection, {} of live objects lay in {} of heap, so {:.0}% is gaps between them.",
                size(alive), size(heap), percent(heap - alive, heap),
            );
            Some(self.memory_case(FindingKind::FragmentedHeap, process, evidence, Metric::Alloc))
        });
        cases.collect()
    }

    pub(super) fn near_limit(&self) -> Vec<Case> {
        let cases = self.footprints().into_iter().filter_map(|(process, footprints)| {
            let (peak, container) = footprints.into_iter().filter_map(|it| Some((it, it.container?))).max_by_key(|it| it.1.used_bytes)?;
            let share = percent(container.used_bytes, container.limit_bytes);
            // A small process is not to blame for its neighbours.
            (share >= MIN_LIMIT_PERCENT && peak.resident_bytes >= container.used_bytes / 4).then_some(())?;
            let largest = parts(peak).into_iter().max_by_key(|part| part.bytes)?;
            let evidence = format!(
                "Its container used {} of {} ({share:.0}%). The process had {} resident, and the largest part was \"{}\" with {}.",
                size(container.used_bytes), size(container.limit_bytes), size(peak.resident_bytes), largest.name, size(largest.bytes),
            );
            let case = self.memory_case(FindingKind::NearLimit, process, evidence, Metric::Alloc);
            Some(Case { cost_us: 2 * case.cost_us, ..case })
        });
        cases.collect()
    }
}
