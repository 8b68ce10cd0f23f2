//! Folded stacks: a line for each stack, with its frames from the root and then its weight.

mod read;
mod write;

pub use read::{Error, Stacks, could_start, read};
pub use write::write;
