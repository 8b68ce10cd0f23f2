//! What the recorder hands its segments to.

use flarewalk_recording::Batch;
use std::io;
use std::time::Duration;

pub const FLUSH_INTERVAL: Duration = Duration::from_millis(600);

/// What was written, or why nothing was.
pub type Saved = Result<String, String>;

/// Where a recording goes.
pub trait Sink {
    /// Is not called until a process has joined. An error ends the recording, but not the target.
    fn write(&mut self, batch: Batch) -> io::Result<()>;

    /// Is called many times a second, and ends the recording by returning `false`.
    fn progress(&mut self, progress: &Progress) -> bool;

    /// Something that the user should hear now. The recording has it too.
    fn warn(&mut self, _warning: &str) {}

    /// Slow work has begun, after the last `progress`.
    fn working(&mut self, _doing: &str) {}

    /// Whether it holds data that [`Sink::save`] would write out.
    fn can_save(&self) -> bool {
        false
    }

    /// `flarewalk save` has asked, or SIGUSR1 has come. The outer error ends the recording.
    fn save(&mut self) -> io::Result<Saved> {
        Ok(Err("it holds nothing back".into()))
    }

    /// Whether the next batch should start a segment. The recorder starts others by itself.
    fn wants_segment(&self) -> bool {
        false
    }

    fn flush_interval(&self) -> Duration {
        FLUSH_INTERVAL
    }
}

pub struct Progress {
    /// Since the first process joined.
    pub elapsed: Duration,
    /// How many have joined. With none yet, `record` is waiting.
    pub processes: usize,
    pub samples: u64,
}
