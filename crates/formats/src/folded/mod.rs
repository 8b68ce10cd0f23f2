//! Folded stacks: a line for each stack, with its frames from the root and then its weight.

mod write;

pub use write::write;
