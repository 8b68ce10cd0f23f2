//! Has threads end one at a time where the runtime would have them spin.
//!
//! A thread that has raised an event is on a list of EventPipe's, and searches that list under a
//! spin lock as it ends. When thousands end together, the holder loses its core to the spinners.
//! The search is in a thread-local destructor. Those run in reverse order, so one that is registered
//! during a thread's first event runs just before it, and makes the thread sleep until its turn.

use crate::lock;
use flarewalk_ring::linux::{current_thread, is_blocked};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

/// With fewer threads on the list, the search is short and nobody waits.
const CROWD: usize = 64;
/// How long a turn lasts if its thread sleeps, as in a destructor of the program's, and if it does not.
const SLEEPING_TURN: Duration = Duration::from_millis(1);
const LONGEST_TURN: Duration = Duration::from_millis(200);

static LISTED: AtomicUsize = AtomicUsize::new(0);
/// The process, as a forked child has none of the threads that may hold these locks, and a key
/// whose destructor runs after all thread-local ones.
static SETUP: OnceLock<Option<(u32, libc::pthread_key_t)>> = OnceLock::new();
static LINE: Mutex<Line> = Mutex::new(Line { waiting: BTreeMap::new(), turn: None });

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

struct Line {
    /// The newest goes first, as another list of the runtime's is searched from that end.
    waiting: BTreeMap<u32, Thread>,
    /// Whose it is, and since when.
    turn: Option<(u32, Instant)>,
}

fn take_turn() {
    let own = current_thread();
    let mut line = lock(&LINE);
    HAS_TURN.set(true);
    if line.turn.is_none() {
        line.turn = Some((own, Instant::now()));
        return;
    }
    line.waiting.insert(own, std::thread::current());
    while let Some((holder, since)) = line.turn.filter(|_| line.waiting.contains_key(&own)) {
        let (waiting, lasted) = (line.waiting.len() as u32, since.elapsed());
        drop(line);
        if lasted > LONGEST_TURN || lasted > SLEEPING_TURN && is_asleep(holder) {
            end_turn(holder);
        } else {
            std::thread::park_timeout(SLEEPING_TURN * waiting);
        }
        line = lock(&LINE);
    }
}

fn end_turn(holder: u32) {
    let mut line = lock(&LINE);
    if line.turn.is_some_and(|turn| turn.0 == holder) {
        let next = line.waiting.pop_last();
        line.turn = next.as_ref().map(|next| (next.0, Instant::now()));
        drop(line);
        next.iter().for_each(|next| next.1.unpark());
    }
}

fn is_asleep(thread: u32) -> bool {
    let stat = std::fs::read(format!("/proc/self/task/{thread}/stat"));
    stat.ok().is_none_or(|stat| is_blocked(&String::from_utf8_lossy(&stat)))
}

/// To be called during each of the runtime's events.
pub fn raised_event() {
    let _ = ENTRY.try_with(|_| ());
}

/// Lets the next thread go, if this one is ending and had the turn.
pub fn end_exit_turn() {
    if HAS_TURN.replace(false) {
        end_turn(current_thread());
    }
}
