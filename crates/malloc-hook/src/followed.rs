//! The addresses of the sampled blocks that have not been freed, as a set without a lock.

use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

const BUCKETS: usize = 1 << 16;

/// Most calls find a zero here, and read nothing else.
static COUNTS: [AtomicU8; BUCKETS] = [const { AtomicU8::new(0) }; BUCKETS];
/// The allocator orders a block's `free` after its `malloc`, so no more order is needed.
static ADDRESSES: [[AtomicUsize; 16]; BUCKETS] =
    [const { [const { AtomicUsize::new(0) }; 16] }; BUCKETS];

#[inline(always)]
pub fn bucket_of<const BUCKETS: usize>(word: usize) -> usize {
    word.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (usize::BITS - BUCKETS.ilog2())
}

fn replace(bucket: usize, old: usize, new: usize) -> bool {
    let mut slots = ADDRESSES[bucket].iter().filter(|slot| slot.load(Relaxed) == old);
    slots.any(|slot| slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok())
}

/// Whether there was room.
pub fn insert(address: usize) -> bool {
    let bucket = bucket_of::<BUCKETS>(address);
    replace(bucket, 0, address).then(|| COUNTS[bucket].fetch_add(1, Relaxed)).is_some()
}

#[inline(always)]
pub fn may_hold(address: usize) -> bool {
    COUNTS[bucket_of::<BUCKETS>(address)].load(Relaxed) != 0
}

/// Whether it was there.
pub fn remove(address: usize) -> bool {
    let bucket = bucket_of::<BUCKETS>(address);
    let was_there = address != 0 && replace(bucket, address, 0);
    was_there.then(|| COUNTS[bucket].fetch_sub(1, Relaxed)).is_some()
}

pub fn clear() {
    let used = COUNTS.iter().zip(&ADDRESSES).filter(|(count, _)| count.load(Relaxed) != 0);
    used.flat_map(|(_, slots)| slots).for_each(|slot| _ = remove(slot.load(Relaxed)));
}
