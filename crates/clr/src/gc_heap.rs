//! Reads the GC's regions from outside a running process, as a debugger does.
//!
//! The GC publishes the addresses of its variables in one versioned table, which
//! `gcinterface.dacvars.def` describes. The process goes on meanwhile, so nothing read is trusted.

use std::ops::Range;

/// Fills a buffer from an address, and tells whether it could.
pub type Read<'a> = &'a dyn Fn(u64, &mut [u8]) -> bool;

pub const GENERATIONS: usize = 5;
const MAJOR_VERSION: u64 = 2;
/// The table is among the runtime's variables, which are near the end of its image.
const SEARCHED_BYTES: u64 = 2 << 20;
const MAX_REGIONS: usize = 1 << 18;
const MAX_HEAPS: u32 = 1024;

/// The places of words in the table.
mod word {
    pub const GENERATION_BYTES: usize = 1;
    pub const GENERATION_COUNT: usize = 2;
    pub const GENERATION_TABLE: usize = 6;
    pub const OLDEST_GENERATION: usize = 7;
    pub const YOUNGEST_REGION: usize = 10;
    pub const ALLOCATED: usize = 15;
    pub const HEAP_COUNT: usize = 22;
    pub const HEAPS: usize = 23;
    pub const IS_CHANGING: usize = 24;
    pub const HEAP_OFFSETS: usize = 30;
    pub const GENERATION_OFFSETS: usize = 31;
    pub const COUNT: usize = 32;
}

pub struct Region {
    pub generation: usize,
    pub used: Range<u64>,
    pub committed_to: u64,
}

pub struct GcHeap([u64; word::COUNT]);

pub fn words<const N: usize>(read: Read, address: u64) -> Option<[u64; N]> {
    let mut bytes = [[0; 8]; N];
    read(address, bytes.as_flattened_mut()).then(|| bytes.map(u64::from_le_bytes))
}

fn int(read: Read, array: u64, index: u64) -> Option<u32> {
    let mut bytes = [0; 4];
    read(array.checked_add(4 * index)?, &mut bytes).then(|| u32::from_le_bytes(bytes))
}

impl GcHeap {
    /// `image` is where the runtime is loaded.
    pub fn find(read: Read, image: Range<u64>) -> Option<Self> {
        let mut block = [[0; 8]; 512];
        let pages = image.end.saturating_sub(SEARCHED_BYTES).max(image.start) / 4096
            ..image.end.div_ceil(4096);
        pages.rev().map(|page| page * 4096).find_map(|start| {
            read(start, block.as_flattened_mut()).then_some(())?;
            let places = (start..).step_by(8).zip(block.map(u64::from_le_bytes));
            let versions = places.filter(|&(_, it)| it & !0xFF00 == MAJOR_VERSION);
            versions.filter_map(|(at, _)| words(read, at)).map(Self).find(|Self(table)| {
                table[word::GENERATION_COUNT] == GENERATIONS as u64
                    && (64..1024).contains(&table[word::GENERATION_BYTES])
                    && int(read, table[word::OLDEST_GENERATION], 0) == Some(2)
            })
        })
    }

    /// `None` while a collection moves things.
    pub fn regions(&self, read: Read) -> Option<Vec<Region>> {
        const FIELDS: [u64; 3] = [0, 1, 18];
        let (table, mut regions) = (&self.0, Vec::new());
        let is_still = || (int(read, table[word::IS_CHANGING], 0)? == 0).then_some(());
        is_still()?;
        if table[word::HEAP_COUNT] == 0 {
            let places = [word::ALLOCATED, word::YOUNGEST_REGION, word::GENERATION_TABLE];
            self.add_heap(read, places.map(|at| table[at]), &mut regions)?;
        } else {
            let offsets =
                FIELDS.map(|field| int(read, table[word::HEAP_OFFSETS], field).unwrap_or(u32::MAX));
            let [heaps] = words(read, table[word::HEAPS])?;
            for index in 0..int(read, table[word::HEAP_COUNT], 0)?.min(MAX_HEAPS) {
                let [heap] = words(read, heaps.wrapping_add(8 * u64::from(index)))?;
                self.add_heap(read, offsets.map(|it| heap.wrapping_add(it.into())), &mut regions)?;
            }
        }
        is_still().map(|()| regions)
    }

    fn add_heap(
        &self,
        read: Read,
        [allocated, youngest, generations]: [u64; 3],
        regions: &mut Vec<Region>,
    ) -> Option<()> {
        const FIRST_REGION: u64 = 1;
        const FIRST_OBJECT: u64 = 2;
        const FROZEN: u64 = 1;
        let ([allocated], [youngest]) = (words(read, allocated)?, words(read, youngest)?);
        let field = |generation: usize, field| {
            let offset =
                int(read, self.0[word::GENERATION_OFFSETS], field).filter(|&it| it < 1024)?;
            let place = generation as u64 * self.0[word::GENERATION_BYTES] + u64::from(offset);
            words(read, generations.wrapping_add(place)).map(|[value]| value)
        };
        // A GC without regions has the young generations at the end of the old one's last segment.
        let young_starts = field(1, FIRST_OBJECT).zip(field(0, FIRST_OBJECT));
        for generation in if young_starts.is_some() { 2 } else { 0 }..GENERATIONS {
            let mut region = field(generation, FIRST_REGION)?;
            while region != 0 {
                let [end, committed_to, reserved_to, _, start, flags, next] = words(read, region)?;
                let end = if region == youngest { allocated } else { end };
                ([start, end, committed_to, reserved_to].is_sorted()
                    && regions.len() < MAX_REGIONS)
                    .then_some(())?;
                match young_starts.filter(|_| region == youngest) {
                    _ if flags & FROZEN != 0 => {}
                    Some((one, zero)) if [start, one, zero, end].is_sorted() => regions.extend([
                        Region { generation, used: start..one, committed_to: one },
                        Region { generation: 1, used: one..zero, committed_to: zero },
                        Region { generation: 0, used: zero..end, committed_to },
                    ]),
                    _ => regions.push(Region { generation, used: start..end, committed_to }),
                }
                region = next;
            }
        }
        Some(())
    }
}
