//! The shared memory between Flarewalk's agent and its collector, and the agent's signal handlers:
//! one writes samples into it, and one hands the runtime the signal that stops a thread.
//!
//! The crate is `no_std` without `alloc`: everything that the handlers can reach is here, so the
//! compiler sees to it that they neither allocate nor take a lock.

#![no_std]
#![allow(unsafe_code)]

pub mod arch;
mod board;
mod budget;
mod capture;
pub mod contexts;
#[cfg(target_os = "linux")]
pub mod linux;
#[cfg(all(loom, test))]
mod model;
mod random;
mod ring;
#[cfg(windows)]
pub mod windows;

pub use arch::RED_ZONE;
pub use budget::Budget;
pub use capture::{Capture, Source};
/// The module of the system that this is built for.
#[cfg(target_os = "linux")]
pub use linux as os;
pub use random::Random;
pub use ring::{Entry, Loss, Reader, Ring, Slot};
/// The module of the system that this is built for.
#[cfg(windows)]
pub use windows as os;

#[cfg(not(all(loom, test)))]
use core::sync::atomic::{AtomicU32, AtomicU64};
#[cfg(all(loom, test))]
use model::{AtomicU32, AtomicU64};
