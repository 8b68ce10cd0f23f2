//! How far apart the rounds of polls are.
//!
//! The pace follows the program slowly. One that followed each wake would give the short waits after
//! long ones less than their time.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(10);
/// A poll of a thread that has run takes a dozen system calls. So rounds slow down to leave this
/// long for each such thread.
const PER_POLL: Duration = Duration::from_millis(4);
const LONGEST: Duration = Duration::from_millis(40);
/// In a process whose threads run at fewer polls a second than `IDLE_POLLS`.
const IDLE: Duration = Duration::from_millis(60);
const IDLE_POLLS: f64 = 4.0;

pub struct Pace {
    interval: Duration,
    /// How many polls a second have lately found a thread that had run. It is kept low enough to
    /// fade within a second.
    stir: f64,
}

impl Default for Pace {
    fn default() -> Self {
        Self { interval: SHORTEST, stir: 3.0 * IDLE_POLLS }
    }
}

impl Pace {
    /// `restless` is how many threads had run in the last round.
    pub fn next(&mut self, restless: u32) -> Duration {
        let faded = self.stir * (1.0 - self.interval.as_secs_f64());
        self.stir = (faded + f64::from(restless)).min(3.0 * IDLE_POLLS);
        let wanted = if self.stir < IDLE_POLLS {
            IDLE
        } else {
            (PER_POLL * restless).clamp(SHORTEST, LONGEST)
        };
        self.interval = (self.interval * 7 + wanted) / 8;
        self.interval
    }
}
