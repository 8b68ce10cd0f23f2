//! Gathers the awaits that have ended into records.

use flarewalk_recording::{Awaits, Builder, Carrier, StackId, ThreadId};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Awaits share a record if they begin within one such step, end within one, and take about as long.
const STEP_US: u64 = 10_000;

#[derive(Default)]
pub(crate) struct Ledger(FxHashMap<(ThreadId, StackId, [u64; 3]), Awaits>);

impl Ledger {
    pub fn add(&mut self, thread: ThreadId, stack: StackId, span_us: Range<u64>, own_us: u64) {
        let Range { start, end } = span_us;
        let first = Awaits { time_us: start, thread, stack, ..Awaits::default() };
        let size = ((own_us as f64 / 1000.0).log2() * 4.0).ceil() as u64;
        let awaits =
            self.0.entry((thread, stack, [start / STEP_US, end / STEP_US, size])).or_insert(first);
        let end = end.max(awaits.time_us.saturating_add(awaits.span_us));
        awaits.time_us = awaits.time_us.min(start);
        awaits.span_us = end - awaits.time_us;
        (awaits.count, awaits.max_us) = (awaits.count + 1, awaits.max_us.max(own_us));
        awaits.duration_us = awaits.duration_us.saturating_add(own_us);
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        let records =
            self.0.drain().map(|((.., steps), awaits)| (steps, carrier.renumbered(awaits)));
        self.0 =
            records.map(|(steps, awaits)| ((awaits.thread, awaits.stack, steps), awaits)).collect();
    }

    pub fn flush(&mut self, out: &mut Builder) {
        out.batch.awaits.extend(self.0.drain().map(|(_, awaits)| awaits));
    }
}
