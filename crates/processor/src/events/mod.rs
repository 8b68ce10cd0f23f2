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
    Builder, Carrier, Compilation, EMPTY_STACK, Exception, FrameId, FrameKind, StackId, TextId,
    ThreadId, Wait, WaitKind,
};
use rustc_hash::{FxHashMap, FxHashSet};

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
    /// The stack is that of a like event.
    pub borrowed_stack: bool,
    /// The thread that has the lock.
    pub holder: Option<ThreadId>,
}

#[derive(Default)]
pub struct EventCorrelator {
    /// Keeps exception messages out of the recording.
    pub withhold_messages: bool,
    estimator: Estimator,
    collections: collections::Collections,
    pub(crate) exceptions: exceptions::Exceptions,
    waits: FxHashMap<ThreadId, Wait>,
    /// The threads whose wait no event has told of.
    found: FxHashSet<ThreadId>,
    /// When the JIT started on a method, by thread. One compilation can set off another.
    compiling: FxHashMap<(ThreadId, u64), u64>,
}

impl EventCorrelator {
    pub fn take(&mut self, out: &mut Builder, site: Site, event: &Event, names: Names) {
        let (Site { time_us, thread, stack }, borrowed_stack) = (site, names.borrowed_stack);
        let wait = |kind: WaitKind| Wait {
            time_us,
            thread,
            stack,
            kind: kind.into(),
            borrowed_stack,
            ..Wait::default()
        };
        match event {
            Event::Allocation(sample) => {
                let name = names
                    .type_name
                    .unwrap_or_else(|| out.text(&spelling::type_name(&sample.type_name)));
                let allocation = self.estimator.estimate(site, name, heap(sample.heap), sample);
                self.count_allocated(allocation.bytes);
                out.batch.allocations.push(allocation);
            }
            Event::Thrown { type_name, message, .. } => {
                let type_name =
                    names.type_name.unwrap_or_else(|| out.text(&spelling::type_name(type_name)));
                self.thrown(out, site, type_name, message.as_deref(), Identity::default());
            }
            Event::CatchStart { method, .. } => {
                let named =
                    || out.frame(&spelling::qualified_method(method), None, FrameKind::Managed);
                let catcher = names.method.unwrap_or_else(named);
                self.exceptions.caught(out, thread, None, catcher, false);
            }
            Event::Handled => self.exceptions.handled(out, thread),
            &Event::ContentionStart { lock, .. } => {
                self.end_found_wait(out, thread, time_us);
                self.waits
                    .insert(thread, Wait { lock, holder: names.holder, ..wait(WaitKind::Lock) });
            }
            // A contended lock waits on a handle inside. That is one wait, not two.
            Event::WaitStart => _ = self.waits.entry(thread).or_insert(wait(WaitKind::Handle)),
            Event::ContentionStop => self.stop_wait(out, site, WaitKind::Lock),
            Event::WaitStop => self.stop_wait(out, site, WaitKind::Handle),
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

    pub fn thrown(
        &mut self,
        out: &mut Builder,
        site: Site,
        type_name: TextId,
        message: Option<&str>,
        identity: Identity,
    ) -> Exception {
        let message = message.filter(|_| !self.withhold_messages).map(|text| out.text(text));
        self.exceptions.thrown(out, site, type_name, message, identity)
    }

    /// Where the thread is blocked that has the lock which `waiter` waits for.
    pub fn saw_holder(&mut self, waiter: ThreadId, stack: StackId) {
        self.waits.entry(waiter).and_modify(|wait| wait.holder_stack = Some(stack));
    }

    pub fn found_wait(
        &mut self,
        Site { time_us, thread, stack }: Site,
        lock: u64,
        holder: Option<ThreadId>,
    ) {
        self.waits.entry(thread).or_insert_with(|| {
            self.found.insert(thread);
            Wait { time_us, thread, stack, lock, holder, ..Wait::default() }
        });
    }

    pub fn end_found_wait(&mut self, out: &mut Builder, thread: ThreadId, time_us: u64) {
        if self.found.contains(&thread) {
            self.end_wait(out, thread, time_us);
        }
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        self.estimator = Estimator::default();
        self.collections.carry_over(carrier);
        self.exceptions.carry_over(carrier);
        self.waits.values_mut().for_each(|wait| carrier.record(wait));
    }

    /// Adds to [`EventCorrelator::heap_bytes`] what was allocated without an event.
    pub fn count_allocated(&mut self, bytes: u64) {
        self.collections.heap_bytes =
            self.collections.heap_bytes.map(|heap| heap.saturating_add(bytes));
    }

    /// Bytes that were just counted are a sum over some time. Those from before the last collection
    /// are in the size that it told, or are gone.
    pub fn discount_collected(&mut self, bytes: u64, during_us: std::ops::Range<u64>) {
        let before_us = self.collections.sized_us.saturating_sub(during_us.start);
        let share = before_us as f64 / during_us.end.saturating_sub(during_us.start).max(1) as f64;
        let collected = (bytes as f64 * share.min(1.0)) as u64;
        self.collections.heap_bytes =
            self.collections.heap_bytes.map(|heap| heap.saturating_sub(collected));
    }

    /// Gives the size of the heap, before any collection has.
    pub fn start_with_heap(&mut self, bytes: u64) {
        self.collections.heap_bytes = Some(bytes);
    }

    /// The heap after the last collection, plus what was allocated since.
    pub fn heap_bytes(&self) -> Option<u64> {
        self.collections.heap_bytes
    }

    /// Writes out what is still open on a thread that has ended.
    pub fn end_thread(&mut self, out: &mut Builder, thread: ThreadId, time_us: u64) {
        self.end_wait(out, thread, time_us);
        self.exceptions.end_thread(out, thread);
        self.compiling.retain(|&(owner, _), _| owner != thread);
    }

    /// Writes out all that is still open. With `crashed`, an exception in flight went unhandled.
    pub fn finish(&mut self, out: &mut Builder, time_us: u64, crashed: bool) {
        let mut waiting: Vec<ThreadId> = self.waits.keys().copied().collect();
        waiting.sort_unstable();
        self.waits.values_mut().for_each(|wait| wait.unfinished = true);
        waiting.into_iter().for_each(|thread| self.end_wait(out, thread, time_us));
        self.exceptions.finish(out, crashed);
        self.collections.finish(out, time_us);
    }

    /// A long wait that began without a stack of its own ends with one.
    fn stop_wait(&mut self, out: &mut Builder, site: Site, kind: WaitKind) {
        if let Some(wait) = self.waits.get_mut(&site.thread).filter(|wait| wait.kind() == kind) {
            if wait.borrowed_stack && site.stack != EMPTY_STACK {
                (wait.stack, wait.borrowed_stack) = (site.stack, false);
            }
            self.end_wait(out, site.thread, site.time_us);
        }
    }

    fn end_wait(&mut self, out: &mut Builder, thread: ThreadId, now_us: u64) {
        self.found.remove(&thread);
        let ended = |wait: Wait| Wait { duration_us: now_us.saturating_sub(wait.time_us), ..wait };
        out.batch.waits.extend(self.waits.remove(&thread).map(ended));
    }
}
