//! Cuts the recording into the stretches that are pushed.

use super::Pusher;
use crate::Status;
use crate::cadence::Cadence;
use flarewalk_recording::{Batch, Merger};
use prost::Message;
use std::io;
use std::time::Duration;

/// Pyroscope refuses what began over an hour ago, and this leaves time to try again.
const LONGEST: Duration = Duration::from_secs(600);
/// A stretch ends early once its batches are this large.
const MAX_HELD_BYTES: usize = 64 << 20;

pub struct Pushes {
    pub(crate) cadence: Cadence,
    pushers: Vec<Pusher>,
    merger: Merger,
    held_bytes: usize,
}

impl Pushes {
    /// `None` without a pusher.
    pub fn new(length: Duration, pushers: Vec<Pusher>) -> Option<Self> {
        let cadence = Cadence::new(length.min(LONGEST));
        (!pushers.is_empty()).then(|| Self {
            cadence,
            pushers,
            merger: Merger::default(),
            held_bytes: 0,
        })
    }

    /// Returns whether it is full.
    pub(crate) fn add(&mut self, batch: Batch) -> io::Result<bool> {
        self.cadence.add(&batch);
        self.held_bytes += batch.encoded_len();
        self.merger.append(batch).map_err(io::Error::other)?;
        Ok(self.held_bytes > MAX_HELD_BYTES)
    }

    pub(crate) fn hand_on(&mut self) -> io::Result<()> {
        let Some(last) = self.cadence.close() else { return Ok(()) };
        self.merger.append(last).map_err(io::Error::other)?;
        self.held_bytes = 0;
        let mut stretch = std::mem::take(&mut self.merger).finish();
        flarewalk_query::interpret(&mut stretch, &Default::default());
        self.pushers.iter_mut().try_for_each(|pusher| pusher.offer(&stretch))
    }

    pub(crate) fn tell_news(&self, status: &Status) {
        self.pushers.iter().flat_map(Pusher::news).for_each(|news| status.say(&news));
    }

    /// Returns whether all was delivered.
    pub(crate) fn close(self, status: &Status) -> bool {
        self.pushers.iter().for_each(Pusher::hurry);
        self.pushers.into_iter().fold(true, |is_whole, pusher| {
            let (deed, tally) = (pusher.backend.deed(), pusher.finish());
            tally.news.iter().for_each(|news| status.say(news));
            status.say(&format!("profiles {deed}: {}; dropped: {}", tally.sent, tally.dropped));
            is_whole && tally.dropped == 0
        })
    }
}
