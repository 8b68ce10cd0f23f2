//! Unwinding and names for managed and native stacks.

pub mod native;
pub mod unwind;
