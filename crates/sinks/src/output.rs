//! What every sink of `record` has in common.

use flarewalk_collect::Sink;
use std::path::PathBuf;

/// A sink that has something to show at the end.
pub trait Output: Sink {
    fn close(self: Box<Self>) -> Delivered;
}

#[derive(Default)]
pub struct Delivered {
    /// The one file that holds the recording, if there is one.
    pub file: Option<PathBuf>,
    /// Whether some of the recording did not get to where it should.
    pub failed: bool,
}
