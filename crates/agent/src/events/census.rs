//! Counts the objects between two allocation ticks, by type.
//!
//! Before .NET 10 a tick falls on the object for which a thread needs more room, which favours big
//! ones and can keep step with a loop. What lies between two ticks has no such bias.
//!
//! The count is made on a copy, while the tick holds off any collection. Other threads fill the heap
//! meanwhile, so the copy can have an object's fields without its class. A walk is dropped if it meets
//! a word that is not proved to be a class, or does not end exactly at the second tick's object.

use crate::os;
use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::profiling::{Class, Info};
use flarewalk_protocol::Headcount;
use flarewalk_ring::os::now_ns;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU64, Ordering};

/// No region of the heap is smaller, so all between two objects in one such block is objects too.
const BLOCK_BYTES: u64 = 1 << 20;
const MAX_STRETCH_BYTES: u64 = 400 << 10;
/// Counts are this far apart on average, after a first burst.
const INTERVAL_NS: u64 = 20_000_000;
const BURST: u64 = 200;
const MAX_TYPES: usize = 48;
const SMALLEST_OBJECT_BYTES: usize = 24;

/// The object of the last tick in each of some blocks. With several heaps, several fill at once.
static LAST_TICKS: [AtomicU64; 61] = [const { AtomicU64::new(0) }; 61];
/// The time until which counts have been made in advance.
static SPENT_NS: AtomicU64 = AtomicU64::new(0);
/// Some of the classes that have been proved, since each proof costs system calls.
static PROVED: [AtomicU64; 1021] = [const { AtomicU64::new(0) }; 1021];

pub fn objects_may_move() {
    LAST_TICKS.iter().for_each(|last| last.store(0, Ordering::Relaxed));
}

/// Takes in a tick of the small object heap, and now and then counts what came before it.
pub fn before(info: Info, object: u64) -> Option<Vec<Headcount>> {
    let block = object / BLOCK_BYTES;
    let start = LAST_TICKS[block as usize % LAST_TICKS.len()].swap(object, Ordering::Relaxed);
    let len = object.checked_sub(start).filter(|&len| len <= MAX_STRETCH_BYTES)?;
    (start / BLOCK_BYTES == block && is_due()).then_some(())?;
    let mut counts = Vec::from_iter(count(&os::read_memory(start, len as usize)?)?);
    counts.sort_unstable_by_key(|&(_, (_, bytes))| std::cmp::Reverse(bytes));
    let headcount = |((class, big), (objects, bytes))| {
        // SAFETY: it is proved to be a class, and no collection has freed its object.
        Headcount { type_id: info.type_id(unsafe { Class::new(class) }), big, objects, bytes }
    };
    Some(counts.into_iter().take(MAX_TYPES).map(headcount).collect())
}

/// By chance, so that the counts keep no step with the program.
fn is_due() -> bool {
    let now = now_ns();
    let spent = SPENT_NS.load(Ordering::Relaxed).max(now);
    let chance = (now.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 16) % (BURST * INTERVAL_NS);
    let is_due = chance >= spent - now;
    if is_due {
        SPENT_NS.store(spent + INTERVAL_NS, Ordering::Relaxed);
    }
    is_due
}

/// From the start of a class's method table.
#[derive(Clone, Copy)]
struct Layout {
    base_bytes: usize,
    element_bytes: usize,
    /// The runtime fills gaps with arrays that have no base class.
    is_filler: bool,
}

fn layout(class: u64) -> Option<Layout> {
    let table = os::read_memory(class, 24)?;
    let mut table = Bytes(&table);
    let (flags, base_bytes, _, parent) =
        (table.u32()?, table.u32()? as usize, table.u64()?, table.u64()?);
    let element_bytes = if flags >> 31 == 1 { flags as usize & 0xFFFF } else { 0 };
    let is_filler = parent == 0 && element_bytes > 0;
    let proved = &PROVED[class as usize % PROVED.len()];
    if !is_filler && proved.load(Ordering::Relaxed) != class {
        proved.store(is_class(class)?.then_some(class)?, Ordering::Relaxed);
    }
    (base_bytes >= 22).then_some(Layout { base_bytes, element_bytes, is_filler })
}

/// A method table points to a record that points back to it. One that shares its record points, with a
/// tag, to the table that has it.
fn is_class(table: u64) -> Option<bool> {
    const TAG: u64 = 3;
    let record_of = |table: u64| os::read_word(table.checked_add(0x28)?);
    let own = record_of(table)?;
    let (table, record) =
        if own & TAG == 0 { (table, own) } else { (own & !TAG, record_of(own & !TAG)?) };
    Some(os::read_word(record.checked_add(0x10)?)? == table)
}

/// The objects and bytes of each class, big and small.
fn count(heap: &[u8]) -> Option<FxHashMap<(u64, bool), (u32, u32)>> {
    let (mut layouts, mut counts) = (FxHashMap::default(), FxHashMap::default());
    let mut at = 0;
    while at < heap.len() {
        let mut object = Bytes::at(heap, at)?;
        let class = object.u64()?;
        // Room that another thread has yet to fill.
        if class == 0 {
            at += 8;
            continue;
        }
        let layout = (*layouts.entry(class).or_insert_with(|| layout(class)))?;
        let bytes = layout.base_bytes + layout.element_bytes * object.u32()? as usize;
        let bytes = bytes.next_multiple_of(8).max(SMALLEST_OBJECT_BYTES);
        at = Some(at + bytes).filter(|&end| end <= heap.len())?;
        if !layout.is_filler {
            let sums: &mut (u32, u32) =
                counts.entry((class, bytes as u64 >= Headcount::BIG_BYTES)).or_default();
            *sums = (sums.0 + 1, sums.1 + bytes as u32);
        }
    }
    Some(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_of_a_half_copied_object_is_no_class() {
        // Both begin as a class of 24 bytes does, but only one has a record that points back.
        let mut tables = [[24 << 32, 0, 1, 0, 0, 0]; 2];
        let [class, object] = tables.each_ref().map(|table| table.as_ptr().addr() as u64);
        let record = [0, 0, class];
        tables.iter_mut().for_each(|table| table[5] = record.as_ptr().addr() as u64);
        std::hint::black_box((&tables, &record));
        let counts = |words: [u64; 6]| count(words.map(u64::to_le_bytes).as_flattened());
        assert_eq!(counts([class, 0, 0, class, 0, 0]).unwrap()[&(class, false)], (2, 48));
        assert_eq!(counts([0, object, 0, 0, 0, 0]), None);
    }
}
