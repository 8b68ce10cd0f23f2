//! Follows the fate of sampled objects through weak handles.

use crate::modes::heap;
use crate::output::send;
use crate::{lock, os, runtime};
use flarewalk_clr::profiling::{Handle, Info, Object};
use flarewalk_protocol::Message;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

struct Tracking {
    next: u64,
    /// Objects since the last sweep.
    fresh: Vec<(u64, Handle)>,
    /// For each collection under way: its number, and `next` when it started.
    collections: Vec<(u32, u64)>,
    small_below: u64,
    old_below: u64,
    /// A collection has ended since the last sweep.
    due: bool,
}

static TRACKING: Mutex<Tracking> = Mutex::new(Tracking {
    next: 0,
    fresh: Vec::new(),
    collections: Vec::new(),
    small_below: 0,
    old_below: 0,
    due: false,
});
/// Apart from `TRACKING`, so that a long sweep never holds up an allocating thread.
static SWEPT: Mutex<Vec<(u64, Handle)>> = Mutex::new(Vec::new());
static COLLECTING: AtomicU32 = AtomicU32::new(0);

pub fn track(info: Info, object: Object) -> Option<u64> {
    let handle = info.watch(object)?;
    let mut tracking = lock(&TRACKING);
    let number = tracking.next;
    tracking.next += 1;
    tracking.fresh.push((number, handle));
    Some(number)
}

pub fn collection_started(number: u32) {
    let mut tracking = lock(&TRACKING);
    let next = tracking.next;
    tracking.collections.push((number, next));
}

pub fn collection_ended(number: u32, generation: u32) {
    let mut tracking = lock(&TRACKING);
    let Some(index) = tracking.collections.iter().position(|&(started, _)| started == number)
    else {
        return;
    };
    let (_, below) = tracking.collections.swap_remove(index);
    tracking.small_below = tracking.small_below.max(below);
    if generation == 2 {
        tracking.old_below = tracking.old_below.max(below);
    }
    tracking.due = true;
}

/// Reports who died in the collections since the last sweep.
pub fn sweep() {
    let mut swept = lock(&SWEPT);
    let (small_below, old_below) = {
        let mut tracking = lock(&TRACKING);
        swept.append(&mut tracking.fresh);
        if !std::mem::take(&mut tracking.due) || swept.is_empty() {
            return;
        }
        (tracking.small_below, tracking.old_below)
    };
    runtime::with(|info| {
        let dead = swept.extract_if(.., |&mut (_, handle)| info.was_freed(handle));
        let freed =
            dead.inspect(|&(_, handle)| info.release(handle)).map(|(number, _)| number).collect();
        send(&Message::Swept { freed, small_below, old_below });
    });
}

/// Only a full collection tells what is alive at the end from garbage that was not collected yet.
/// With `snapshot`, it also lists the heap.
pub fn collect_garbage(snapshot: Option<heap::Moment>) {
    // A runtime that is shutting down tells of no collection, so this one gets a number of its own.
    const OWN: u32 = 0;
    collection_started(OWN);
    COLLECTING.fetch_add(1, Ordering::Relaxed);
    let collected = runtime::on_spare_thread(move |info| {
        os::stopping(info, || match snapshot {
            Some(moment) => heap::snapshot(info, moment, || info.collect()),
            None => info.collect(),
        })
    });
    COLLECTING.fetch_sub(1, Ordering::Relaxed);
    if collected == Some(Ok(())) {
        collection_ended(OWN, 2);
        send(&Message::Collected);
    }
}

pub fn is_collecting_garbage() -> bool {
    COLLECTING.load(Ordering::Relaxed) > 0
}

pub fn forget() {
    let mut handles = std::mem::take(&mut *lock(&SWEPT));
    handles.append(&mut lock(&TRACKING).fresh);
    runtime::with(|info| handles.into_iter().for_each(|(_, handle)| info.release(handle)));
}
