//! Unwinding and names for managed and native stacks.
//!
//! A [`AddressSpace`] is one process's code. It is told of every load and unload in order of time, and
//! walks each stack at its place in that order, so an address that is reused gets the right name.

mod access;
mod address_space;
pub mod elf;
mod hijack;
mod image;
mod libraries;
mod managed;
mod os;
#[cfg(windows)]
mod pe;
mod sources;
pub mod unwind;
mod unwind_codes;
mod walk;

pub use access::Memory;
pub use address_space::{AddressSpace, Locator};
pub use libraries::ImageCache;
#[cfg(unix)]
pub use os::{living_task, vdso};
pub use walk::{Leaf, Start};
