//! Takes one process's entries in order, and turns them into records.

mod allocations;
mod hook;
mod mappings;
mod messages;
mod native_memory;
mod runtime_events;
mod stacks;

use crate::awaits::Tasks;
use crate::blocks::Blocks;
use crate::census::Census;
use crate::counters::Counts;
use crate::entry::{Body, Entry};
use crate::events::{EventCorrelator, Names};
use crate::heap::HeapDump;
use crate::output::Output;
use crate::process_state::ProcessState;
use crate::requests::Requests;
use crate::sites::Sites;
use flarewalk_protocol::{Context, Library};
use flarewalk_recording::{
    AllocationMode, Builder, Carrier, Footprint, FrameId, Loss, Process, Sample, Table,
};
use flarewalk_stacks::{AddressSpace, Deed};
use rustc_hash::{FxHashMap, FxHashSet};

/// A process keeps this many notes for all of its segments. Any more are told once.
const LASTING_NOTES: usize = 16;

/// Looks at a process from outside, at a pace of its own.
pub trait Gauge {
    /// It is offered a turn at each reading. The result lacks its process.
    fn read(
        &mut self,
        libraries: &[Library],
        resident_bytes: u64,
        is_last: bool,
    ) -> Option<Footprint>;
}

#[derive(Default)]
pub struct Setup {
    pub process: Process,
    /// The process is no older than the recording.
    pub from_start: bool,
    pub withhold_messages: bool,
    pub live: bool,
    pub awaits: bool,
    pub heap: bool,
    /// With `--requests`, whether the runtime took the hook, or why not.
    pub hook: Option<Result<(), String>>,
    pub gauge: Option<Box<dyn Gauge>>,
}

/// A process's CPU time.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// By its own clock.
    pub used_us: u64,
    /// On the threads that were seen.
    pub seen_us: u64,
    /// In the kernel, where that has no stacks.
    pub kernel_us: u64,
}

pub struct Processor {
    state: ProcessState,
    /// The call patterns that matched, by index.
    pub matched: Vec<u32>,
    live: bool,
    events: EventCorrelator,
    census: Census,
    sites: Sites,
    counts: Counts,
    blocks: Blocks,
    gauge: Option<Box<dyn Gauge>>,
    /// While awaits are followed.
    tasks: Option<Tasks>,
    /// Whether stacks go under their async callers.
    stitches: bool,
    has_paused: bool,
    requests: Requests,
    /// The same as in `Setup`, until the hook speaks.
    unhooked: Option<Result<(), String>>,
    /// The threads that may be in a wait for a lock that began before the recording.
    may_be_waiting: FxHashSet<u32>,
    /// Only with `--heap`.
    heap: Option<HeapDump>,
    libraries: Vec<Library>,
    /// The method that each thread compiled last.
    compiled: FxHashMap<u32, FrameId>,
    own_threads: FxHashSet<u32>,
    latest_us: u64,
    /// The time of the last reading, with which counters are told.
    reading_us: u64,
    kernel_us: u64,
    /// The CPU time that the agent has taken since the last reading.
    agent_ns: u64,
    finished: bool,
}

impl Processor {
    pub fn new(output: &mut Output, setup: Setup, space: AddressSpace) -> Self {
        let Setup { process, from_start, withhold_messages, live, awaits, heap, hook, gauge } =
            setup;
        let mut events = EventCorrelator::default();
        events.withhold_messages = withhold_messages;
        if from_start && process.runtime_version.is_some() {
            events.start_with_heap(0);
        }
        let state = ProcessState::new(output, process, space, from_start);
        Self {
            matched: Vec::new(),
            live,
            events,
            census: Census::default(),
            sites: Sites::default(),
            counts: Counts::new(state.process.allocation_mode() == AllocationMode::Exact),
            blocks: Blocks::default(),
            gauge,
            tasks: awaits.then(Tasks::default),
            heap: heap.then(HeapDump::default),
            libraries: Vec::new(),
            compiled: FxHashMap::default(),
            own_threads: FxHashSet::default(),
            latest_us: state.process.start_us,
            reading_us: state.process.start_us,
            kernel_us: 0,
            agent_ns: 0,
            finished: false,
            stitches: awaits,
            has_paused: false,
            requests: Requests::new(state.process.id),
            unhooked: hook,
            may_be_waiting: FxHashSet::default(),
            state,
        }
    }

    pub fn pid(&self) -> u32 {
        self.state.process.pid
    }

    /// The time of the latest entry.
    pub fn latest_us(&self) -> u64 {
        self.latest_us
    }

    /// Whether its agent has ended the session in good order.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    /// Tells the user of something that holds for as long as the process runs.
    pub fn warn(&mut self, output: &mut Output, note: String) {
        let notes = &mut self.state.process.notes;
        if notes.len() < LASTING_NOTES && !notes.contains(&note) {
            notes.push(note.clone());
        }
        output.warnings.push(note);
    }

    pub fn take(&mut self, output: &mut Output, entry: Entry) {
        self.take_in(output, Context::default(), entry);
    }

    /// `context` is what the entry's thread works for.
    pub fn take_in(&mut self, output: &mut Output, context: Context, entry: Entry) {
        let (Entry { thread, time_us, body, stack }, out) = (entry, &mut output.builder);
        self.latest_us = self.latest_us.max(time_us);
        let at = stacks::At { thread, time_us, context, stack };
        match body {
            Body::Message(message) => self.take_message(output, at, message),
            Body::Signalled => self.signalled(out, at),
            Body::Ran { cpu_ns } => self.ran(out, at, cpu_ns, u64::MAX),
            Body::Stayed { wall_us, blocked } => {
                let (site, cpu_us) =
                    (self.site(out, at, Deed::Unknown), if blocked { 0 } else { wall_us });
                let (thread, stack) = (site.thread, site.stack);
                out.batch.samples.push(Sample { time_us, thread, stack, cpu_us, wall_us, blocked });
            }
            Body::ThreadFound { name } => self.state.thread_found(out, thread, time_us, name),
            Body::Event { event, method } => {
                let site = self.site(out, at, Deed::Unknown);
                self.events.take(out, site, event, Names { method, ..Names::default() });
            }
            Body::Loaded(libraries) => {
                self.libraries = libraries;
                self.state.space.set_libraries(out, &self.libraries);
            }
            Body::Mapped { range, library } => {
                if mappings::apply(&mut self.libraries, range, library) {
                    self.state.space.set_libraries(out, &self.libraries);
                }
            }
            Body::Executed { command } => self.state.process.command = command,
            Body::Lost { what, count } => {
                out.batch.losses.push(Loss { time_us, what: what.into(), count })
            }
        }
    }

    /// After lost entries, it is not known which task a thread runs.
    pub fn forget_turns(&mut self) {
        self.tasks.iter_mut().for_each(Tasks::forget_turns);
    }

    /// Brings the batch up to the last round.
    pub fn flush(&mut self, out: &mut Builder) {
        self.state.flush(out);
        self.requests.flush(out);
        self.blocks.flush(out);
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        self.state.carry_over(carrier);
        self.events.carry_over(carrier);
        self.census.carry_over(carrier);
        self.sites.carry_over(carrier);
        self.counts.carry_over(carrier);
        self.blocks.carry_over(carrier);
        self.requests.carry_over(carrier);
        self.tasks.iter_mut().for_each(|tasks| tasks.carry_over(carrier));
        self.compiled.values_mut().for_each(|frame| *frame = carrier.id(Table::Frame, *frame));
    }

    /// With `crashed`, an exception in flight went unhandled.
    pub fn finish(mut self, output: &mut Output, crashed: bool) -> Totals {
        self.events.finish(&mut output.builder, self.latest_us, crashed);
        self.finish_tasks(output);
        self.requests.finish(&mut output.builder, self.latest_us);
        self.miss_hook(output);
        self.finish_survivors(output);
        self.blocks.flush(&mut output.builder);
        self.finish_heap(output);
        let seen_us = self.state.finish(&mut output.builder);
        Totals { used_us: self.state.cpu_us(), seen_us, kernel_us: self.kernel_us }
    }

    fn finish_survivors(&mut self, output: &mut Output) {
        if !self.live || self.counts.collected {
            return;
        }
        let earlier = self.counts.end_unchecked(&mut output.builder).map(|time_us| {
            format!(" `--to {}ms` shows what earlier collections had left.", time_us / 1000)
        });
        output.warnings.push(format!(
            "Process {} made no last collection, so what was alive at its end is unknown, and none of it is shown.{} To check it, end the recording with `-d`, or with SIGTERM to Flarewalk.",
            self.state.process.pid,
            earlier.unwrap_or_default()
        ));
    }

    fn finish_heap(&mut self, output: &mut Output) {
        let Some(heap) = self.heap.take() else { return };
        let Process { id, pid, .. } = self.state.process;
        match heap.finish(&mut output.builder, &mut self.state.space) {
            Some(pieces) => output.snapshots.push((id, pieces)),
            None => output.warnings.push(format!(
                "Process {pid} ended before it could list its heap. To take the snapshot earlier, end the recording with `-d`."
            )),
        }
    }
}
