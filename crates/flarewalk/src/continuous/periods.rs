//! `record --rotate` and `record --push`: cuts the recording into periods, and hands each on.

use super::folder::Folder;
use super::push::Pusher;
use crate::output::{Delivered, Output, Status};
use flarewalk_collect::{Progress, Sink};
use flarewalk_recording::{Batch, Window};
use std::io;
use std::time::Duration;

/// A file is named by the millisecond at which it starts.
const SHORTEST_US: u64 = 1000;

pub struct Periods {
    window: Window,
    length: Duration,
    /// Of the whole recording, if it has one.
    duration: Option<Duration>,
    elapsed: Duration,
    due: Duration,
    folder: Option<Folder>,
    pusher: Option<Pusher>,
    written: u64,
    unwritten: u64,
    /// What was last said about the folder, so that it is not said again each period.
    complaint: Option<String>,
    status: Status,
}

impl Periods {
    pub fn new(
        length: Duration,
        duration: Option<Duration>,
        folder: Option<Folder>,
        pusher: Option<Pusher>,
        status: Status,
    ) -> Self {
        Self {
            window: Window::default(),
            length,
            duration,
            elapsed: Duration::ZERO,
            due: length,
            folder,
            pusher,
            written: 0,
            unwritten: 0,
            complaint: None,
            status,
        }
    }

    fn hand_on(&mut self) -> io::Result<()> {
        if self.window.is_empty() || self.window.duration_us() < SHORTEST_US {
            return Ok(());
        }
        let period = self.window.excerpt();
        self.window.keep_last(0);
        self.save(&period);
        match &mut self.pusher {
            Some(pusher) => pusher.offer(&period.try_into().map_err(io::Error::other)?),
            None => Ok(()),
        }
    }

    /// A full disk costs this period, and not those after it.
    fn save(&mut self, period: &Batch) {
        let Some(folder) = &self.folder else { return };
        let (added, path) = (folder.add(period), folder.path.display());
        self.written += u64::from(added.is_ok());
        self.unwritten += u64::from(added.is_err());
        let complaint = match added {
            Ok(true) => None,
            Ok(false) => Some(format!(
                "{path} cannot be kept under `--max-size`, as the newest file always stays; \
                 raise it, or shorten `--rotate`"
            )),
            Err(error) => Some(format!(
                "cannot write to {path} ({}), so periods are lost until it has room",
                error.kind()
            )),
        };
        if let Some(words) = complaint.as_ref().filter(|_| complaint != self.complaint) {
            self.status.say(words);
        }
        self.complaint = complaint;
    }
}

impl Output for Periods {
    fn close(self: Box<Self>) -> Delivered {
        let mut delivered = Delivered { failed: self.unwritten > 0, ..Delivered::default() };
        if let Some(folder) = &self.folder {
            let (path, Self { written, unwritten, .. }) = (folder.path.display(), &*self);
            self.status.say(&format!("files written to {path}: {written}; lost: {unwritten}"));
        }
        if let Some(pusher) = self.pusher {
            let tally = pusher.finish();
            tally.news.iter().for_each(|news| self.status.say(news));
            self.status
                .say(&format!("profiles pushed: {}; dropped: {}", tally.sent, tally.dropped));
            delivered.failed |= tally.dropped > 0;
        }
        delivered
    }
}

impl Sink for Periods {
    fn write(&mut self, batch: Batch) -> io::Result<()> {
        // The last batch is about to come, and would make a period of a few milliseconds.
        let is_ending = self.duration.is_some_and(|duration| self.elapsed >= duration);
        let is_over = batch.end.is_some() || (self.elapsed >= self.due && !is_ending);
        self.window.push(batch);
        while self.due <= self.elapsed {
            self.due += self.length;
        }
        if is_over || self.window.is_full() { self.hand_on() } else { Ok(()) }
    }

    fn progress(&mut self, progress: &Progress) -> bool {
        self.elapsed = progress.elapsed;
        self.status.show(progress);
        self.pusher.iter().flat_map(Pusher::news).for_each(|news| self.status.say(&news));
        true
    }

    fn warn(&mut self, warning: &str) {
        self.status.say(warning);
    }

    fn working(&mut self, doing: &str) {
        self.status.say(doing);
    }

    fn poked(&mut self) -> io::Result<()> {
        self.hand_on()
    }

    fn flush_interval(&self) -> Duration {
        if self.elapsed >= self.due { Duration::ZERO } else { super::FLUSH_INTERVAL }
    }
}
