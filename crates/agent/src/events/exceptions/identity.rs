//! Knows a thrown object again after any collection, by a weak handle.

use crate::lock;
use flarewalk_clr::profiling::{Handle, Info, Object};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

/// An exception that is thrown again after this many others were watched is no longer known.
const MOST_WATCHED: usize = 8192;

#[derive(Clone, Copy)]
pub struct Known {
    pub number: u64,
    pub throws: u32,
}

struct Watched {
    last_number: u64,
    /// The value of `MOVES` for which the addresses hold.
    moves: u64,
    /// Each object's weak handle and its last known address, oldest first.
    handles: VecDeque<(Handle, u64)>,
    by_address: FxHashMap<u64, Known>,
}

/// A thread that has this lock holds up any collection, so it calls nothing that could wait for one.
static WATCHED: Mutex<Watched> = Mutex::new(Watched {
    last_number: 0,
    moves: 0,
    handles: VecDeque::new(),
    by_address: FxHashMap::with_hasher(FxBuildHasher),
});
static MOVES: AtomicU64 = AtomicU64::new(0);

pub fn objects_may_move() {
    MOVES.fetch_add(1, Ordering::Relaxed);
}

/// While this stays the same, so do the addresses of objects.
pub fn moves() -> u64 {
    MOVES.load(Ordering::Relaxed)
}

/// Adds `throws` to those of an object that is watched.
pub fn find(info: Info, object: Object, throws: u32) -> Option<Known> {
    let mut freed = Vec::new();
    let mut watched = lock(&WATCHED);
    let now = moves();
    if std::mem::replace(&mut watched.moves, now) != now {
        let Watched { handles, by_address, .. } = &mut *watched;
        let before = std::mem::take(by_address);
        handles.retain_mut(|(handle, address)| {
            let now = info.address_of(*handle).filter(|&now| now != 0).zip(before.get(address));
            match now {
                Some((now, &known)) => (*address, _) = (now, by_address.insert(now, known)),
                None => freed.push(*handle),
            }
            now.is_some()
        });
    }
    let found = watched.by_address.get_mut(&object.get()).map(|known| {
        known.throws = known.throws.saturating_add(throws);
        *known
    });
    drop(watched);
    freed.into_iter().for_each(|handle| info.release(handle));
    found
}

/// Gives a number to an object that `find` did not know.
pub fn watch(info: Info, object: Object) -> Option<u64> {
    let handle = info.watch(object)?;
    let mut watched = lock(&WATCHED);
    watched.last_number += 1;
    let number = watched.last_number;
    watched.by_address.insert(object.get(), Known { number, throws: 1 });
    watched.handles.push_back((handle, object.get()));
    if watched.handles.len() > MOST_WATCHED {
        let (oldest, address) = watched.handles.pop_front()?;
        watched.by_address.remove(&address);
        drop(watched);
        info.release(oldest);
    }
    Some(number)
}

pub fn forget() {
    let mut watched = lock(&WATCHED);
    watched.by_address = FxHashMap::default();
    let handles = std::mem::take(&mut watched.handles);
    drop(watched);
    crate::runtime::with(|info| handles.into_iter().for_each(|(handle, _)| info.release(handle)));
}
