//! When a period ends.

use flarewalk_recording::{Batch, End};
use std::time::Duration;

/// A file is named by the millisecond at which it starts.
const SHORTEST_US: u64 = 1000;

pub(crate) struct Cadence {
    length: Duration,
    /// Since the recording began.
    due: Duration,
    /// The start of the current period, and its end so far.
    open: Option<(u64, End)>,
}

impl Cadence {
    pub fn new(length: Duration) -> Self {
        Self { length, due: length, open: None }
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub fn is_due(&self, elapsed: Duration) -> bool {
        elapsed >= self.due
    }

    /// Returns whether it was due.
    pub fn advance(&mut self, elapsed: Duration) -> bool {
        let was_due = self.is_due(elapsed);
        while self.is_due(elapsed) {
            self.due += self.length;
        }
        was_due
    }

    pub fn add(&mut self, batch: &Batch) {
        let start_us = batch.segment.map_or(0, |segment| segment.start_us);
        let (_, end) =
            self.open.get_or_insert((start_us, End { time_us: start_us, exit_code: None }));
        *end = End {
            time_us: end.time_us.max(batch.latest_us()),
            exit_code: batch.end.and_then(|end| end.exit_code),
        };
    }

    pub fn is_long_enough(&self) -> bool {
        self.open.is_some_and(|(start_us, end)| end.time_us - start_us >= SHORTEST_US)
    }

    /// The period's last batch.
    pub fn close(&mut self) -> Option<Batch> {
        Some(Batch { end: Some(self.open.take()?.1), ..Batch::default() })
    }
}
