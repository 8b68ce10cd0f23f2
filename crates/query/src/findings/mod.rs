//! The usual ailments of a .NET program, each told only when the evidence is plain.
//!
//! A false finding is worse than none. So every rule has an absolute floor as well as a share, and
//! a rule about time looks at CPU time too, which other programs on the machine do not stretch.
//! `docs/findings.md` lists the thresholds.

mod blame;
mod execution;
mod footprint;
mod growth;
mod memory;
mod services;
mod waiting;

use crate::rank::RankBy;
use crate::{Chain, Metric, Selection, Unit, add};
use blame::Suspect;
use flarewalk_recording::{FrameId, FrameKind, Origin, ProcessId, Recording, Sample, ThreadId};
use serde::Serialize;

const MAX_FINDINGS: usize = 9;
const SECOND_US: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    SyncOverAsync,
    ContendedLock,
    ExceptionFlow,
    GcPauses,
    LargeObjectChurn,
    InducedCollections,
    HeapGrowth,
    JitStartup,
    Deadlock,
    LongLockHolder,
    SlowTail,
    StarvedPool,
    BlockedRequest,
    NativeGrowth,
    EventLeak,
    FragmentedHeap,
    NearLimit,
}

#[derive(Clone, Serialize)]
pub struct Finding<'a> {
    pub kind: FindingKind,
    pub title: &'static str,
    /// Sentences, which may hold the target's names.
    pub evidence: String,
    pub remedy: &'static str,
    pub pid: u32,
    /// The metric whose stacks show it.
    pub metric: Metric,
    #[serde(rename = "type")]
    pub type_name: Option<&'a str>,
    /// The deepest frame of the program's own code on the stack, or else the nearest to it.
    pub blamed: Option<&'a str>,
    /// The heaviest of the stacks to blame.
    pub stack: Option<Chain<'a>>,
}

impl FindingKind {
    fn title(self) -> &'static str {
        match self {
            Self::SyncOverAsync => "Blocking on tasks starves the thread pool",
            Self::ContendedLock => "Threads queue for a contended lock",
            Self::ExceptionFlow => "Exceptions are used as control flow",
            Self::GcPauses => "Garbage collection pauses the program often or for long",
            Self::LargeObjectChurn => "Short-lived large objects force full collections",
            Self::InducedCollections => "The program induces garbage collections",
            Self::HeapGrowth => "The heap keeps growing",
            Self::JitStartup => "Start-up is bound by the JIT",
            Self::Deadlock => "Threads are deadlocked",
            Self::LongLockHolder => "A lock is now and then held for long",
            Self::SlowTail => "An endpoint's slow requests have one cause",
            Self::StarvedPool => "Blocked threads starve the thread pool",
            Self::BlockedRequest => "Requests block on tasks",
            Self::NativeGrowth => "Native memory grows while the GC heap does not",
            Self::EventLeak => "Objects are held only by an event",
            Self::FragmentedHeap => "The GC heap is mostly free space",
            Self::NearLimit => "The process is near its memory limit",
        }
    }

    /// The kinds that say more of the same method.
    fn outdone_by(self) -> &'static [Self] {
        match self {
            Self::StarvedPool => &[Self::SyncOverAsync, Self::BlockedRequest],
            Self::SlowTail => &[Self::SyncOverAsync, Self::BlockedRequest, Self::LongLockHolder],
            _ => &[],
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::Deadlock => {
                "Take these locks in the same order everywhere, or let go of one before taking the next."
            }
            Self::LongLockHolder => {
                "Do the slow work before taking the lock, and hold it only to put the result in place."
            }
            Self::SlowTail => {
                "Find why this is slow now and then, and bound it with a timeout or a cache. \
                 `report --view requests --request ID` shows one such request."
            }
            Self::StarvedPool => {
                "Use the async form of the call that blocks, or give the work a thread of its own."
            }
            Self::SyncOverAsync | Self::BlockedRequest => {
                "Await the task instead of using .Result, .Wait() or .GetAwaiter().GetResult(), \
                 and make the callers async too."
            }
            Self::ContendedLock => {
                "Move slow work out of the lock, split it by key, or use a concurrent collection \
                 or Interlocked."
            }
            Self::ExceptionFlow => {
                "Test first or use a Try method, such as TryParse, and return expected failures \
                 as values."
            }
            Self::GcPauses => {
                "Allocate less here, and keep fewer objects alive across collections: reuse \
                 buffers, size collections in advance, and use structs and spans."
            }
            Self::LargeObjectChurn => {
                "Rent buffers from ArrayPool<T>.Shared, or stream the data in pieces under \
                 85,000 bytes."
            }
            Self::InducedCollections => {
                "Remove the call to GC.Collect, and let the runtime choose when to collect."
            }
            Self::HeapGrowth => {
                "Unless the data is meant to pile up, bound the cache, list or event that holds \
                 it; `record --heap` shows which that is."
            }
            Self::NativeGrowth => {
                "Free each block, or dispose of the object that owns it. A SafeHandle does that even \
                 when its owner forgets."
            }
            Self::EventLeak => {
                "Unsubscribe with -= when the subscriber is done, as in its Dispose, or subscribe once \
                 for all of them."
            }
            Self::FragmentedHeap => {
                "Pin less, and rent large buffers from ArrayPool<T>.Shared. DOTNET_GCConserveMemory=5 \
                 has the GC compact more, large objects too."
            }
            Self::NearLimit => {
                "Raise the limit, or shrink the largest part; `report --view memory` shows each over time."
            }
            Self::JitStartup => {
                "Publish with PublishReadyToRun or Native AOT, and prefer source generators to \
                 code that is made at run time."
            }
        }
    }
}

/// What a rule found in one process.
struct Case {
    kind: FindingKind,
    process: ProcessId,
    /// Roughly the time that it costs, by which findings are ranked.
    cost_us: u64,
    evidence: String,
    metric: Metric,
    suspect: Option<Suspect>,
}

/// What every rule needs.
struct Inquiry<'s, 'a> {
    selection: &'s Selection<'a>,
    recording: &'a Recording,
    /// By process, of all its threads and stacks in the range.
    cpu_us: Vec<u64>,
    /// By stack, the frame to blame for it.
    culprits: Vec<Option<FrameId>>,
}

impl<'a> Selection<'a> {
    /// At most nine, worst first, and each kind for the process that has it worst.
    pub fn findings(&self) -> Vec<Finding<'a>> {
        let has_limit = self.recording.footprints.iter().any(|it| it.container.is_some());
        let is_native = self.missing_runtime_events().is_some();
        if is_native && !has_limit {
            return Vec::new();
        }
        let inquiry = Inquiry::new(self);
        let rules = [
            Inquiry::near_limit,
            Inquiry::starved_pool,
            Inquiry::contended_locks,
            Inquiry::exception_flow,
            Inquiry::gc_pauses,
            Inquiry::large_object_churn,
            Inquiry::induced_collections,
            Inquiry::heap_growth,
            Inquiry::jit_startup,
            Inquiry::deadlocks,
            Inquiry::long_holders,
            Inquiry::slow_tails,
            Inquiry::queued_work,
            Inquiry::blocked_requests,
            Inquiry::native_growth,
            Inquiry::event_leaks,
            Inquiry::fragmented_heaps,
        ];
        let rules = if is_native { &rules[..1] } else { &rules };
        let worst = |cases: Vec<Case>| cases.into_iter().max_by_key(|case| case.cost_us);
        let mut cases: Vec<_> = rules.iter().filter_map(|rule| worst(rule(&inquiry))).collect();
        let blamed = |case: &Case| case.suspect.and_then(|it| inquiry.culprits[it.stack as usize]);
        let told: Vec<_> = cases.iter().map(|case| (case.kind, blamed(case))).collect();
        cases.retain(|case| {
            !case.kind.outdone_by().iter().any(|&kind| told.contains(&(kind, blamed(case))))
        });
        cases.rank_by(|case| std::cmp::Reverse(case.cost_us));
        cases.into_iter().take(MAX_FINDINGS).map(|case| inquiry.finding(case)).collect()
    }
}

impl<'s, 'a> Inquiry<'s, 'a> {
    fn new(selection: &'s Selection<'a>) -> Self {
        let recording = selection.recording;
        let culprits = blame::culprits(recording);
        let mut inquiry = Self { selection, recording, cpu_us: Vec::new(), culprits };
        let samples = recording.samples.iter().filter(|s| selection.has_time(s.time_us));
        inquiry.cpu_us = inquiry.cpu_by_process(samples);
        inquiry
    }

    fn finding(&self, case: Case) -> Finding<'a> {
        let (recording, suspect) = (self.recording, case.suspect);
        let culprit = suspect.and_then(|suspect| self.culprits[suspect.stack as usize]);
        Finding {
            kind: case.kind,
            title: case.kind.title(),
            evidence: case.evidence,
            remedy: case.kind.remedy(),
            pid: recording.processes[case.process as usize].pid,
            metric: case.metric,
            type_name: suspect.and_then(|s| s.type_name).map(|id| self.selection.text(id)),
            blamed: culprit.map(|frame| recording.frames[frame as usize].name.as_str()),
            stack: culprit.and(suspect).map(|suspect| Chain::new(recording, suspect.stack)),
        }
    }

    fn process_of(&self, thread: ThreadId) -> ProcessId {
        self.recording.threads[thread as usize].process
    }

    fn cpu_by_process(&self, samples: impl Iterator<Item = Sample>) -> Vec<u64> {
        let mut cpu_us = vec![0; self.recording.processes.len()];
        samples.for_each(|s| add(&mut cpu_us[self.process_of(s.thread) as usize], s.cpu_us.into()));
        cpu_us
    }

    /// The part of the range in which a process was recorded.
    fn life(&self, process: ProcessId) -> std::ops::Range<u64> {
        let (process, range) =
            (&self.recording.processes[process as usize], self.selection.range_us());
        let start_us = process.start_us.max(range.start);
        start_us..process.end_us.unwrap_or(u64::MAX).min(range.end).max(start_us)
    }

    fn lifetime_us(&self, process: ProcessId) -> u64 {
        self.selection.recorded_us(self.life(process)).max(1)
    }

    fn per_second(&self, process: ProcessId, count: u64) -> f64 {
        count as f64 * SECOND_US as f64 / self.lifetime_us(process) as f64
    }

    /// Such as `1.20 s (35% of the run)`.
    fn time_and_share(&self, process: ProcessId, us: u64) -> String {
        format!("{} ({:.1}% of the run)", time(us), crate::percent(us, self.lifetime_us(process)))
    }
}

/// A value for each stack, from its parent's and from its own frame's.
fn fold_stacks<F: Copy, S: Copy + Default>(
    recording: &Recording,
    of_frame: impl Fn(FrameId) -> F,
    step: impl Fn(S, F) -> S,
) -> Vec<S> {
    let frames: Vec<_> = (0..recording.frames.len() as FrameId).map(of_frame).collect();
    let mut values = vec![S::default()];
    for stack in &recording.stacks[1..] {
        values.push(step(values[stack.parent as usize], frames[stack.frame as usize]));
    }
    values
}

fn is_managed(recording: &Recording, frame: FrameId) -> bool {
    recording.frames[frame as usize].kind() == FrameKind::Managed
}

fn is_own(recording: &Recording, frame: FrameId) -> bool {
    let module = crate::Label::Frame(frame).module(recording);
    is_managed(recording, frame) && module.is_some_and(|module| module.origin() == Origin::Own)
}

fn time(us: u64) -> String {
    Unit::Microseconds.show(us)
}

fn size(bytes: u64) -> String {
    Unit::Bytes.show(bytes)
}

fn count(count: u64) -> String {
    Unit::Count.show(count)
}
