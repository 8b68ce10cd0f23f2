//! Adds names and lines to a finished recording.
//!
//! Invariants: a file is used only if it has the id that the recording holds. Nothing goes to a
//! server but that id and a file's name, and only to a server that the user has named.

mod keys;
mod naming;
mod stores;

pub use naming::{Namer, Outcome};
pub use stores::Stores;
