//! Recordings with no planned end, of which only the recent part is held in memory.

pub mod dashboard;
pub mod screen;
