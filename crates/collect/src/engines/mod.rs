//! The ways to get raw stacks and events out of a process.

pub(crate) mod clr;
pub mod eventpipe;
#[cfg_attr(windows, path = "no_native.rs")]
pub(crate) mod native;
