//! What the recorder asks of every engine, and what they share.

use crate::Problem;
use flarewalk_processor::{Output, Processor};
use flarewalk_stacks::ImageCache;
use std::time::Duration;

/// The longest that one poll goes on, so that signals and flushes get their turn.
pub(crate) const POLL_BUDGET: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Context {
    pub output: Output,
    pub images: ImageCache,
    /// The monotonic clock at the start of the recording.
    pub origin_ns: u64,
    /// The recording starts when the first agent joins, and not while it is waited for.
    pub origin_floats: bool,
    /// Why a process could not be recorded.
    pub refusals: Vec<Problem>,
    /// The launched command's process id and exit code, once it has ended.
    pub exit: Option<(u32, i32)>,
    /// The processes whose agent has joined in this turn of polls.
    pub new_agents: Vec<u32>,
}

impl Context {
    /// A reading of the monotonic clock as a time in the recording.
    pub fn time_us(&self, monotonic_ns: u64) -> u64 {
        monotonic_ns.saturating_sub(self.origin_ns) / 1000
    }
}

/// Gets raw stacks and events out of some processes, and feeds them to a processor for each.
pub(crate) trait Engine {
    /// Takes in what has come, without waiting. Returns whether more is ready.
    fn poll(&mut self, context: &mut Context) -> bool;
    fn each_processor(&mut self, visit: &mut dyn FnMut(&mut Processor));
    /// Starts to let go of every process, and takes on no more.
    fn stop(&mut self);
    /// Whether no process is being recorded.
    fn is_idle(&self) -> bool;
    /// Ends the record of every process.
    fn finish(&mut self, context: &mut Context);
}
