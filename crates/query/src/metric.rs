//! What can be measured, and the events that each measure is made of.

use crate::{Selection, sum};
use flarewalk_recording::{
    Allocation, AllocationMode, Block, Frame, Heap, Recording, Sample, StackId, Survivor, TextId,
    ThreadId, Wait, WaitKind,
};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Range;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    #[default]
    Cpu,
    Wall,
    /// Time waited for contended locks.
    Lock,
    /// Time waited on wait handles, which is mostly idleness and so is kept apart from locks.
    Wait,
    Alloc,
    /// What is alive at the end of the range, whenever it was allocated.
    Live,
    Objects,
    Exceptions,
    Calls,
    /// Time for which async methods were suspended.
    Await,
    /// Time for which others waited for a lock, under the stack of its holder.
    Blocking,
    /// Bytes from `malloc` and its kin.
    NativeAlloc,
    /// Those of them that are not freed by the end of the range.
    NativeLive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Microseconds,
    /// Time from a source that only counts, at so many microseconds for one.
    Samples(u32),
    Bytes,
    Count,
}

impl Unit {
    /// The ending of a key that holds a value in this unit.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Microseconds | Self::Samples(_) => "us",
            Self::Bytes => "bytes",
            Self::Count => "count",
        }
    }

    /// A value to about three figures, such as `1.25 s`, `340 MB` or `12,000`.
    pub fn show(self, value: u64) -> String {
        let units: &[&str] = match self {
            Self::Microseconds => &["µs", "ms", "s"],
            Self::Bytes => &["B", "kB", "MB", "GB", "TB"],
            Self::Samples(each) => {
                let (whole, part) = (value / u64::from(each), value % u64::from(each));
                let digits = format!(".{part:0width$}", width = each.ilog10() as usize);
                let noun = if value == u64::from(each) { "sample" } else { "samples" };
                return format!(
                    "{}{} {noun}",
                    Self::Count.show(whole),
                    digits.trim_end_matches('0').trim_end_matches('.')
                );
            }
            Self::Count => {
                let mut digits = value.to_string();
                for at in (1..digits.len()).rev().skip(2).step_by(3) {
                    digits.insert(at, ',');
                }
                return digits;
            }
        };
        let (mut scaled, mut step) = (value as f64, 0);
        while scaled >= 999.5 && step + 1 < units.len() {
            (scaled, step) = (scaled / 1000.0, step + 1);
        }
        let decimals = match scaled {
            _ if step == 0 => 0,
            ..9.995 => 2,
            ..99.95 => 1,
            _ => 0,
        };
        format!("{scaled:.decimals$} {}", units[step])
    }
}

impl Metric {
    pub const ALL: [Self; 13] = [
        Self::Cpu,
        Self::Wall,
        Self::Lock,
        Self::Wait,
        Self::Alloc,
        Self::Live,
        Self::Objects,
        Self::Exceptions,
        Self::Calls,
        Self::Await,
        Self::Blocking,
        Self::NativeAlloc,
        Self::NativeLive,
    ];

    /// The name on the command line and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Wall => "wall",
            Self::Lock => "lock",
            Self::Wait => "wait",
            Self::Alloc => "alloc",
            Self::Live => "live",
            Self::Objects => "objects",
            Self::Exceptions => "exceptions",
            Self::Calls => "calls",
            Self::Await => "await",
            Self::Blocking => "blocking",
            Self::NativeAlloc => "native_alloc",
            Self::NativeLive => "native_live",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|metric| metric.name() == name)
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Cpu => "CPU time",
            Self::Wall => "Wall time",
            Self::Lock => "Lock waits",
            Self::Wait => "Wait-handle waits",
            Self::Alloc => "Allocated bytes",
            Self::Live => "Live bytes",
            Self::Objects => "Allocated objects",
            Self::Exceptions => "Exceptions",
            Self::Calls => "Traced calls",
            Self::Await => "Time awaiting",
            Self::Blocking => "Time holding others up",
            Self::NativeAlloc => "Native bytes allocated",
            Self::NativeLive => "Native bytes not freed",
        }
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::Cpu | Self::Wall | Self::Lock | Self::Wait | Self::Await | Self::Blocking => {
                Unit::Microseconds
            }
            Self::Alloc | Self::Live | Self::NativeAlloc | Self::NativeLive => Unit::Bytes,
            Self::Objects | Self::Exceptions | Self::Calls => Unit::Count,
        }
    }

    /// The unit to show a reader.
    pub fn unit_in(self, recording: &Recording) -> Unit {
        match recording.run.sample_us {
            each @ 1.. if self.is_sampled() => Unit::Samples(each),
            _ => self.unit(),
        }
    }

    pub(crate) fn is_sampled(self) -> bool {
        matches!(self, Self::Cpu | Self::Wall)
    }

    /// Whether a type is the leaf frame.
    pub fn has_types(self) -> bool {
        self.unit() == Unit::Bytes || matches!(self, Self::Objects | Self::Exceptions)
    }

    /// Whether it is what there is at a moment, and no sum over time.
    pub fn is_level(self) -> bool {
        matches!(self, Self::Live | Self::NativeLive)
    }

    /// The sampled allocations that a level is made of.
    pub(crate) fn survivors(self, recording: &Recording) -> impl Iterator<Item = &Survivor> {
        let is_native = self == Self::NativeLive;
        recording
            .survivors
            .iter()
            .filter(move |it| (it.allocation.heap() == Heap::Native) == is_native)
    }

    /// Why the recording has nothing for this metric, and how to get it. `None` if it has some.
    pub fn missing(self, recording: &Recording) -> Option<&'static str> {
        let waited = |kind| recording.waits.iter().any(|wait| wait.kind() == kind);
        let present = match self {
            Self::Cpu => recording.samples.iter().any(|sample| sample.cpu_us > 0),
            Self::Wall => recording.samples.iter().any(|sample| sample.wall_us > 0),
            Self::Lock => waited(WaitKind::Lock),
            Self::Wait => waited(WaitKind::Handle),
            Self::Alloc | Self::Objects => !recording.allocations.is_empty(),
            Self::Live | Self::NativeLive => self.survivors(recording).next().is_some(),
            Self::NativeAlloc => !recording.native_allocations.is_empty(),
            Self::Exceptions => !recording.exceptions.is_empty(),
            Self::Calls => !recording.calls.is_empty(),
            Self::Await => !recording.awaits.is_empty(),
            Self::Blocking => !recording.holds.is_empty(),
        };
        let mut processes = recording.processes.iter();
        (!present).then(|| match self {
            _ if recording.run.timeless => "the pprof file does not have this metric; `report FILE` shows what it has, and `--metric` picks one",
            Self::Cpu => "the recording has no CPU time",
            Self::Wall => "the recording has no wall time",
            Self::Lock | Self::Wait | Self::Exceptions if !processes.any(|p| p.runtime_events) => {
                NO_RUNTIME_EVENTS
            }
            Self::Lock if !tells_of_waits(recording, 8) => "lock waits were not recorded; .NET reports them from version 8",
            Self::Lock => "no thread had to wait for a lock",
            Self::Wait if !tells_of_wait_handles(recording) => {
                "waits on wait handles were not recorded; .NET reports them from version 9, with `EventSource` support on"
            }
            Self::Wait => "no wait on a wait handle was seen",
            Self::Exceptions if !tells_of_exceptions(recording) => {
                "exceptions were not recorded; record without `--exceptions off`"
            }
            Self::Exceptions => "no exception was thrown",
            Self::Alloc | Self::Objects => {
                if processes.any(|p| p.allocation_mode() != AllocationMode::Off) {
                    "no allocation was seen; `record --alloc exact` counts every object"
                } else {
                    "allocations were not recorded; record a .NET program with \
                     `--alloc sampled` or `--alloc exact`"
                }
            }
            Self::NativeAlloc | Self::NativeLive if !recording.run.native_allocations => {
                "native allocations were not recorded; record with `--native-alloc`"
            }
            Self::NativeAlloc => "no native allocation was sampled",
            Self::NativeLive => "every sampled native allocation was freed at once",
            Self::Live if recording.run.live => "no sampled object outlived a collection",
            Self::Live => "live objects were not tracked; record with `--live`",
            Self::Calls if recording.run.call_patterns.is_empty() => {
                "calls were not traced; record with `--calls 'Namespace.Type.*'`"
            }
            Self::Calls => "no method that matches `--calls` was called",
            Self::Await if recording.run.awaits || recording.run.requests => "no async method had to wait",
            Self::Await => "awaits were not followed; record with `--async`",
            Self::Blocking => Self::Lock.missing(recording).unwrap_or("the waits for locks do not tell who held them"),
        })
    }

    /// Whether the recorder looked out for this metric, so that an empty result is a true zero.
    pub fn is_recorded(self, recording: &Recording) -> bool {
        let mut processes = recording.processes.iter();
        self.missing(recording).is_none()
            || match self {
                _ if recording.run.timeless => false,
                Self::Cpu | Self::Wall => true,
                Self::Lock => tells_of_waits(recording, 8),
                Self::Wait => tells_of_wait_handles(recording),
                Self::Exceptions => tells_of_exceptions(recording),
                Self::Alloc | Self::Objects => {
                    processes.any(|p| p.allocation_mode() != AllocationMode::Off)
                }
                Self::Live => recording.run.live,
                Self::NativeAlloc | Self::NativeLive => recording.run.native_allocations,
                Self::Calls => !recording.run.call_patterns.is_empty(),
                Self::Await => recording.run.awaits || recording.run.requests,
                Self::Blocking => false,
            }
    }

    /// How far the figures can be trusted, if they are estimates.
    pub fn caveat(self, recording: &Recording) -> Option<&'static str> {
        let any_mode = |mode| recording.processes.iter().any(|p| p.allocation_mode() == mode);
        let safepoint = flarewalk_recording::Engine::Safepoint;
        match self {
            _ if recording.run.timeless => None,
            Self::Cpu | Self::Wall
                if recording.processes.iter().any(|p| p.engine() == safepoint) =>
            {
                Some(
                    "The samples are safepoint-biased: threads are seen only where the runtime \
                     can stop them, so time may be charged to the wrong method.",
                )
            }
            Self::Alloc | Self::Objects | Self::Live if any_mode(AllocationMode::Rough) => Some(
                "The split of allocations by type and stack is rough, because the runtime's \
                 sampling is biased; record with `--alloc exact` for true figures.",
            ),
            Self::Alloc | Self::Objects if any_mode(AllocationMode::Sampled) => {
                Some("Allocations are estimated from samples; `record --alloc exact` counts them.")
            }
            Self::Exceptions if recording.exceptions.iter().any(|throw| throw.counted > 0) => Some(
                "Exceptions came so fast that their stacks were sampled. The total of each type is exact. \
                 Its split by stack, message and catcher is estimated, as are its rethrows. \
                 `record --exceptions exact` keeps each.",
            ),
            Self::Lock | Self::Wait if recording.waits.iter().any(|wait| wait.borrowed_stack) => {
                Some(
                    "Waits came so fast that the stacks of short ones were sampled. Their number and \
                 their time are exact.",
                )
            }
            Self::NativeAlloc | Self::NativeLive if recording.run.attached => Some(
                "Native bytes are estimated from samples, and leave out the blocks from before the attach.",
            ),
            Self::NativeAlloc | Self::NativeLive => {
                Some("Native bytes are estimated from samples.")
            }
            Self::Live => Some("Live bytes are estimated from samples."),
            _ => None,
        }
    }
}

fn tells_of_exceptions(recording: &Recording) -> bool {
    recording.processes.iter().any(|process| process.runtime_events && !process.exceptions_off)
}

/// Whether events were recorded from a runtime that is no older than this.
fn tells_of_waits(recording: &Recording, major: u32) -> bool {
    recording.processes.iter().filter(|process| process.runtime_events).any(|process| {
        let version = process.runtime_version.as_deref().unwrap_or_default();
        version.split('.').next().and_then(|it| it.parse::<u32>().ok()).is_none_or(|it| it >= major)
    })
}

/// For a recording without such waits. If one was sampled, the runtime has kept quiet about it.
fn tells_of_wait_handles(recording: &Recording) -> bool {
    let is_wait = |frame: &Frame| frame.name.starts_with("System.Threading.WaitHandle.WaitOne");
    tells_of_waits(recording, 9) && !recording.frames.iter().any(is_wait)
}

pub(crate) const NO_RUNTIME_EVENTS: &str = "runtime events were not recorded; `flarewalk record` takes them from .NET programs, \
     unless given `--engine ptrace`";

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The mean distance between sampled allocations. Larger objects are seen nearly for certain.
pub(crate) const SAMPLING_DISTANCE_BYTES: u64 = 102_400;

/// One event's part in a metric, clipped to the range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Weight {
    pub time_us: u64,
    /// The value is spread over this long. Zero for an event that takes no time.
    pub duration_us: u64,
    pub thread: ThreadId,
    pub stack: StackId,
    pub type_name: Option<TextId>,
    pub value: u64,
    /// About how many sampled allocations it is the sum of, or else 1.
    pub summed: u32,
    /// It stands for events whose stacks may have been others.
    pub borrowed_stack: bool,
}

impl Weight {
    pub(crate) const EMPTY: Self = Self {
        time_us: 0,
        duration_us: 0,
        thread: 0,
        stack: 0,
        type_name: None,
        value: 0,
        summed: 1,
        borrowed_stack: false,
    };

    #[inline(always)]
    pub(crate) fn within(self, span: Range<u64>) -> Self {
        let duration_us = span.end - span.start;
        if duration_us == self.duration_us {
            return self;
        }
        let value = self.before(span.end) - self.before(span.start);
        Self { time_us: span.start, duration_us, value, ..self }
    }

    /// The part of the value that falls before `time_us`. Differences of it add up exactly.
    pub(crate) fn before(&self, time_us: u64) -> u64 {
        let elapsed = time_us.saturating_sub(self.time_us).min(self.duration_us);
        (u128::from(self.value) * u128::from(elapsed) / u128::from(self.duration_us.max(1))) as u64
    }
}

impl Selection<'_> {
    /// Visits every selected event that adds to `metric`, roughly in order of time.
    #[inline]
    pub fn weigh(&self, metric: Metric, mut visit: impl FnMut(Weight)) {
        let recording = self.recording;
        let point = |time_us, thread, stack, type_name, value| Weight {
            time_us,
            thread,
            stack,
            type_name,
            value,
            ..Weight::EMPTY
        };
        let object = |a: &Allocation, value| Weight {
            summed: if a.summed {
                (a.bytes / SAMPLING_DISTANCE_BYTES).clamp(1, u32::MAX.into()) as u32
            } else {
                1
            },
            borrowed_stack: a.borrowed_stack,
            ..point(a.time_us, a.thread, a.stack, Some(a.type_name), value)
        };
        let mut offer = |weight: Weight| {
            if let Some(weight) = self.clipped(weight) {
                visit(weight);
            }
        };
        match metric {
            Metric::Cpu | Metric::Wall => {
                let samples = self.blocks().flat_map(Block::iter);
                samples.filter_map(|sample| self.sample_weight(metric, sample)).for_each(visit);
            }
            Metric::Lock | Metric::Wait | Metric::Blocking => {
                let kind = if metric == Metric::Wait { WaitKind::Handle } else { WaitKind::Lock };
                let waits =
                    if metric == Metric::Blocking { &recording.holds } else { &recording.waits };
                for wait in waits.iter().filter(|wait| wait.kind() == kind) {
                    let start =
                        point(wait.time_us, wait.thread, wait.stack, None, wait.duration_us);
                    let Wait { duration_us, borrowed_stack, .. } = *wait;
                    offer(Weight { duration_us, borrowed_stack, ..start });
                }
            }
            Metric::Alloc => recording.allocations.iter().for_each(|a| offer(object(a, a.bytes))),
            Metric::Objects => {
                recording.allocations.iter().for_each(|a| offer(object(a, a.objects)));
            }
            Metric::NativeAlloc => {
                recording.native_allocations.iter().for_each(|a| offer(object(a, a.bytes)))
            }
            Metric::Live | Metric::NativeLive => {
                self.alive(metric).for_each(|a| visit(object(a, a.bytes)))
            }
            Metric::Exceptions => (recording.exceptions.iter()).for_each(|e| {
                let throws = point(e.time_us, e.thread, e.stack, Some(e.type_name), e.count());
                offer(Weight { borrowed_stack: e.borrowed_stack, ..throws })
            }),
            Metric::Calls => (recording.calls.iter())
                .for_each(|c| offer(point(c.time_us, c.thread, c.stack, None, c.count))),
            Metric::Await => recording.awaits.iter().for_each(|a| {
                let start = point(a.time_us, a.thread, a.stack, None, a.duration_us);
                offer(Weight { duration_us: a.span_us, ..start })
            }),
        }
    }

    /// Like [`Self::weigh`], into one value for each core that took part.
    #[inline]
    pub(crate) fn fold<A: Send>(
        &self,
        metric: Metric,
        start: impl Fn() -> A + Sync,
        step: impl Fn(&mut A, Weight) + Sync,
    ) -> Vec<A> {
        if !metric.is_sampled() {
            let mut value = start();
            self.weigh(metric, |weight| step(&mut value, weight));
            return vec![value];
        }
        self.scan_blocks(start, |value, block| {
            self.weigh_block(block, metric, |it| step(value, it))
        })
    }

    #[inline(always)]
    pub(crate) fn weigh_block(&self, block: &Block, metric: Metric, mut visit: impl FnMut(Weight)) {
        if !self.has_whole(block) || !block.threads().iter().all(|&id| self.has_thread(id)) {
            return block.iter().filter_map(|it| self.sample_weight(metric, it)).for_each(visit);
        }
        // With nothing to test, only the columns that `visit` uses are unpacked.
        for Sample { time_us, thread, stack, cpu_us, wall_us, .. } in block.iter() {
            let value = u64::from(if metric == Metric::Cpu { cpu_us } else { wall_us });
            if value > 0 {
                let duration_us = wall_us.into();
                visit(Weight { time_us, duration_us, thread, stack, value, ..Weight::EMPTY });
            }
        }
    }

    /// A sample's CPU time and wall time within the range, if it is selected.
    #[inline(always)]
    pub(crate) fn sample_weights(&self, sample: Sample) -> Option<[Weight; 2]> {
        let Sample { time_us, thread, stack, .. } = sample;
        let duration_us = sample.wall_us.into();
        let span =
            self.clip(time_us, duration_us).filter(|_| self.has_site(thread, stack, None))?;
        let weight = |value: u32| {
            let whole = Weight {
                time_us,
                duration_us,
                thread,
                stack,
                value: value.into(),
                ..Weight::EMPTY
            };
            whole.within(span.clone())
        };
        Some([weight(sample.cpu_us), weight(sample.wall_us)])
    }

    #[inline(always)]
    fn sample_weight(&self, metric: Metric, sample: Sample) -> Option<Weight> {
        let [cpu, wall] = self.sample_weights(sample)?;
        Some(if metric == Metric::Cpu { cpu } else { wall }).filter(|weight| weight.value > 0)
    }

    pub fn total(&self, metric: Metric) -> u64 {
        sum(self.thread_totals(metric))
    }

    pub(crate) fn alive(&self, level: Metric) -> impl Iterator<Item = &Allocation> {
        (level.survivors(self.recording))
            .filter(|survivor| survivor.freed_us.is_none_or(|freed| freed >= self.to_us))
            .map(|survivor| &survivor.allocation)
            .filter(|a| a.time_us < self.to_us)
            .filter(|a| self.has_site(a.thread, a.stack, Some(a.type_name)))
    }

    #[inline(always)]
    fn clipped(&self, weight: Weight) -> Option<Weight> {
        let span = self.clip(weight.time_us, weight.duration_us)?;
        if !self.has_site(weight.thread, weight.stack, weight.type_name) {
            return None;
        }
        Some(weight.within(span)).filter(|part| part.value > 0)
    }
}
