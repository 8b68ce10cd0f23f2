//! The library that Flarewalk loads into a .NET process.
//!
//! It copies raw stacks and events into the ring; the collector unwinds and names them. From the
//! bottom up, its parts are `arch`, `os`, `output`, `runtime`, `code`, `threads`, `modes`, `events`,
//! `session` and `com`, and none uses a later one. Invariants:
//!
//! - No panic crosses into the runtime: `com` catches them.
//! - The agent's own threads call the runtime only through [`runtime::with`], which ends at `Shutdown`.
//! - No thread of the target waits for the collector, except briefly at start-up and for room in
//!   the ring for something whose count must be exact.
//! - The library is never unmapped, so its signal handler and thread-local destructors outlive a detach.

#![allow(unsafe_code)]

mod arch;
mod code;
mod com;
mod events;
mod modes;
mod os;
mod output;
mod runtime;
mod session;
mod threads;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex even if a panic poisoned it. A damaged profile beats a dead target.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
