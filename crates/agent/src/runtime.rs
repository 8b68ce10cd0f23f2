//! The way into the runtime, which closes for good at shutdown or detach.

use flarewalk_clr::profiling::Info;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{PoisonError, RwLock};
use std::thread::JoinHandle;

/// Each value is leaked, so that a callback can read it without a lock.
static INFO: AtomicPtr<Info> = AtomicPtr::new(std::ptr::null_mut());
/// Held for reading by the agent's own threads while they are inside the runtime.
static INSIDE: RwLock<()> = RwLock::new(());

pub fn open(info: Info) {
    INFO.store(Box::into_raw(Box::new(info)), Ordering::Release);
}

/// For callbacks, during which the runtime keeps the interface alive.
#[inline]
pub fn in_callback() -> Option<Info> {
    // SAFETY: the pointer is null or comes from a box that is never freed.
    unsafe { INFO.load(Ordering::Acquire).as_ref() }.copied()
}

/// For the agent's own threads. `None` once the way is closed.
pub fn with<T>(work: impl FnOnce(Info) -> T) -> Option<T> {
    let _inside = INSIDE.read().unwrap_or_else(PoisonError::into_inner);
    in_callback().map(work)
}

/// For calls that turn their thread into a managed one, which may then make no other calls.
pub fn on_spare_thread<T: Send + 'static>(
    work: impl FnOnce(Info) -> T + Send + 'static,
) -> Option<T> {
    start_spare_thread(work).ok()?.join().ok()?
}

pub fn start_spare_thread<T: Send + 'static>(
    work: impl FnOnce(Info) -> T + Send + 'static,
) -> std::io::Result<JoinHandle<Option<T>>> {
    crate::os::spawn(move || {
        crate::threads::mark_as_spare();
        crate::os::with_large_signal_stack(|| with(work))
    })
}

/// Waits for the agent's threads to leave the runtime, and closes the way if `last` agrees.
pub fn close_if(last: impl FnOnce(Info) -> bool) -> bool {
    let _alone = INSIDE.write().unwrap_or_else(PoisonError::into_inner);
    let close = in_callback().is_none_or(last);
    if close {
        INFO.store(std::ptr::null_mut(), Ordering::Release);
    }
    close
}

/// A runtime has one main profiler, and room for many that only listen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    Main,
    Notification,
}

static SLOT: std::sync::Mutex<Option<Slot>> = std::sync::Mutex::new(None);

/// Whether to load into a slot. The environment names the agent for both, as a start script may
/// give either to another profiler. The runtime offers the main one first.
pub fn accept(slot: Slot) -> bool {
    let mut taken = crate::lock(&SLOT);
    let accepted = slot == Slot::Main || taken.is_none();
    if accepted {
        *taken = Some(slot);
    }
    accepted
}

pub fn slot() -> Slot {
    crate::lock(&SLOT).unwrap_or(Slot::Main)
}
