//! Folded stacks: a line for each stack, with its frames from the root and then its weight.

mod read;
mod write;

pub use read::{Error, Stacks, could_start, read, read_pair};
pub use write::write;
