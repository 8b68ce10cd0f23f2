//! Flarewalk against real .NET runtimes, with the programs of `tests/targets`, whose answers are known.

#[path = "../support/mod.rs"]
mod support;
