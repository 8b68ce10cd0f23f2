//! The library that Flarewalk loads into a .NET process.
//!
//! It copies what the runtime and the kernel tell it into the ring, and leaves understanding to
//! the collector. Invariants:
//!
//! - No panic crosses into the runtime: `com` catches them.
//! - The agent's own threads call the runtime only through [`runtime::with`], which ends at `Shutdown`.
//! - No thread of the target waits for the collector, except briefly at start-up and for room in
//!   the ring for something whose count must be exact.
//! - The library is never unmapped, so its signal handler and thread-local destructors outlive a detach.

#![allow(unsafe_code)]

mod allocations;
mod awaits;
mod callbacks;
mod calls;
mod code;
mod com;
mod counters;
mod events;
mod heap;
mod lifecycle;
mod modules;
mod os;
mod output;
mod patterns;
mod providers;
mod runtime;
mod session;
mod statics;
mod subscription;
mod survivors;
mod thread_names;
mod threads;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex even if a panic poisoned it. A damaged profile beats a dead target.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
