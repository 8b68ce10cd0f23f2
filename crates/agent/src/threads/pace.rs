//! How far apart the rounds of polls are.
//!
//! The pace follows the program slowly. One that followed each wake would give the short waits after
//! long ones less than their time.
//!
//! A short recording needs many rounds to tell its waits apart. A long one has enough anyway, and
//! there the cost matters more, so the rounds slow down with its age.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(10);
/// A poll of a thread that has run takes a dozen system calls. So rounds slow down to leave this
/// long for each such thread.
const PER_POLL: Duration = Duration::from_millis(4);
const BUSIEST: Duration = Duration::from_millis(40);
/// In a process whose threads run at fewer polls a second than `IDLE_POLLS`.
const IDLE: Duration = Duration::from_millis(60);
const IDLE_POLLS: f64 = 4.0;
/// From this age on, the intervals grow in proportion to it, up to `MOST_SLOWING` times or `LONGEST`.
const YOUTH: Duration = Duration::from_secs(3);
const MOST_SLOWING: f64 = 5.0;
const LONGEST: Duration = Duration::from_millis(100);

pub struct Pace {
    interval: Duration,
    /// `None` where more than the default detail is wanted.
    age: Option<Duration>,
    /// How many polls a second have lately found a thread that had run. It is kept low enough to
    /// fade within a second.
    stir: f64,
}

impl Pace {
    pub fn new(ages: bool) -> Self {
        Self { interval: SHORTEST, age: ages.then_some(Duration::ZERO), stir: 3.0 * IDLE_POLLS }
    }

    /// `restless` is how many threads had run in the last round.
    pub fn next(&mut self, restless: u32) -> Duration {
        let faded = self.stir * (1.0 - self.interval.as_secs_f64());
        self.stir = (faded + f64::from(restless)).min(3.0 * IDLE_POLLS);
        let young = if self.stir < IDLE_POLLS {
            IDLE
        } else {
            (PER_POLL * restless).clamp(SHORTEST, BUSIEST)
        };
        self.age = self.age.map(|age| age + self.interval);
        let slowing = self.age.unwrap_or_default().div_duration_f64(YOUTH).clamp(1.0, MOST_SLOWING);
        self.interval = (self.interval * 7 + young.mul_f64(slowing).min(LONGEST)) / 8;
        self.interval
    }
}
