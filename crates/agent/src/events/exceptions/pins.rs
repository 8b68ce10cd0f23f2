//! Keeps an exception in place while the runtime holds a bare pointer to it.
//!
//! .NET 9 and 10 read the object's address, tell a profiler that a filter or a catch block begins, and
//! then pass it that address. A collection can run in between, even if the profiler does nothing, and
//! the program then crashes. A filter's callback is too late to prevent that, so each exception is
//! pinned from its throw to the end of the search for its catch.

use crate::{arch, lock, runtime};
use flarewalk_clr::profiling::{Handle, Info, Object, mask};
use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// The stack pointer and the handle of each search of a thread, outermost first. A search can
/// run code that throws.
type Pins = Mutex<Vec<(u64, Option<Handle>)>>;

/// Long enough for a thread that was about to tell of a filter to have entered it.
const GRACE: Duration = Duration::from_millis(200);

static THREADS: Mutex<Vec<Arc<Pins>>> = Mutex::new(Vec::new());

thread_local! {
    static OWN: Own = Own::new();
    /// Whether the newest callback was of a search, and so the last pin is the one to end.
    static IS_SEARCHING: Cell<bool> = const { Cell::new(false) };
}

struct Own(Arc<Pins>);

impl Own {
    fn new() -> Self {
        Self(lock(&THREADS).push_mut(Arc::default()).clone())
    }

    /// The lock is not held in the runtime, where a thread can wait for a collection.
    fn unpin_last_if(&self, info: Info, is_over: impl FnOnce(u64) -> bool) -> bool {
        let last = lock(&self.0).pop_if(|&mut (sp, _)| is_over(sp));
        last.and_then(|(_, handle)| handle).inspect(|&handle| info.release(handle));
        last.is_some()
    }
}

impl Drop for Own {
    fn drop(&mut self) {
        if !crate::os::other_threads_were_killed() && lock(&self.0).is_empty() {
            lock(&THREADS).retain(|other| !Arc::ptr_eq(other, &self.0));
        }
    }
}

pub fn thrown(info: Info, exception: Object) {
    let sp = arch::capture_here().sp();
    let _ = OWN.try_with(|own| {
        let handle = info.pin(exception);
        // A search that native code has ended has told nobody.
        while own.unpin_last_if(info, |earlier_sp| earlier_sp <= sp) {}
        lock(&own.0).push((sp, handle));
    });
    searching();
}

#[inline]
pub fn searching() {
    IS_SEARCHING.set(true);
}

#[inline]
pub fn search_ended() {
    if IS_SEARCHING.replace(false)
        && let Some(info) = runtime::in_callback()
    {
        let _ = OWN.try_with(|own| own.unpin_last_if(info, |_| true));
    }
}

/// For work in the callback of a catch block. A call of the runtime may let a collection run.
pub fn holding<T>(info: Info, exception: Object, work: impl FnOnce() -> T) -> T {
    let handle = info.pin(exception);
    let result = work();
    handle.into_iter().for_each(|handle| info.release(handle));
    result
}

/// Turns the callbacks off. Returns whether they are.
pub fn stop(info: Info) -> bool {
    info.event_mask().and_then(|now| info.set_event_mask(now & !mask::EXCEPTIONS)).is_ok()
}

/// Frees the pins of the searches that were under way at [`stop`], and of threads that have ended.
pub fn forget(info: Info) {
    let mut threads = lock(&THREADS);
    let pins = threads.iter().flat_map(|pins| std::mem::take(&mut *lock(pins)));
    let handles: Vec<_> =
        pins.filter_map(|(_, handle)| handle).chain(super::earlier::take()).collect();
    threads.retain(|pins| Arc::strong_count(pins) > 1);
    drop(threads);
    if !handles.is_empty() {
        std::thread::sleep(GRACE);
    }
    handles.into_iter().for_each(|handle| info.release(handle));
}
