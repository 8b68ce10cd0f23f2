//! What can be measured, and whether a recording has it.

mod weights;

pub use weights::Weight;

use flarewalk_recording::{AllocationMode, Frame, Heap, Recording, Survivor, WaitKind};
use serde::{Deserialize, Serialize};
use std::fmt;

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
