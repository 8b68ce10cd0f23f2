//! The ways to get raw stacks and events out of a process.

pub(crate) mod clr;
pub mod eventpipe;
pub(crate) mod native;
