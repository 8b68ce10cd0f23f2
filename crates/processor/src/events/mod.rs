//! Joins one process's runtime events into the records of a recording.
//!
//! Most records take several events: a throw and its catch, a wait's start and stop, a collection's
//! suspension, start, end and statistics.

mod allocations;
mod collections;
mod exceptions;

pub use allocations::Estimator;
pub use exceptions::Identity;

use allocations::heap;

use flarewalk_clr::events::Event;
use flarewalk_clr::spelling;
use flarewalk_recording::{
    Builder, Carrier, Compilation, FrameId, FrameKind, StackId, TextId, ThreadId, Wait, WaitKind,
};
use rustc_hash::FxHashMap;

/// When and where an event happened.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub time_us: u64,
    pub thread: ThreadId,
    pub stack: StackId,
}

impl Site {
    fn carry_over(&mut self, carrier: &mut Carrier) {
        carrier.thread(self.thread);
        self.stack = carrier.stack(self.stack);
    }
}

/// What an event is about, where the caller can name it better than the event's own text does.
#[derive(Clone, Copy, Debug, Default)]
pub struct Names {
    /// The compiled or the catching method.
    pub method: Option<FrameId>,
    /// The allocated or the thrown type.
    pub type_name: Option<TextId>,
    /// The exception that is caught, and whether the catch only puts it into a task.
    pub object: Option<u64>,
    pub passed_to_task: bool,
}

#[derive(Default)]
pub struct EventCorrelator {
    /// Keeps exception messages out of the recording.
    pub withhold_messages: bool,
    estimator: Estimator,
    collections: collections::Collections,
    exceptions: exceptions::Exceptions,
    waits: FxHashMap<ThreadId, (Site, WaitKind)>,
    /// When the JIT started on a method, by thread. One compilation can set off another.
    compiling: FxHashMap<(ThreadId, u64), u64>,
}

impl EventCorrelator {
    pub fn take(&mut self, out: &mut Builder, site: Site, event: &Event, names: Names) {
        let Site { time_us, thread, stack } = site;
        match event {
            Event::Allocation(sample) => {
                let name = names
                    .type_name
                    .unwrap_or_else(|| out.text(&spelling::type_name(&sample.type_name)));
                let allocation = self.estimator.estimate(
                    site,
                    name,
                    heap(sample.heap),
                    sample.object_bytes,
                    sample.tick_bytes,
                );
                self.count_allocated(allocation.bytes);
                out.batch.allocations.push(allocation);
            }
            Event::Thrown { type_name, message, .. } => {
                let type_name =
                    names.type_name.unwrap_or_else(|| out.text(&spelling::type_name(type_name)));
                self.thrown(out, site, type_name, Identity::default());
                self.describe_throw(out, thread, |_| message.clone());
            }
            Event::CatchStart { method, .. } => {
                let named =
                    || out.frame(&spelling::qualified_method(method), None, FrameKind::Managed);
                let catcher = names.method.unwrap_or_else(named);
                self.exceptions.caught(out, thread, names.object, catcher, names.passed_to_task);
            }
            Event::Handled => self.exceptions.handled(out, thread),
            Event::ContentionStart => _ = self.waits.insert(thread, (site, WaitKind::Lock)),
            // A contended lock waits on a handle inside. That is one wait, not two.
            Event::WaitStart => _ = self.waits.entry(thread).or_insert((site, WaitKind::Handle)),
            Event::ContentionStop => self.end_wait(out, thread, Some(WaitKind::Lock), time_us),
            Event::WaitStop => self.end_wait(out, thread, Some(WaitKind::Handle), time_us),
            Event::JitStarted { method_id } => {
                _ = self.compiling.insert((thread, *method_id), time_us)
            }
            Event::MethodLoad(code) if code.jitted() => {
                let started = self.compiling.remove(&(thread, code.method_id)).unwrap_or(time_us);
                let named = || out.frame(&code.display_name(), None, FrameKind::Managed);
                let method = names.method.unwrap_or_else(named);
                let (tier, duration_us) = (out.text(code.tier()), time_us.saturating_sub(started));
                let compilation = Compilation {
                    time_us: started,
                    thread,
                    stack,
                    method,
                    tier,
                    duration_us,
                    code_bytes: code.len,
                };
                out.batch.compilations.push(compilation);
            }
            _ => self.collections.fold(out, site, event),
        }
    }

    pub fn thrown(&mut self, out: &mut Builder, site: Site, type_name: TextId, identity: Identity) {
        self.exceptions.thrown(out, site, type_name, identity);
    }

    /// Changes the message of a thread's newest exception.
    pub fn describe_throw(
        &mut self,
        out: &mut Builder,
        thread: ThreadId,
        change: impl FnOnce(Option<&str>) -> Option<String>,
    ) {
        if let Some(message) = self.exceptions.message(thread).filter(|_| !self.withhold_messages) {
            *message = change(message.map(|id| out.text_at(id))).map(|text| out.text(&text));
        }
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        self.estimator = Estimator::default();
        self.collections.carry_over(carrier);
        self.exceptions.carry_over(carrier);
        self.waits.values_mut().for_each(|(site, _)| site.carry_over(carrier));
    }

    /// Adds to [`EventCorrelator::heap_bytes`] what was allocated without an event.
    pub fn count_allocated(&mut self, bytes: u64) {
        self.collections.heap_bytes =
            self.collections.heap_bytes.map(|heap| heap.saturating_add(bytes));
    }

    /// Says that the events begin with the process, whose heap is therefore empty.
    pub fn start_with_empty_heap(&mut self) {
        self.collections.heap_bytes = Some(0);
    }

    /// The heap after the last collection, plus what was allocated since.
    pub fn heap_bytes(&self) -> Option<u64> {
        self.collections.heap_bytes
    }

    /// Writes out what is still open on a thread that has ended.
    pub fn end_thread(&mut self, out: &mut Builder, thread: ThreadId, time_us: u64) {
        self.end_wait(out, thread, None, time_us);
        self.exceptions.end_thread(out, thread);
        self.compiling.retain(|&(owner, _), _| owner != thread);
    }

    /// Writes out all that is still open. With `crashed`, an exception in flight went unhandled.
    pub fn finish(&mut self, out: &mut Builder, time_us: u64, crashed: bool) {
        let mut waiting: Vec<ThreadId> = self.waits.keys().copied().collect();
        waiting.sort_unstable();
        waiting.into_iter().for_each(|thread| self.end_wait(out, thread, None, time_us));
        self.exceptions.finish(out, crashed);
        self.collections.finish(out, time_us);
    }

    fn end_wait(
        &mut self,
        out: &mut Builder,
        thread: ThreadId,
        only: Option<WaitKind>,
        now_us: u64,
    ) {
        if let Some(&(Site { time_us, stack, .. }, kind)) = self.waits.get(&thread)
            && only.is_none_or(|only| only == kind)
        {
            self.waits.remove(&thread);
            let duration_us = now_us.saturating_sub(time_us);
            out.batch.waits.push(Wait {
                time_us,
                thread,
                stack,
                duration_us,
                kind: kind.into(),
                spinning: false,
            });
        }
    }
}
