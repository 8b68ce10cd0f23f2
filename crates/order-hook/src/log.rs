//! Finds the shared log, and adds to it.

use crate::layout::{FirstCall, Log, MAGIC};
use crate::os;
use crate::set::probe;
use core::ptr::{from_ref, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

static LOG: AtomicPtr<Log> = AtomicPtr::new(null_mut());
/// The profiler is gone, as it is for a child that starts late.
static ABSENT: AtomicBool = AtomicBool::new(false);

/// Other libraries' constructors can run before ours, so the first call may have to open the log.
pub fn get() -> Option<&'static Log> {
    // SAFETY: the pointer is null, or came from a `&'static Log`.
    unsafe { LOG.load(Acquire).as_ref() }.or_else(open)
}

pub fn open_for_good() {
    ABSENT.store(get().is_none(), Relaxed);
}

#[cold]
fn open() -> Option<&'static Log> {
    if ABSENT.load(Relaxed) {
        return None;
    }
    let memory = os::map_log()?;
    // SAFETY: the mapping is as big as a `Log`, is never unmapped, and holds only atomics.
    let log = unsafe { &*memory.cast::<Log>() };
    if log.magic.load(Relaxed) != MAGIC {
        return None;
    }
    log.loaded.store(true, Relaxed);
    LOG.store(from_ref(log).cast_mut(), Release);
    Some(log)
}

/// Two racing callers may both log a function; the reader keeps the earlier.
pub fn append(log: &Log, call: FirstCall) {
    // Each module starts elsewhere in the set, and then fills it as its code lies.
    let home = call.module() * 0x9e_3779 + (call.offset() >> 4) as usize;
    let slot = probe(&log.logged, home, call.0, 0);
    if slot.is_some_and(|slot| slot.load(Acquire) == call.0) {
        return;
    }
    match log.first_calls.get(log.first_call_count.fetch_add(1, Relaxed) as usize) {
        Some(entry) => entry.store(call.0, Release),
        None => _ = log.lost.fetch_add(1, Relaxed),
    }
    if let Some(slot) = slot {
        _ = slot.compare_exchange(0, call.0, Release, Relaxed);
    }
}
