//! The library that sees first calls. Flarewalk preloads it on Linux, and on Windows the program links it.
//!
//! A repeated call is one load and one compare in this process's own table. A first call goes
//! straight into shared memory, so it outlasts any end of the process. Instrumented code runs in
//! signal handlers, in allocators and before `main`, so nothing here locks, allocates or changes
//! `errno`.

#![no_std]
#![allow(unsafe_code)]

mod layout;
mod log;
mod modules;
#[cfg_attr(unix, path = "os/linux.rs")]
#[cfg_attr(windows, path = "os/windows.rs")]
mod os;
mod set;

use core::cell::Cell;
use core::ffi::c_void;
use core::sync::atomic::Ordering::Relaxed;
use layout::{FirstCall, Log};
use set::Seen;

static SEEN: Seen = Seen::new();

/// Marks an address in [`SEEN`] whose calls are still being counted, so the fast path misses it.
const COUNTED: u64 = 1 << 63;

/// Every call that the fast path did not find in its first slot. `site` is in the hook's caller.
extern "C" fn entered(function: u64, site: u64) {
    let slot = SEEN.slot(function, COUNTED);
    let found = slot.map_or(0, |slot| slot.load(Relaxed));
    if found == function {
        return;
    }
    os::unnoticed(|calls| {
        let Some(log) = log::get() else { return };
        let first = found != function | COUNTED;
        let counting = log.max_calls.load(Relaxed) != 0 && count(log, calls, first);
        if first && !log.ended.load(Relaxed) {
            match locate(log, function, site) {
                Some(call) => log::append(log, call),
                None => _ = log.lost.fetch_add(1, Relaxed),
            }
        }
        // Marked only once it is logged, so that no other thread can log its callees before it.
        let mark = if counting { function | COUNTED } else { function };
        if let Some(slot) = slot.filter(|_| first || !counting) {
            _ = slot.compare_exchange(if first { 0 } else { found }, mark, Relaxed, Relaxed);
        }
    });
}

/// Counts a call towards `--max-calls`, and tells whether the capture goes on.
fn count(log: &Log, calls: &Cell<u32>, first: bool) -> bool {
    let pending = calls.get() + 1;
    calls.set(pending);
    if first || pending >= os::BATCH {
        calls.set(0);
        let total = log.calls.fetch_add(pending.into(), Relaxed) + u64::from(pending);
        if total > log.max_calls.load(Relaxed) {
            log.ended.store(true, Relaxed);
        }
    }
    !log.ended.load(Relaxed)
}

fn locate(log: &Log, function: u64, site: u64) -> Option<FirstCall> {
    let (module, offset) = modules::locate(log, function)?;
    let (caller_module, _) = modules::locate(log, site)?;
    Some(FirstCall::new(module, caller_module, offset))
}

#[unsafe(no_mangle)]
pub extern "C" fn __cyg_profile_func_exit(_function: *const c_void, _caller: *const c_void) {}

/// Forgets every address, because the next library may be loaded where one was.
fn forget() {
    modules::forget();
    SEEN.clear(os::zero_pages);
}
