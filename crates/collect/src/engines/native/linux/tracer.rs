//! Starts and ends the thread that follows the processes.

use super::Scope;
use super::blocks::Blocks;
use super::event::{Event, Outbox};
use super::rounds::{Input, Rounds};
use super::stopper::Stoppers;
use crate::os::trace;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use std::io;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

pub struct Tracer {
    inputs: Sender<Input>,
    rounds: Option<JoinHandle<()>>,
    outbox: Outbox,
}

impl Tracer {
    pub fn start(pid: u32, rate_hz: u32, scope: Scope, blocks: Option<Blocks>) -> io::Result<Self> {
        trace::silence_stops();
        let (inputs, received) = mpsc::channel();
        let outbox = Outbox::default();
        let rounds = Rounds::new(
            pid,
            rate_hz,
            scope,
            Stoppers::new(inputs.clone()),
            outbox.clone(),
            blocks,
        )?;
        let thread = std::thread::Builder::new().name("tracer".into());
        let rounds = thread.spawn(move || rounds.run(received));
        Ok(Self { inputs, rounds: Some(rounds?), outbox })
    }

    pub fn drain(&self) -> Vec<(u32, Event)> {
        self.outbox.take()
    }

    /// Whether every followed process has ended, and all was drained.
    pub fn is_done(&self) -> bool {
        self.rounds.as_ref().is_none_or(JoinHandle::is_finished) && self.outbox.is_empty()
    }

    /// The CPU time of the launched command and all under it, once it has ended.
    pub fn launched_cpu_us(&self) -> u64 {
        let used = getrusage(UsageWho::RUSAGE_CHILDREN).map(|it| it.user_time() + it.system_time());
        used.map_or(0, |used| used.num_microseconds().cast_unsigned())
    }

    /// Ends the sampling. The last events are then ready to drain.
    pub fn stop(&mut self) {
        _ = self.inputs.send(Input::End);
        _ = self.rounds.take().map(JoinHandle::join);
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.stop();
    }
}
