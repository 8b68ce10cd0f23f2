//! Has threads end one at a time where the runtime would have them spin.
//!
//! A thread that has raised an event is on a list of EventPipe's, and searches that list under a
//! spin lock as it ends. When thousands end together, the holder loses its core to the spinners.
//! The search is in a thread-local destructor. Those run in reverse order, so one that is registered
//! during a thread's first event runs just before it, and makes the thread sleep until its turn.

use crate::lock;
use flarewalk_ring::linux::{current_thread, is_blocked};
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

/// With fewer threads on the list, the search is short and nobody waits.
const CROWD: usize = 64;
/// A turn is taken from a thread that sleeps, as in a destructor of the program's, at the first look.
const LOOK_INTERVAL: Duration = Duration::from_millis(1);
const MOST_LOOKS: u32 = 200;

static LISTED: AtomicUsize = AtomicUsize::new(0);
/// The process, as a forked child has none of the threads that may hold these locks, and a key
/// whose destructor runs after all thread-local ones.
static SETUP: OnceLock<Option<(u32, libc::pthread_key_t)>> = OnceLock::new();
/// Held by the next in line.
static QUEUE: Mutex<()> = Mutex::new(());
static TURN: Mutex<Option<u32>> = Mutex::new(None);
static TURN_ENDED: Condvar = Condvar::new();

thread_local! {
    static ENTRY: Entry = Entry::new();
    static HAS_TURN: Cell<bool> = const { Cell::new(false) };
}

struct Entry;

impl Entry {
    fn new() -> Self {
        extern "C" fn last_destructor(_: *mut c_void) {
            end_exit_turn();
        }
        SETUP.get_or_init(|| {
            let mut key = 0;
            // SAFETY: the key is written to a local, and this library is never unloaded.
            let made = unsafe { libc::pthread_key_create(&mut key, Some(last_destructor)) } == 0;
            made.then(|| (std::process::id(), key))
        });
        LISTED.fetch_add(1, Ordering::Relaxed);
        Self
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let Some(&Some((process, key))) = SETUP.get() else { return };
        if LISTED.load(Ordering::Relaxed) > CROWD && process == std::process::id() {
            // SAFETY: the key exists, and its value is never read through.
            unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
            take_turn();
        }
        LISTED.fetch_sub(1, Ordering::Relaxed);
    }
}

fn take_turn() {
    let _next = lock(&QUEUE);
    for _ in 0..MOST_LOOKS {
        let waited =
            TURN_ENDED.wait_timeout_while(lock(&TURN), LOOK_INTERVAL, |turn| turn.is_some());
        let holder = *waited.unwrap_or_else(PoisonError::into_inner).0;
        let stat = holder.map(|id| std::fs::read(format!("/proc/self/task/{id}/stat")));
        if !matches!(stat, Some(Ok(stat)) if !is_blocked(&String::from_utf8_lossy(&stat))) {
            break;
        }
    }
    *lock(&TURN) = Some(current_thread());
    HAS_TURN.set(true);
}

/// To be called during each of the runtime's events.
pub fn raised_event() {
    let _ = ENTRY.try_with(|_| ());
}

/// Lets the next thread go, if this one is ending and had the turn.
pub fn end_exit_turn() {
    if HAS_TURN.replace(false) {
        lock(&TURN).take_if(|holder| *holder == current_thread());
        TURN_ENDED.notify_one();
    }
}
