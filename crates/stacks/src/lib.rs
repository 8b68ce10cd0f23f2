//! Unwinding and names for managed and native stacks.
//!
//! A [`Space`] is one process's code. It is told of every load and unload in order of time, and
//! walks each stack at its place in that order, so an address that is reused gets the right name.

mod access;
mod hijack;
mod image;
mod libraries;
mod managed;
pub mod native;
mod os;
#[cfg(windows)]
mod pe;
mod sources;
mod space;
pub mod unwind;
mod unwind_codes;
mod walk;

pub use access::Memory;
pub use libraries::Shelf;
#[cfg(unix)]
pub use os::{living_task, vdso};
pub use space::{Locator, Space};
pub use walk::{Leaf, Start};
