//! Which events a query sees.

use crate::idle::idle_stacks;
use crate::labels::LabelFilter;
use crate::{Chain, Metric};
use flarewalk_recording::{Gap, ProcessId, Recording, Span, StackId, TextId, ThreadId};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::OnceLock;

/// The default lets everything through.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Samples and waits that straddle an end of the range count in proportion.
    pub from_us: u64,
    /// Exclusive, unless it is at or past the end of the recording.
    pub to_us: Option<u64>,
    pub threads: Option<Vec<ThreadId>>,
    pub processes: Option<Vec<ProcessId>>,
    /// If there are any, only stacks with a frame that matches one of these [`Pattern`]s count.
    pub keep: Vec<String>,
    /// Stacks with a frame that matches one of these [`Pattern`]s do not count.
    pub drop: Vec<String>,
    /// Only the type with this name counts or, if there is none, those that match it as a [`Pattern`].
    pub type_name: Option<String>,
    /// If there are any, only the endpoints that have one of these names, or else match it, count.
    pub endpoints: Vec<String>,
    /// The same for the spans, each with those inside it.
    pub spans: Vec<String>,
    pub request: Option<u64>,
    /// The stacks that are idleness in this metric do not count.
    pub without_idle: Option<Metric>,
}

/// Text to find anywhere in a name, in either case. `*` stands for any run of characters.
#[derive(Clone, Debug)]
pub struct Pattern(String);

impl std::fmt::Display for Pattern {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(out)
    }
}

impl Pattern {
    pub fn new(pattern: &str) -> Self {
        Self(pattern.to_lowercase())
    }

    pub fn matches(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        let mut parts = self.0.split('*');
        parts.try_fold(name.as_str(), |rest, part| Some(rest.split_once(part)?.1)).is_some()
    }

    /// Whether it is all of a file's name, with or without its ending.
    pub fn matches_whole(&self, name: &str) -> bool {
        let whole = Self(format!("\0{}\0", self.0.trim().trim_end_matches(".dll")));
        let stem = name.find(".so").map_or(name.trim_end_matches(".dll"), |at| &name[..at]);
        [name, stem].iter().any(|name| whole.matches(&format!("\0{name}\0")))
    }
}

const KEPT: u8 = 1;
const DROPPED: u8 = 2;

/// Sums over the selected samples, which many queries need.
pub(crate) struct SampleTotals {
    /// CPU and wall time, by thread.
    pub threads: Vec<[u64; 2]>,
    /// All samples, the running ones and the broken ones.
    pub counts: [u64; 3],
}

/// A recording seen through a [`Filter`].
pub struct Selection<'a> {
    pub(crate) recording: &'a Recording,
    pub(crate) from_us: u64,
    /// `u64::MAX` if the range reaches the end.
    pub(crate) to_us: u64,
    pub(crate) threads: Vec<bool>,
    pub(crate) processes: Vec<bool>,
    stack_marks: Vec<u8>,
    pub(crate) has_every_stack: bool,
    type_marks: Vec<u8>,
    types: Vec<bool>,
    pub(crate) labels: LabelFilter,
    same_frames: OnceLock<Vec<StackId>>,
    same_lines: OnceLock<Vec<StackId>>,
    pub(crate) sample_totals: OnceLock<SampleTotals>,
}

impl<'a> Selection<'a> {
    pub fn all(recording: &'a Recording) -> Self {
        Self::new(recording, &Filter::default())
    }

    pub fn new(recording: &'a Recording, filter: &Filter) -> Self {
        let processes = mask(recording.processes.len(), filter.processes.as_deref());
        let mut threads = mask(recording.threads.len(), filter.threads.as_deref());
        for (chosen, thread) in threads.iter_mut().zip(&recording.threads) {
            *chosen &= processes[thread.process as usize];
        }

        let [keep, drop] = [&filter.keep, &filter.drop]
            .map(|patterns| patterns.iter().map(|text| Pattern::new(text)).collect::<Vec<_>>());
        let mark = |name: &str| {
            let hits = |patterns: &[Pattern]| u8::from(patterns.iter().any(|p| p.matches(name)));
            (hits(&keep) * KEPT) | (hits(&drop) * DROPPED)
        };
        let frame_marks: Vec<u8> = recording.frames.iter().map(|frame| mark(&frame.name)).collect();
        let mut stack_marks = vec![if keep.is_empty() { KEPT } else { 0 }];
        for stack in &recording.stacks[1..] {
            stack_marks
                .push(stack_marks[stack.parent as usize] | frame_marks[stack.frame as usize]);
        }
        let labels = LabelFilter::new(recording, filter);
        for (id, mark) in (0..).zip(&mut stack_marks).filter(|_| !labels.is_open()) {
            *mark |= u8::from(!labels.passes(recording.labels_of(id))) * DROPPED;
        }
        let without_idle = filter.without_idle.filter(|metric| metric.has_idle());
        let idle = without_idle.map(|metric| idle_stacks(recording, metric)).unwrap_or_default();
        stack_marks.iter_mut().zip(&idle).for_each(|(mark, &it)| *mark |= u8::from(it) * DROPPED);
        let types = chosen_types(recording, filter.type_name.as_deref());
        let type_marks = recording.texts.iter().zip(&types);
        let type_marks = type_marks
            .map(|(text, &is_chosen)| if is_chosen { mark(text) } else { DROPPED })
            .collect();

        let shown = recording.run.shown.unwrap_or(Span { start_us: 0, end_us: u64::MAX });
        let from_us = filter.from_us.max(shown.start_us);
        let to_us = filter.to_us.map_or(shown.end_us, |to_us| to_us.min(shown.end_us));
        Self {
            recording,
            from_us,
            to_us: if to_us < recording.duration_us { to_us.max(from_us) } else { u64::MAX },
            threads,
            processes,
            stack_marks,
            has_every_stack: keep.is_empty()
                && drop.is_empty()
                && labels.is_open()
                && !idle.contains(&true),
            labels,
            type_marks,
            types,
            same_frames: OnceLock::new(),
            same_lines: OnceLock::new(),
            sample_totals: OnceLock::new(),
        }
    }

    /// What a filter leaves of a metric once idleness is set aside, and how much that is.
    pub fn busy(recording: &'a Recording, filter: &Filter, metric: Metric) -> (Self, u64) {
        let busy = Self::new(recording, &Filter { without_idle: Some(metric), ..filter.clone() });
        let whole = || Self::new(recording, &Filter { without_idle: None, ..filter.clone() });
        let idle =
            metric.has_idle().then(|| whole().total(metric).saturating_sub(busy.total(metric)));
        (busy, idle.unwrap_or(0))
    }

    pub fn recording(&self) -> &'a Recording {
        self.recording
    }

    /// The part of the recording's time that is selected.
    pub fn range_us(&self) -> Range<u64> {
        let end = self.recording.duration_us;
        self.from_us.min(end)..self.to_us.min(end)
    }

    pub fn duration_us(&self) -> u64 {
        self.range_us().end - self.range_us().start
    }

    /// The parts of the range that no file covers.
    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        let range = self.range_us();
        let clip = move |gap: &Gap| Gap {
            start_us: gap.start_us.max(range.start),
            end_us: gap.end_us.min(range.end),
            ..*gap
        };
        self.recording.run.gaps.iter().map(clip).filter(|gap| gap.start_us < gap.end_us)
    }

    /// How much of a span within the range was recorded.
    pub fn recorded_us(&self, span: Range<u64>) -> u64 {
        let missing = self
            .gaps()
            .map(|gap| gap.end_us.min(span.end).saturating_sub(gap.start_us.max(span.start)));
        span.end.saturating_sub(span.start).saturating_sub(crate::sum(missing))
    }

    pub fn has_process(&self, process: ProcessId) -> bool {
        self.processes[process as usize]
    }

    pub fn has_thread(&self, thread: ThreadId) -> bool {
        self.threads[thread as usize]
    }

    pub fn has_type(&self, type_name: TextId) -> bool {
        self.types[type_name as usize]
    }

    #[inline]
    pub fn has_time(&self, time_us: u64) -> bool {
        self.from_us <= time_us && time_us < self.to_us
    }

    /// Whether events from this thread and stack count. A type is matched as the leaf frame.
    #[inline]
    pub fn has_site(&self, thread: ThreadId, stack: StackId, type_name: Option<TextId>) -> bool {
        let leaf = type_name.map_or(0, |id| self.type_marks[id as usize]);
        self.threads[thread as usize] && self.stack_marks[stack as usize] | leaf == KEPT
    }

    /// The part of a span that is in range.
    #[inline]
    pub fn clip(&self, time_us: u64, duration_us: u64) -> Option<Range<u64>> {
        let span = time_us.max(self.from_us)..time_us.saturating_add(duration_us).min(self.to_us);
        (!span.is_empty() || self.has_time(time_us)).then_some(span)
    }

    pub(crate) fn text(&self, id: TextId) -> &'a str {
        &self.recording.texts[id as usize]
    }

    /// Stacks with the same frames give the same chain.
    pub fn chain(&self, stack: StackId) -> Chain<'a> {
        Chain::new(
            self.recording,
            self.same_frames.get_or_init(|| self.firsts(false))[stack as usize],
        )
    }

    /// Stacks with the same frames at the same lines give the same chain.
    pub fn chain_by_line(&self, stack: StackId) -> Chain<'a> {
        Chain::new(
            self.recording,
            self.same_lines.get_or_init(|| self.firsts(true))[stack as usize],
        )
    }

    /// For each stack, the first that is alike.
    fn firsts(&self, by_line: bool) -> Vec<StackId> {
        let (mut first, mut ids) = (FxHashMap::default(), vec![0]);
        for (id, stack) in (1..).zip(&self.recording.stacks[1..]) {
            let location =
                stack.location.filter(|_| by_line).map(|id| self.recording.locations[id as usize]);
            let key =
                (ids[stack.parent as usize], stack.frame, location.map(|at| (at.file, at.line)));
            ids.push(*first.entry(key).or_insert(id));
        }
        ids
    }

    /// The length of the part of a span that is in range.
    pub(crate) fn overlap_us(&self, time_us: u64, duration_us: u64) -> u64 {
        self.clip(time_us, duration_us).map_or(0, |span| span.end - span.start)
    }
}

/// By text.
fn chosen_types(recording: &Recording, wanted: Option<&str>) -> Vec<bool> {
    let Recording {
        texts, allocations, native_allocations, survivors, exceptions, snapshots, ..
    } = recording;
    let Some(wanted) = wanted.map(str::trim) else { return vec![true; texts.len()] };
    let allocated = allocations
        .iter()
        .chain(native_allocations)
        .chain(survivors.iter().map(|it| &it.allocation));
    let mut types =
        allocated.map(|it| it.type_name).chain(exceptions.iter().map(|it| it.type_name));
    let named = texts.iter().position(|text| text == wanted).map(|id| id as TextId);
    let is_type =
        |id| types.any(|it| it == id) || snapshots.iter().any(|it| it.type_names.contains(&id));
    if named.is_some_and(is_type) {
        return texts.iter().map(|text| text == wanted).collect();
    }
    let pattern = Pattern::new(wanted);
    texts.iter().map(|text| pattern.matches(text)).collect()
}

fn mask(len: usize, chosen: Option<&[u32]>) -> Vec<bool> {
    let mut mask = vec![chosen.is_none(); len];
    for &id in chosen.unwrap_or_default() {
        if let Some(slot) = mask.get_mut(id as usize) {
            *slot = true;
        }
    }
    mask
}
