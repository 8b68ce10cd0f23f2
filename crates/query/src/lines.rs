//! Figures per line and per file of source. Recursion counts once.

use crate::rank::RankBy;
use crate::{Label, Metric, Selection, add};
use flarewalk_recording::{
    ChecksumKind, FileId, FrameId, Origin, Recording, Stack, StackId, TextId,
};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// In the unit of the metric.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LineValues {
    /// Of the stacks whose leaf is here.
    pub self_value: u64,
    /// Of the stacks whose deepest frame with source is here: the self value, and what is spent in
    /// callees that have none. A library whose debug files give only line numbers has none.
    pub innermost_value: u64,
    /// Of the stacks that pass through here.
    pub total_value: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TierTotal<'a> {
    pub tier: &'a str,
    pub values: LineValues,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line<'a> {
    pub file: FileId,
    pub line: u32,
    /// The heaviest of the methods on the line, which has several if it holds a lambda.
    pub frame: FrameId,
    pub values: LineValues,
    /// Empty for native code.
    pub tiers: Vec<TierTotal<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileTotal {
    pub file: FileId,
    pub values: LineValues,
}

/// Rows are by the larger of innermost and self value, then by total.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lines<'a> {
    /// Of all selected stacks.
    pub total: u64,
    /// Of the stacks that have source. The innermost values of all methods' lines add up to it.
    pub located_value: u64,
    pub files: Vec<FileTotal>,
    pub lines: Vec<Line<'a>>,
}

/// Why the recording has no lines, and how to get them. `None` if it has some.
pub fn missing_lines(recording: &Recording) -> Option<&'static str> {
    recording.locations.is_empty().then_some(
        "the recording has no source lines; record with a portable PDB beside or embedded in each \
         assembly, or with DWARF (`-g`) in native code. `flarewalk symbols` adds a PDB's afterwards",
    )
}

fn has_source(recording: &Recording, entry: &Stack) -> bool {
    entry.location.is_some_and(|id| {
        let file = &recording.files[recording.locations[id as usize].file as usize];
        let module = Label::Frame(entry.frame).module(recording);
        // Templates of the standard library are compiled into the program, and are still not its own.
        let is_standard = ["/usr/include/", "/rustc/"].iter().any(|it| file.path.starts_with(it))
            || file.path.contains("/include/c++/");
        !is_standard
            && (file.text.is_some()
                || file.checksum_kind() != ChecksumKind::None
                || module.is_none_or(|module| module.origin() == Origin::Own))
    })
}

impl LineValues {
    fn rank(self) -> Reverse<(u64, u64)> {
        Reverse((self.innermost_value.max(self.self_value), self.total_value))
    }
}

/// A stack's entry with what lies at and below it, and its span in depth-first order.
#[derive(Clone, Copy, Default)]
struct Entry {
    values: LineValues,
    start: u32,
    size: u32,
}

#[derive(Default)]
struct Tally {
    values: LineValues,
    /// Entries that start before this are inside one that is already in the total.
    counted_to: u32,
}

impl Tally {
    fn count(&mut self, entry: &Entry) {
        add(&mut self.values.self_value, entry.values.self_value);
        add(&mut self.values.innermost_value, entry.values.innermost_value);
        if entry.start >= self.counted_to {
            add(&mut self.values.total_value, entry.values.total_value);
            self.counted_to = entry.start + entry.size;
        }
    }
}

#[derive(Default)]
struct LineTally {
    whole: Tally,
    tiers: FxHashMap<TextId, Tally>,
    frames: FxHashMap<FrameId, Tally>,
}

impl<'a> Selection<'a> {
    pub fn lines(&self, metric: Metric) -> Lines<'a> {
        self.lines_where(metric, |_| true)
    }

    /// The lines of one method.
    pub fn lines_of(&self, metric: Metric, frame: FrameId) -> Lines<'a> {
        self.lines_where(metric, |other| other == frame)
    }

    fn lines_where(&self, metric: Metric, wanted: impl Fn(FrameId) -> bool) -> Lines<'a> {
        let (recording, entries) = (self.recording, self.entries(metric));
        let mut order: Vec<StackId> = vec![0; entries.len()];
        (0..).zip(&entries).for_each(|(id, entry)| order[entry.start as usize] = id);

        let mut files = FxHashMap::<FileId, Tally>::default();
        let mut lines = FxHashMap::<(FileId, u32, Option<FrameId>), LineTally>::default();
        for &id in &order[1..] {
            let (stack, entry) = (&recording.stacks[id as usize], &entries[id as usize]);
            let Some(location) = stack.location else { continue };
            if entry.values.total_value > 0 && wanted(stack.frame) {
                let location = recording.locations[location as usize];
                files.entry(location.file).or_default().count(entry);
                // Each method has an unknown line of its own.
                let method = (location.line == 0).then_some(stack.frame);
                let line = lines.entry((location.file, location.line, method)).or_default();
                line.whole.count(entry);
                line.frames.entry(stack.frame).or_default().count(entry);
                if let Some(tier) = location.tier {
                    line.tiers.entry(tier).or_default().count(entry);
                }
            }
        }

        let mut files: Vec<_> = files
            .into_iter()
            .map(|(file, Tally { values, .. })| FileTotal { file, values })
            .collect();
        files.rank_by(|row| (row.values.rank(), row.file));
        let mut lines: Vec<_> = lines.into_iter().map(|(at, tally)| self.line(at, tally)).collect();
        lines.rank_by(|row| (row.values.rank(), row.file, row.line, row.frame));
        let LineValues { innermost_value: unlocated, total_value: total, .. } = entries[0].values;
        Lines { total, located_value: total.saturating_sub(unlocated), files, lines }
    }

    fn line(&self, (file, line, _): (FileId, u32, Option<FrameId>), tally: LineTally) -> Line<'a> {
        let frames = tally.frames.iter().map(|(&frame, tally)| (tally.values.rank(), frame));
        let frame = frames.min().map_or(0, |(_, frame)| frame);
        let mut tiers: Vec<_> = (tally.tiers.into_iter())
            .map(|(tier, Tally { values, .. })| TierTotal { tier: self.text(tier), values })
            .collect();
        tiers.rank_by(|row| (row.values.rank(), row.tier));
        Line { file, line, frame, values: tally.whole.values, tiers }
    }

    fn entries(&self, metric: Metric) -> Vec<Entry> {
        let stacks = &self.recording.stacks;
        let mut entries = vec![Entry::default(); stacks.len()];
        self.weigh(metric, |w| add(&mut entries[w.stack as usize].values.self_value, w.value));
        for id in (0..stacks.len()).rev() {
            let entry = &mut entries[id];
            entry.size += 1;
            add(&mut entry.values.innermost_value, entry.values.self_value);
            add(&mut entry.values.total_value, entry.values.self_value);
            let Entry { values, size, .. } = *entry;
            if id > 0 {
                let has_source = has_source(self.recording, &stacks[id]);
                let parent = &mut entries[stacks[id].parent as usize];
                // Until the next pass, a start counts from the parent's.
                let start = 1 + parent.size;
                parent.size += size;
                add(&mut parent.values.total_value, values.total_value);
                if !has_source {
                    add(&mut parent.values.innermost_value, values.innermost_value);
                    entries[id].values.innermost_value = 0;
                }
                entries[id].start = start;
            }
        }
        for (id, stack) in stacks.iter().enumerate().skip(1) {
            entries[id].start += entries[stack.parent as usize].start;
        }
        entries
    }
}
