//! Launches or attaches to a program and records it.

pub mod unpack;
