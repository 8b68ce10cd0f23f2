//! Unwinding and names for managed and native stacks.
//!
//! An [`AddressSpace`] is one process's code. It is told of every load and unload in order of time, and
//! walks each stack at its place in that order, so an address that is reused gets the right name.

mod access;
mod address_space;
pub mod afterwards;
pub mod arch;
mod binary;
mod deed;
mod demangle;
pub mod elf;
mod entry_points;
mod image;
mod image_cache;
mod libraries;
mod locks;
mod managed;
mod native_pdb;
mod os;
#[cfg(windows)]
mod pe;
mod perf_map;
mod resolved;
mod sources;
mod walk;

pub use access::{Memory, file_reader};
pub use address_space::{AddressSpace, Locator};
pub use deed::Deed;
pub use image_cache::ImageCache;
#[cfg(unix)]
pub use os::{living_task, vdso};
pub use walk::{Leaf, Start};
