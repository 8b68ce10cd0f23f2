//! Turns what the engines capture into the records of a recording.
//!
//! Every engine emits the same [`Entry`]s, and has one [`Processor`] for each process take them in
//! order. So unwinding, naming, the attribution of time and the pairing of events are written once.
//!
//! Invariant: whatever holds an id of the builder's tables hands it on in its `carry_over`.

mod attribution;
mod awaits;
mod blocks;
mod census;
mod counters;
mod entry;
mod events;
mod heap;
mod ledger;
mod output;
mod process_state;
mod processor;
mod requests;
mod sites;
mod unseen;

pub use attribution::{BEFORE_SAMPLING, BLOCKED_UNSEEN, IN_KERNEL};
pub use entry::{Body, Entry, RawStack};
pub use output::Output;
pub use process_state::UNWATCHED_NS;
pub use processor::{Gauge, Processor, Setup, Totals};
