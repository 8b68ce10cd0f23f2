//! What each thread works for, as one word that the thread writes and that every entry about it carries.
//!
//! It is a table by thread id, and no thread-local, so that a signal handler and another thread can read it.

use crate::{AtomicU32, AtomicU64};
use core::sync::atomic::{AtomicBool, Ordering};

pub(crate) const SLOTS: usize = 4096;
const PROBES: usize = 16;

/// Managed code writes `context` and reads `thread`.
#[repr(C, align(64))]
pub struct Slot {
    pub(crate) context: AtomicU64,
    pub(crate) thread: AtomicU32,
}

static IN_USE: AtomicBool = AtomicBool::new(false);
static TABLE: [Slot; SLOTS] = [const { Slot::new() }; SLOTS];
/// For the threads that find no slot. Nothing reads it.
static SPARE: Slot = Slot::new();

impl Slot {
    const fn new() -> Self {
        Self { context: AtomicU64::new(0), thread: AtomicU32::new(0) }
    }

    pub fn release(&self) {
        self.context.store(0, Ordering::Relaxed);
        self.thread.store(0, Ordering::Release);
    }
}

pub(crate) fn candidates(thread: u32) -> impl Iterator<Item = &'static Slot> {
    (0..PROBES).map(move |step| &TABLE[(thread as usize + step) % SLOTS])
}

pub fn claim(thread: u32) -> &'static Slot {
    IN_USE.store(true, Ordering::Relaxed);
    let take = |slot: &&Slot| {
        slot.thread.compare_exchange(0, thread, Ordering::AcqRel, Ordering::Relaxed).is_ok()
    };
    candidates(thread).find(take).unwrap_or(&SPARE)
}

/// For a new session, to which the last one's words mean nothing.
pub fn clear() {
    let used = TABLE.iter().filter(|_| IN_USE.load(Ordering::Relaxed));
    let set = used.filter(|slot| slot.context.load(Ordering::Relaxed) != 0);
    set.for_each(|slot| slot.context.store(0, Ordering::Relaxed));
}

#[inline]
pub fn of(thread: u32) -> u64 {
    if !IN_USE.load(Ordering::Relaxed) {
        return 0;
    }
    let slot = candidates(thread).find(|slot| slot.thread.load(Ordering::Acquire) == thread);
    slot.map_or(0, |slot| slot.context.load(Ordering::Relaxed))
}
