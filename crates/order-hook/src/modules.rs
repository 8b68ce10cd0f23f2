//! Turns an address into a file and an offset, which mean the same in every process.

use crate::layout::Log;
use crate::os;
use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU64, AtomicUsize};

pub struct Mapping<'a> {
    pub addresses: Range<u64>,
    /// Of its start, in the module.
    pub offset: u64,
    pub path: &'a [u8],
    pub stamp: [u64; 5],
}

/// The mappings met so far. A slot is written once, `end` last, and retired by clearing `end`.
struct Known {
    start: AtomicU64,
    end: AtomicU64,
    offset: AtomicU64,
    module: AtomicUsize,
}

const SLOTS: usize = 1024;
static KNOWN: [Known; SLOTS] = [const {
    Known {
        start: AtomicU64::new(0),
        end: AtomicU64::new(0),
        offset: AtomicU64::new(0),
        module: AtomicUsize::new(0),
    }
}; SLOTS];
/// The slots in use are those from `OLDEST` to `NEXT`, round the ring.
static OLDEST: AtomicUsize = AtomicUsize::new(0);
static NEXT: AtomicUsize = AtomicUsize::new(0);

/// The index in the log of the module at `address`, and the offset in its file.
pub fn locate(log: &Log, address: u64) -> Option<(usize, u64)> {
    let known = find(address).or_else(|| learn(log, address))?;
    let offset = address.checked_sub(known.start.load(SeqCst))? + known.offset.load(SeqCst);
    Some((known.module.load(SeqCst), offset))
}

fn find(address: u64) -> Option<&'static Known> {
    let in_use = (OLDEST.load(SeqCst)..NEXT.load(SeqCst)).rev().take(SLOTS);
    let mut known = in_use.map(|index| &KNOWN[index % SLOTS]);
    known.find(|known| address < known.end.load(SeqCst) && address >= known.start.load(SeqCst))
}

/// Whether a function of the mapping at this address was ever entered.
#[cfg(windows)]
pub fn is_known(address: u64) -> bool {
    find(address).is_some()
}

pub fn forget() {
    let next = NEXT.load(SeqCst);
    for index in (OLDEST.swap(next, SeqCst)..next).take(SLOTS) {
        KNOWN[index % SLOTS].end.store(0, SeqCst);
    }
}

#[cold]
#[inline(never)]
fn learn(log: &Log, address: u64) -> Option<&'static Known> {
    let (module, addresses, offset) = os::mapping_at(address, |found| {
        Some((register(log, found.path, found.stamp)?, found.addresses, found.offset))
    })?;
    let known = &KNOWN[NEXT.fetch_add(1, SeqCst) % SLOTS];
    known.end.store(0, SeqCst);
    known.start.store(addresses.start, SeqCst);
    known.offset.store(offset, SeqCst);
    known.module.store(module, SeqCst);
    known.end.store(addresses.end, SeqCst);
    Some(known)
}

fn register(log: &Log, path: &[u8], stamp: [u64; 5]) -> Option<usize> {
    let mut listed = log.modules.iter().take(log.module_count.load(Relaxed) as usize);
    let same = listed.position(|module| {
        module.ready.load(SeqCst) && module.stamp.iter().map(|word| word.load(Relaxed)).eq(stamp)
    });
    same.or_else(|| {
        let index = log.module_count.fetch_add(1, Relaxed) as usize;
        let module = log.modules.get(index)?;
        module.stamp.iter().zip(stamp).for_each(|(to, word)| to.store(word, Relaxed));
        module.path.iter().zip(path).for_each(|(to, &byte)| to.store(byte, Relaxed));
        module.ready.store(true, SeqCst);
        Some(index)
    })
}
