//! Faults that other profilers shipped. `docs/safety.md` lists them, with the tests of each.

#[path = "../fuzz/choices.rs"]
mod choices;
mod code;
mod confined;
mod hostile;
mod late_signals;
mod musl;
mod privacy;
use crate::scale;
mod signal_stacks;
mod size;
mod stopped;

pub const EVERY_MODE: &str = "--rate 10000 --alloc exact --live --heap --async --calls Scenarios.*";
