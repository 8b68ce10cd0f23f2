//! A heap that grows although the program does the same work throughout.
//!
//! Growth alone proves nothing, since a compiler or a loader builds up its data until it ends. But
//! such a program passes through phases, and allocates other types late than early.

use super::{Case, FindingKind, Inquiry, count, size, time};
use crate::rank::RankBy;
use crate::{Metric, add, percent, sum};
use flarewalk_recording::{ProcessId, TextId};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

const MIN_FULL_COLLECTIONS: usize = 3;
const MIN_GROWTH_BYTES: u64 = 30_000_000;
/// How much of the early and the late allocations must be alike, by type.
const MIN_LIKENESS_PERCENT: f64 = 75.0;

/// What survived a full collection.
#[derive(Clone, Copy)]
struct Level {
    time_us: u64,
    bytes: u64,
}

/// Bytes by type in the first and in the last third of a span.
type Thirds = FxHashMap<TextId, [u64; 2]>;

impl Inquiry<'_, '_> {
    pub(super) fn heap_growth(&self) -> Vec<Case> {
        let mut levels = BTreeMap::<ProcessId, Vec<Level>>::new();
        for c in self.selection.collections().filter(|c| c.generation == 2) {
            if let Some((_, older)) = c.generation_bytes.split_first() {
                // The sizes include free space, and serve only for a runtime that tells nothing else.
                let bytes = Some(c.promoted_bytes).filter(|&bytes| bytes > 0);
                let level = Level {
                    time_us: c.time_us,
                    bytes: bytes.unwrap_or(sum(older.iter().copied())),
                };
                levels.entry(self.process_of(c.thread)).or_default().push(level);
            }
        }
        levels.retain(|&process, levels| {
            levels.rank_by(|level| level.time_us);
            keeps_rising(levels, self.life(process))
        });
        if levels.is_empty() {
            return Vec::new();
        }

        let mut thirds = BTreeMap::<ProcessId, Thirds>::new();
        for a in self.allocations() {
            let process = self.process_of(a.thread);
            let Some([first, .., last]) = levels.get(&process).map(Vec::as_slice) else { continue };
            if (first.time_us..=last.time_us).contains(&a.time_us) {
                let third_us = (last.time_us - first.time_us) / 3;
                let [early, late] =
                    thirds.entry(process).or_default().entry(a.type_name).or_default();
                if a.time_us <= first.time_us + third_us {
                    add(early, a.bytes);
                } else if a.time_us >= last.time_us - third_us {
                    add(late, a.bytes);
                }
            }
        }
        thirds.retain(|_, thirds| likeness_percent(thirds) >= MIN_LIKENESS_PERCENT);

        let metric = if self.recording.run.live { Metric::Live } else { Metric::Alloc };
        let blames = match metric {
            Metric::Live => self.blame_bytes(self.selection.alive(metric)),
            _ => self.blame_bytes(self.allocations()),
        };
        let cases = thirds.into_keys().map(|process| {
            let levels = &levels[&process];
            let (first, last) = (levels[0], levels[levels.len() - 1]);
            let mut evidence = format!(
                "Over {} full collections in {} of steady work, what survived rose from {} to {}.",
                count(levels.len() as u64),
                time(last.time_us - first.time_us),
                size(first.bytes),
                size(last.bytes),
            );
            let suspect = blames.get(&process).map(|blame| blame.suspect);
            if let Some(suspect) = suspect {
                let (name, bytes) = (self.type_of(suspect), size(suspect.value));
                evidence += &match metric {
                    Metric::Live => format!(" About {bytes} of {name} from here is still alive."),
                    _ => format!(
                        " This code allocates most ({name}), but only `record --live` shows whose \
                         objects stay."
                    ),
                };
            }
            // It costs no time until memory runs out, so it ranks like a loss of a quarter.
            let (kind, cost_us) = (FindingKind::HeapGrowth, self.lifetime_us(process) / 4);
            Case { kind, process, cost_us, evidence, metric, suspect }
        });
        cases.collect()
    }
}

fn keeps_rising(levels: &[Level], life: Range<u64>) -> bool {
    let [first, .., last] = *levels else { return false };
    let (span_us, lifetime_us) = (last.time_us - first.time_us, life.end - life.start);
    let growth = last.bytes.saturating_sub(first.bytes);
    // Where the heap stood halfway, on the line between the collections before and after.
    let halfway_us = first.time_us + span_us / 2;
    let halfway = levels.windows(2).find(|pair| pair[1].time_us > halfway_us).map(|pair| {
        let part = percent(halfway_us - pair[0].time_us, pair[1].time_us - pair[0].time_us) / 100.0;
        pair[0].bytes as f64 * (1.0 - part) + pair[1].bytes as f64 * part
    });
    let mut peak = 0;
    levels.len() >= MIN_FULL_COLLECTIONS
        && growth >= MIN_GROWTH_BYTES.max(first.bytes / 4)
        && span_us >= lifetime_us / 3
        && last.time_us >= life.start + lifetime_us / 2
        && halfway.is_some_and(|bytes| last.bytes as f64 - bytes >= growth as f64 / 4.0)
        && levels.iter().all(|level| {
            peak = level.bytes.max(peak);
            peak - level.bytes <= growth / 5
        })
}

fn likeness_percent(thirds: &Thirds) -> f64 {
    let [early, late] = [0, 1].map(|third| sum(thirds.values().map(|bytes| bytes[third])));
    thirds.values().map(|bytes| percent(bytes[0], early).min(percent(bytes[1], late))).sum()
}
