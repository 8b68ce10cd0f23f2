//! The library that Flarewalk preloads to see first calls.
//!
//! A repeated call is one load and one compare in this process's own table. A first call goes
//! straight into shared memory, so it outlasts any end of the process. Instrumented code runs in
//! signal handlers, in allocators and before `main`, so nothing here locks, allocates or changes
//! `errno`.

#![no_std]
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod layout;
mod linux_x64;
mod log;
mod modules;
mod set;

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use layout::{FirstCall, Log};
use linux_x64::ThreadState;
use set::Seen;

static SEEN: Seen = Seen::new();

/// Marks an address in [`SEEN`] whose calls are still being counted, so the fast path misses it.
const COUNTED: u64 = 1 << 63;
/// How many calls a thread counts by itself before it adds them to the shared count.
const BATCH: u32 = 64;

/// Every call that the fast path did not find in its first slot. `site` is in the hook's caller.
extern "C" fn entered(function: u64, site: u64) {
    let slot = SEEN.slot(function, COUNTED);
    let found = slot.map_or(0, |slot| slot.load(Relaxed));
    if found == function {
        return;
    }
    let thread = ThreadState::current();
    // A signal handler may enter once more. Beyond that, the program's own `memcpy` is looping.
    let depth = thread.depth.get();
    if depth >= 2 {
        return;
    }
    thread.depth.set(depth + 1);
    if let Some(log) = log::get() {
        let first = found != function | COUNTED;
        let counting = log.max_calls.load(Relaxed) != 0 && count(log, thread, first);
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
    }
    thread.depth.set(depth);
}

/// Counts a call towards `--max-calls`, and tells whether the capture goes on.
fn count(log: &Log, thread: &ThreadState, first: bool) -> bool {
    let pending = thread.calls.get() + 1;
    thread.calls.set(pending);
    if first || pending >= BATCH {
        thread.calls.set(0);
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

/// Forgets every address, because the next library may be loaded where this one was.
///
/// # Safety
/// As for the C library's `dlclose`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    type Dlclose = unsafe extern "C" fn(*mut c_void) -> c_int;
    // SAFETY: the next `dlclose` is the C library's, which has this type; null becomes `None`.
    let next: Option<Dlclose> =
        unsafe { core::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"dlclose".as_ptr())) };
    // SAFETY: the caller vouches for the handle.
    let result = next.map_or(-1, |next| unsafe { next(handle) });
    modules::forget();
    SEEN.clear(linux_x64::zero_pages);
    result
}

/// Opens the log before the program can clear its environment or give up its rights.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        log::open_for_good();
    }
    at_load
};
