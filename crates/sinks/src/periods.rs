//! `record --rotate`, `--push` and `--otlp`: hands the recording on a period at a time.

use crate::cadence::Cadence;
use crate::push::Pushes;
use crate::{Delivered, Output, Rotation, Status};
use flarewalk_collect::{FLUSH_INTERVAL, Progress, Saved, Sink};
use flarewalk_recording::Batch;
use std::io;
use std::time::Duration;

pub struct Periods {
    /// Of the whole recording, if it has one.
    duration: Option<Duration>,
    elapsed: Duration,
    rotation: Option<Rotation>,
    pushes: Option<Pushes>,
    status: Status,
}

impl Periods {
    pub fn new(
        duration: Option<Duration>,
        rotation: Option<Rotation>,
        pushes: Option<Pushes>,
        status: Status,
    ) -> Self {
        Self { duration, elapsed: Duration::ZERO, rotation, pushes, status }
    }

    fn cadences(&self) -> impl Iterator<Item = &Cadence> {
        self.rotation.iter().map(|it| &it.cadence).chain(self.pushes.iter().map(|it| &it.cadence))
    }

    /// Ends the periods for which `ends` holds. It hears too whether the period is the push's.
    fn hand_on(&mut self, ends: impl Fn(&mut Cadence, bool) -> bool) -> io::Result<()> {
        if let Some(rotation) = &mut self.rotation
            && ends(&mut rotation.cadence, false)
        {
            rotation.hand_on(&self.status);
        }
        if let Some(pushes) = &mut self.pushes
            && ends(&mut pushes.cadence, true)
        {
            pushes.hand_on()?;
        }
        Ok(())
    }
}

impl Output for Periods {
    fn close(self: Box<Self>) -> Delivered {
        let is_written = self.rotation.is_none_or(|rotation| rotation.close(&self.status));
        let is_pushed = self.pushes.is_none_or(|pushes| pushes.close(&self.status));
        Delivered { failed: !(is_written && is_pushed), ..Delivered::default() }
    }
}

impl Sink for Periods {
    fn write(&mut self, batch: Batch) -> io::Result<()> {
        let (elapsed, is_last) = (self.elapsed, batch.end.is_some());
        // The last batch is about to come, and would make a period of a few milliseconds.
        let is_ending = self.duration.is_some_and(|duration| elapsed >= duration);
        self.rotation.iter_mut().for_each(|rotation| rotation.add(&batch));
        let is_full = self.pushes.as_mut().map_or(Ok(false), |pushes| pushes.add(batch))?;
        self.hand_on(|cadence, is_push| {
            let is_due = cadence.advance(elapsed) && !is_ending;
            is_last || (is_due || is_full && is_push) && cadence.is_long_enough()
        })
    }

    fn progress(&mut self, progress: &Progress) -> bool {
        self.elapsed = progress.elapsed;
        self.status.show(progress);
        self.pushes.iter().for_each(|pushes| pushes.tell_news(&self.status));
        true
    }

    fn warn(&mut self, warning: &str) {
        self.status.say(warning);
    }

    fn working(&mut self, doing: &str) {
        self.status.say(doing);
    }

    fn can_save(&self) -> bool {
        true
    }

    fn save(&mut self) -> io::Result<Saved> {
        self.hand_on(|cadence, _| cadence.is_long_enough())?;
        Ok(self.rotation.as_ref().map_or(Ok("the period is being sent".into()), Rotation::saved))
    }

    fn wants_segment(&self) -> bool {
        !self.cadences().all(Cadence::is_open)
    }

    fn flush_interval(&self) -> Duration {
        if self.cadences().any(|it| it.is_due(self.elapsed)) {
            Duration::ZERO
        } else {
            FLUSH_INTERVAL
        }
    }
}
