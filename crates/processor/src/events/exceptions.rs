//! Pairs each throw with its catch.
//!
//! A filter or a `finally` can throw while another exception is in flight, so each thread has a
//! stack of them. A catch belongs to the throw of its object or, where that is not told, to the newest.

use super::Site;
use flarewalk_protocol::Again;
use flarewalk_recording::{Builder, Carrier, Exception, FrameId, StackId, Table, TextId, ThreadId};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// More exceptions than this in flight on a thread means that the oldest was replaced long ago.
const MAX_IN_FLIGHT: usize = 32;
/// How an `await`, and much else, throws what was caught elsewhere.
const DISPATCH: &str = "System.Runtime.ExceptionServices.ExceptionDispatchInfo.Throw(";

struct Throw {
    record: Exception,
    /// It may have been replaced or swallowed, so it is not what ends the program.
    doubtful: bool,
    site: Option<u32>,
}

#[derive(Default)]
struct Flight {
    thrown: Vec<Throw>,
    /// Catch blocks that have started. The end of each is not the end of an exception in flight.
    catches: usize,
    /// The objects that were caught last, each with its catcher.
    caught: VecDeque<(u64, FrameId)>,
}

/// Which object is thrown, and whether it was before.
#[derive(Clone, Copy, Default)]
pub struct Identity {
    pub object: u64,
    pub again: Again,
    /// The agent's site, if the throw was picked to stand for others.
    pub site: Option<u32>,
}

#[derive(Default)]
pub(crate) struct Exceptions(FxHashMap<ThreadId, Flight>);

/// Whether an exception has left a handler on its way to its catcher, or may have.
fn escapes_handler(out: &Builder, stack: StackId, catcher: FrameId) -> bool {
    let first = out.walk(stack).find(|entry| entry.handler_of > 0 || entry.frame == catcher);
    first.is_some_and(|entry| entry.handler_of > 0)
}

/// The frames of a throw stay on the stack for as long as it is in flight.
fn is_within(out: &Builder, stack: StackId, throw: StackId) -> bool {
    out.stack_at(throw).is_none_or(|thrower| {
        out.walk(stack)
            .skip(1)
            .any(|entry| (entry.parent, entry.frame) == (thrower.parent, thrower.frame))
    })
}

impl Exceptions {
    pub fn thrown(
        &mut self,
        out: &mut Builder,
        Site { time_us, thread, stack }: Site,
        type_name: TextId,
        message: Option<TextId>,
        Identity { object, again, site }: Identity,
    ) -> Exception {
        let flight = self.0.entry(thread).or_default();
        // The runtime's own code catches and throws again, as it does for a call by reflection.
        let is_relayed = flight.thrown.iter().any(|throw| throw.record.object == object);
        let is_over = |throw: &mut Throw| {
            (object != 0 || site.is_some() || throw.record.object != 0)
                && !is_within(out, stack, throw.record.stack)
        };
        let mut over: Vec<_> = flight.thrown.extract_if(.., is_over).collect();
        if flight.thrown.len() == MAX_IN_FLIGHT {
            over.push(flight.thrown.remove(0));
        }
        out.batch.exceptions.extend(over.iter().map(|throw| throw.record));
        // One that the program keeps in order to throw it many times starts anew each time.
        let is_dispatched = || {
            out.walk(stack)
                .take(2)
                .any(|entry| out.frame_at(entry.frame).name.starts_with(DISPATCH))
        };
        let is_in_its_catch = || {
            out.walk(stack)
                .any(|entry| entry.handler_of > 0 && flight.caught.contains(&(object, entry.frame)))
        };
        let is_rethrow = match again {
            Again::No => false,
            Again::Known => is_relayed || is_dispatched() || is_in_its_catch(),
            Again::AfterSkipped => true,
        };
        let record = Exception {
            time_us,
            thread,
            stack,
            type_name,
            message,
            object,
            is_rethrow,
            ..Exception::default()
        };
        flight.catches = 0;
        flight.thrown.push(Throw { record, doubtful: false, site });
        record
    }

    /// Returns the site and the record of a throw that stands for others.
    pub fn caught(
        &mut self,
        out: &mut Builder,
        thread: ThreadId,
        object: Option<u64>,
        catcher: FrameId,
        passed_to_task: bool,
    ) -> Option<(u32, Exception)> {
        let flight = self.0.get_mut(&thread)?;
        flight.catches += 1;
        let is_it = |throw: &Throw| object.is_none_or(|object| object == throw.record.object);
        let at = flight.thrown.iter().rposition(is_it)?;
        let site = flight.thrown[at].site;
        let record =
            Exception { catcher: Some(catcher), passed_to_task, ..flight.thrown[at].record };
        flight.caught.truncate(MAX_IN_FLIGHT);
        flight.caught.push_front((record.object, catcher));
        // Those that came after it were swallowed, as a filter's are.
        let swallowed = flight.thrown.drain(at..).skip(1).map(|throw| throw.record);
        out.batch.exceptions.extend(swallowed.chain([record]));
        if !flight.thrown.is_empty() && escapes_handler(out, record.stack, catcher) {
            flight.thrown.iter_mut().for_each(|throw| throw.doubtful = true);
        }
        Some((site?, record))
    }

    /// With no catch block before it, this means that the runtime's own code caught the exception.
    pub fn handled(&mut self, out: &mut Builder, thread: ThreadId) {
        let Some(flight) = self.0.get_mut(&thread) else { return };
        match (flight.catches.checked_sub(1), flight.thrown.last_mut()) {
            (Some(catches), _) => flight.catches = catches,
            // Its catch would still find it.
            (None, Some(newest)) if newest.record.object != 0 => newest.doubtful = true,
            (None, _) => out.batch.exceptions.extend(flight.thrown.pop().map(|throw| throw.record)),
        }
    }

    /// Nothing can catch what is still in flight on a thread that has ended.
    pub fn end_thread(&mut self, out: &mut Builder, thread: ThreadId) {
        let thrown = self.0.remove(&thread).into_iter().flat_map(|flight| flight.thrown);
        out.batch.exceptions.extend(thrown.map(|throw| throw.record));
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        for Flight { thrown, caught, .. } in self.0.values_mut() {
            thrown.iter_mut().for_each(|throw| carrier.record(&mut throw.record));
            caught.iter_mut().for_each(|(_, frame)| *frame = carrier.id(Table::Frame, *frame));
        }
    }

    pub fn finish(&mut self, out: &mut Builder, crashed: bool) {
        let mut left: Vec<Exception> = Vec::new();
        for (_, mut flight) in self.0.drain() {
            if let Some(newest) = flight.thrown.iter_mut().rfind(|throw| !throw.doubtful) {
                newest.record.unhandled =
                    crashed && (flight.catches == 0 || newest.record.object != 0);
            }
            left.extend(flight.thrown.iter().map(|throw| throw.record));
        }
        left.sort_by_key(|exception| exception.time_us);
        out.batch.exceptions.extend(left);
    }
}
