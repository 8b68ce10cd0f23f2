//! `record --rotate` and `record --push`: cuts the recording into periods, and hands each on.

use crate::folder::{Folder, PeriodFile};
use crate::push::Pusher;
use crate::{Delivered, Output, Status};
use flarewalk_collect::{FLUSH_INTERVAL, Progress, Sink};
use flarewalk_recording::{Batch, End, Merger};
use prost::Message;
use std::io;
use std::time::Duration;

/// A file is named by the millisecond at which it starts.
const SHORTEST_US: u64 = 1000;
/// A period that is held for a push ends early once its batches are this large.
const MAX_HELD_BYTES: usize = 64 << 20;

/// One or more segments.
#[derive(Default)]
struct Period {
    start_us: u64,
    end: End,
    file: Option<PeriodFile>,
    /// What ended the writing of its file.
    error: Option<io::Error>,
    /// For a push.
    merger: Merger,
    held_bytes: usize,
}

pub struct Periods {
    period: Option<Period>,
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
            period: None,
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

    fn add(&mut self, batch: Batch) -> io::Result<&Period> {
        let period = self.period.get_or_insert_with(|| {
            let start_us = batch.segment.map_or(0, |segment| segment.start_us);
            let mut period = Period { start_us, ..Period::default() };
            match self.folder.as_ref().map(|folder| folder.begin(&batch)).transpose() {
                Ok(file) => period.file = file,
                Err(error) => period.error = Some(error),
            }
            period
        });
        period.end.time_us = period.end.time_us.max(period.start_us).max(batch.latest_us());
        period.end.exit_code = batch.end.and_then(|end| end.exit_code);
        if let Some(file) = period.file.as_mut().filter(|_| period.error.is_none()) {
            period.error = file.writer.write(&batch).err();
        }
        if self.pusher.is_some() {
            period.held_bytes += batch.encoded_len();
            period.merger.append(batch).map_err(io::Error::other)?;
        }
        Ok(period)
    }

    fn hand_on(&mut self) -> io::Result<()> {
        let Some(end) = self.period.as_ref().map(|period| period.end) else { return Ok(()) };
        self.add(Batch { end: Some(end), ..Batch::default() })?;
        let Period { file, error, merger, .. } = self.period.take().unwrap_or_default();
        self.save(file, error);
        let Some(pusher) = &mut self.pusher else { return Ok(()) };
        let mut period = merger.finish();
        flarewalk_query::interpret(&mut period, &Default::default());
        pusher.offer(&period)
    }

    fn is_long_enough(&self) -> bool {
        self.period
            .as_ref()
            .is_some_and(|period| period.end.time_us - period.start_us >= SHORTEST_US)
    }

    /// A full disk costs the rest of this period, and not those after it.
    fn save(&mut self, file: Option<PeriodFile>, error: Option<io::Error>) {
        let Some(folder) = &self.folder else { return };
        let finished = file.map_or(Ok(true), |file| folder.finish(file));
        let (added, path) = (error.map_or(finished, Err), folder.path.display());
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
        let (is_last, is_due) = (batch.end.is_some(), self.elapsed >= self.due && !is_ending);
        let is_full = self.add(batch)?.held_bytes > MAX_HELD_BYTES;
        while self.due <= self.elapsed {
            self.due += self.length;
        }
        if is_last || (is_due || is_full) && self.is_long_enough() {
            self.hand_on()
        } else {
            Ok(())
        }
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
        if self.is_long_enough() { self.hand_on() } else { Ok(()) }
    }

    fn wants_segment(&self) -> bool {
        self.period.is_none()
    }

    fn flush_interval(&self) -> Duration {
        if self.elapsed >= self.due { Duration::ZERO } else { FLUSH_INTERVAL }
    }
}
