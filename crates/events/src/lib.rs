//! Folds one process's runtime events into the records of a recording, whether they come from the
//! agent or from a trace file.
//!
//! Most records take several events: a throw and its catch, a wait's start and stop, a collection's
//! suspension, start, end and statistics.

mod allocations;
mod collections;
mod exceptions;

pub use allocations::{Estimator, heap};

use flarewalk_clr::events::Event;
use flarewalk_clr::spelling;
use flarewalk_recording::{
    Builder, Compilation, FrameId, FrameKind, StackId, TextId, ThreadId, Wait, WaitKind,
};
use rustc_hash::FxHashMap;

const MAX_MESSAGE_BYTES: usize = 16_000_000;

/// When and where an event happened.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub time_us: u64,
    pub thread: ThreadId,
    pub stack: StackId,
}

/// What an event is about, where the caller can name it better than the event's own text does.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subject {
    /// The compiled or the catching method.
    pub method: Option<FrameId>,
    /// The allocated or the thrown type.
    pub type_name: Option<TextId>,
}

#[derive(Default)]
pub struct Folder {
    /// Keeps exception messages out of the recording.
    pub withhold_messages: bool,
    /// The length of all distinct messages so far.
    message_bytes: usize,
    estimator: Estimator,
    collections: collections::Collections,
    exceptions: exceptions::Exceptions,
    waits: FxHashMap<ThreadId, (Site, WaitKind)>,
    /// When the JIT started on a method, by thread. One compilation can set off another.
    compiling: FxHashMap<(ThreadId, u64), u64>,
}

impl Folder {
    pub fn fold(&mut self, out: &mut Builder, site: Site, event: &Event, subject: Subject) {
        let Site { time_us, thread, stack } = site;
        match event {
            Event::Allocation(sample) => {
                let name = subject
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
            Event::Thrown { type_name, message } => {
                let type_name =
                    subject.type_name.unwrap_or_else(|| out.text(&spelling::type_name(type_name)));
                let message =
                    (!self.withhold_messages).then(|| self.message(out, message)).flatten();
                self.exceptions.thrown(out, site, type_name, message);
            }
            Event::CatchStart { method, .. } => {
                let named =
                    || out.frame(&spelling::qualified_method(method), None, FrameKind::Managed);
                let catcher = subject.method.unwrap_or_else(named);
                self.exceptions.caught(out, thread, catcher);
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
                let method = subject.method.unwrap_or_else(named);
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

    /// Messages often hold an id each, and a recording can last for months.
    fn message(&mut self, out: &mut Builder, message: &str) -> Option<TextId> {
        if self.message_bytes >= MAX_MESSAGE_BYTES || out.find_text(message).is_some() {
            return out.find_text(message);
        }
        self.message_bytes += message.len();
        if self.message_bytes >= MAX_MESSAGE_BYTES {
            let note = "Past 16 MB of distinct exception messages, new ones were left out.";
            out.batch.notes.push(note.to_owned());
        }
        Some(out.text(message))
    }

    /// Adds to [`Folder::heap_bytes`] what was allocated without an event.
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
        self.exceptions.handled(out, thread);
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
            out.batch.waits.push(Wait { time_us, thread, stack, duration_us, kind: kind.into() });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distinct_messages_stop_at_the_limit_and_throws_do_not() {
        let (mut folder, mut out) = (Folder::default(), Builder::default());
        for number in (0..20).chain([0]) {
            let message = format!("{number:02}").repeat(500_000);
            let thrown = Event::Thrown { type_name: "Oops".into(), message };
            folder.fold(
                &mut out,
                Site { time_us: 0, thread: 0, stack: 0 },
                &thrown,
                Subject::default(),
            );
            folder.end_thread(&mut out, 0, 0);
        }
        let kept: Vec<_> =
            out.batch.exceptions.iter().map(|thrown| thrown.message.is_some()).collect();
        assert_eq!(kept, [&[true; 16][..], &[false; 4], &[true]].concat());
        assert_eq!(out.batch.notes.len(), 1);
    }
}
