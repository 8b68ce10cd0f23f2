//! Pairs each throw with its catch.
//!
//! A filter or a `finally` can throw while another exception is in flight, so each thread has a
//! stack of them, and a catch belongs to the newest.

use super::Site;
use flarewalk_recording::{Builder, Carrier, Exception, FrameId, TextId, ThreadId};
use rustc_hash::FxHashMap;

/// More exceptions than this in flight on a thread means that the oldest was replaced long ago.
const MAX_IN_FLIGHT: usize = 32;

#[derive(Default)]
struct Flight {
    thrown: Vec<Exception>,
    /// Catch blocks that have started. The end of each is not the end of an exception in flight.
    catches: usize,
}

#[derive(Default)]
pub(crate) struct Exceptions(FxHashMap<ThreadId, Flight>);

impl Exceptions {
    pub fn thrown(
        &mut self,
        out: &mut Builder,
        site: Site,
        type_name: TextId,
        message: Option<TextId>,
    ) {
        let Site { time_us, thread, stack } = site;
        let flight = self.0.entry(thread).or_default();
        if flight.thrown.len() == MAX_IN_FLIGHT {
            out.batch.exceptions.push(flight.thrown.remove(0));
        }
        flight.catches = 0;
        flight.thrown.push(Exception {
            time_us,
            thread,
            stack,
            type_name,
            message,
            catcher: None,
            unhandled: false,
        });
    }

    pub fn caught(&mut self, out: &mut Builder, thread: ThreadId, catcher: FrameId) {
        let Some(flight) = self.0.get_mut(&thread) else { return };
        flight.catches += 1;
        out.batch.exceptions.extend(
            flight.thrown.pop().map(|thrown| Exception { catcher: Some(catcher), ..thrown }),
        );
    }

    /// With no catch block before it, this means that the runtime's own code caught the exception.
    pub fn handled(&mut self, out: &mut Builder, thread: ThreadId) {
        let Some(flight) = self.0.get_mut(&thread) else { return };
        match flight.catches.checked_sub(1) {
            Some(catches) => flight.catches = catches,
            None => out.batch.exceptions.extend(flight.thrown.pop()),
        }
        if flight.thrown.is_empty() {
            self.0.remove(&thread);
        }
    }

    /// Nothing can catch what is still in flight on a thread that has ended.
    pub fn end_thread(&mut self, out: &mut Builder, thread: ThreadId) {
        out.batch
            .exceptions
            .extend(self.0.remove(&thread).into_iter().flat_map(|flight| flight.thrown));
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        self.0.values_mut().for_each(|flight| carrier.record(&mut flight.thrown));
    }

    pub fn finish(&mut self, out: &mut Builder, crashed: bool) {
        let mut left: Vec<Exception> = Vec::new();
        for (_, mut flight) in self.0.drain() {
            if let Some(newest) = flight.thrown.last_mut() {
                newest.unhandled = crashed && flight.catches == 0;
            }
            left.extend(flight.thrown);
        }
        left.sort_by_key(|exception| exception.time_us);
        out.batch.exceptions.extend(left);
    }
}
