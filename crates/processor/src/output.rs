//! What the processors of one recording write to.

use crate::heap::Pieces;
use crate::ledger::Ledger;
use flarewalk_recording::{Builder, ProcessId};

#[derive(Default)]
pub struct Output {
    pub builder: Builder,
    /// For the user, and for the recording.
    pub warnings: Vec<String>,
    /// Heap snapshots that are ready to be written, a piece at a time. They are not carried over.
    pub snapshots: Vec<(ProcessId, Pieces)>,
    /// Part of a snapshot has come since this was last cleared.
    pub taking_snapshot: bool,
    /// The CPU time that agents have taken since this was last cleared.
    pub agent_ns: u64,
    pub(crate) ledger: Ledger,
}
