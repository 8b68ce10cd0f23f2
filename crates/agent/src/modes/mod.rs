//! What a recording can ask for besides samples and events.

pub mod allocations;
pub mod calls;
pub mod counters;
pub mod heap;
pub mod patterns;
pub mod requests;
pub mod survivors;
