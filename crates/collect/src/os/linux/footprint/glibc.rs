//! Finds what glibc's `malloc` has mapped, and how much of that is free.
//!
//! `mallinfo` would tell, but locks each arena for as long as it takes to walk its free lists. This
//! walks them from outside. Memory that does not look just as glibc lays it out is left as unknown.

use super::Mapping;
use super::pages::Pages;
use flarewalk_clr::gc_heap::{Read, words};
use flarewalk_ring::arch::page_bytes;
use std::ops::Range;

/// Each heap of an arena other than the main one starts at a multiple of this.
const HEAP_BYTES: u64 = 64 << 20;
const ARENA_BYTES: u64 = 2304;
const BINS: usize = 127;
const FLAGS: u64 = 7;
const IS_MAPPED: u64 = 2;
/// A block is sought this far past what is none, such as a stack.
const SEARCHED_BYTES: u64 = 9 << 20;
const MIN_SEARCHED_RESIDENT: u64 = 1 << 20;
/// Each costs a system call.
const MOST_FREE_CHUNKS: u32 = 50_000;
const MOST_PROBES: u32 = 80_000;

pub struct Malloc<'a> {
    read: Read<'a>,
    pages: &'a Pages,
    /// Where to look for the lists of each arena.
    arenas: Vec<Range<u64>>,
    heap_bytes: u64,
    heap_resident: u64,
    /// Of the blocks that have a mapping each.
    mapped_resident: u64,
    has_main_heap: bool,
    main_arena: Option<Range<u64>>,
    is_glibcs: bool,
    probes_left: u32,
}

impl<'a> Malloc<'a> {
    pub fn new(read: Read<'a>, pages: &'a Pages) -> Self {
        let (arenas, heap_bytes, heap_resident, mapped_resident, has_main_heap, main_arena) =
            Default::default();
        let (is_glibcs, probes_left) = (true, MOST_PROBES);
        Self {
            read,
            pages,
            arenas,
            heap_bytes,
            heap_resident,
            mapped_resident,
            has_main_heap,
            main_arena,
            is_glibcs,
            probes_left,
        }
    }

    pub fn take_library(&mut self, mapping: &Mapping) {
        if mapping.rights == "rw-p" && mapping.is_glibc() {
            self.main_arena.get_or_insert(mapping.range.clone());
        }
    }

    /// Returns how much of a mapping's resident memory is malloc's.
    pub fn take(&mut self, mapping: &Mapping, resident: u64) -> u64 {
        if mapping.path == "[heap]" {
            self.has_main_heap = true;
            self.heap_bytes += mapping.bytes();
        } else if mapping.path.contains("malloc") {
            self.is_glibcs = false;
        } else if !mapping.is_plain() || resident == 0 {
            return 0;
        } else if !self.take_heaps(mapping.range.clone()) {
            let blocks =
                self.mapped_blocks(mapping.range.clone(), resident >= MIN_SEARCHED_RESIDENT);
            let bytes = if blocks.first() == Some(&mapping.range) {
                resident
            } else {
                blocks.into_iter().map(|run| self.pages.resident_bytes(run)).sum()
            };
            self.mapped_resident += bytes;
            return bytes;
        }
        self.heap_resident += resident;
        resident
    }

    fn take_heaps(&mut self, range: Range<u64>) -> bool {
        let header = |start: u64| {
            let [arena, earlier, bytes, writable] =
                words(self.read, start).filter(|_| start.is_multiple_of(HEAP_BYTES))?;
            let is_sound = (32..=64).contains(&(arena % HEAP_BYTES))
                && [1, bytes, writable, HEAP_BYTES].is_sorted();
            is_sound.then_some((
                bytes,
                (earlier == 0).then_some(arena..arena.saturating_add(ARENA_BYTES)),
            ))
        };
        let heaps: Vec<_> = range.step_by(HEAP_BYTES as usize).map_while(header).collect();
        self.heap_bytes += heaps.iter().map(|(bytes, _)| bytes).sum::<u64>();
        self.arenas.extend(heaps.iter().filter_map(|(_, arena)| arena.clone()));
        !heaps.is_empty()
    }

    /// The runs of blocks that have a mapping each.
    fn mapped_blocks(&mut self, mut range: Range<u64>, is_searched: bool) -> Vec<Range<u64>> {
        let (mut runs, pages, end) = (Vec::<Range<u64>>::new(), self.pages, range.end);
        let mut block = |start: u64| {
            self.probes_left = self.probes_left.checked_sub(1)?;
            let [before, size] = words(self.read, start)?;
            let is_sound = before == 0 && size % page_bytes() == IS_MAPPED && size > IS_MAPPED;
            Some(start..start.checked_add(size - u64::from(is_sound) * IS_MAPPED)?)
                .filter(|it| is_sound && it.end <= end)
        };
        while !range.is_empty() {
            let searched = range.start..if is_searched {
                end.min(range.start + SEARCHED_BYTES)
            } else {
                range.start
            };
            let Some(found) =
                block(range.start).or_else(|| pages.resident(searched).find_map(&mut block))
            else {
                break;
            };
            range.start = found.end;
            match runs.last_mut() {
                Some(run) if run.end == found.start => run.end = found.end,
                _ => runs.push(found),
            }
        }
        runs
    }

    /// All resident bytes, and the free ones among them. A block that was never touched hides as many.
    pub fn finish(mut self) -> (u64, Option<u64>) {
        let mut chunks_left = MOST_FREE_CHUNKS;
        self.arenas.extend(self.has_main_heap.then(|| self.main_arena.take().unwrap_or(0..0)));
        let free = self.arenas.iter().try_fold(0u64, |sum, it| {
            sum.checked_add(self.free_bytes(it.clone(), &mut chunks_left)?)
        });
        let used =
            free.filter(|_| self.is_glibcs).and_then(|free| self.heap_bytes.checked_sub(free));
        (
            self.heap_resident + self.mapped_resident,
            used.map(|used| self.heap_resident.saturating_sub(used)),
        )
    }

    /// An arena has its topmost chunk, one more word, and then the two ends of each list. An empty list,
    /// as the last always is, points two words before itself.
    fn free_bytes(&self, place: Range<u64>, chunks_left: &mut u32) -> Option<u64> {
        let mut copy = vec![[0; 8]; ((place.end - place.start).min(1 << 16) / 8) as usize];
        (self.read)(place.start, copy.as_flattened_mut()).then_some(())?;
        let (word, head) = (
            |at: usize| u64::from_le_bytes(copy[at]),
            |at: usize| (place.start + 8 * at as u64).wrapping_sub(16),
        );
        let last = (2 * BINS..copy.len().saturating_sub(1))
            .rfind(|&at| [word(at), word(at + 1)] == [head(at); 2])?;
        let first = last - 2 * (BINS - 1);
        let [_, top] = words(self.read, word(first - 2))?;
        let mut used_bins = (first..last).step_by(2).filter(|&at| word(at) != head(at));
        // A list that changes under each try is in busy use, and so is short.
        let listed = used_bins.try_fold(0u64, |sum, at| {
            let bytes = (0..3).find_map(|_| self.list_bytes(head(at), chunks_left));
            (*chunks_left > 0).then(|| sum.saturating_add(bytes.unwrap_or(0)))
        });
        listed?.checked_add(top & !FLAGS)
    }

    fn list_bytes(&self, head: u64, chunks_left: &mut u32) -> Option<u64> {
        let [_, _, mut chunk] = words(self.read, head)?;
        let (mut before, mut bytes) = (head, 0u64);
        while chunk != head {
            *chunks_left = chunks_left.checked_sub(1)?;
            let [_, size, next, _] = words(self.read, chunk).filter(|it| it[3] == before)?;
            (before, chunk, bytes) = (chunk, next, bytes.saturating_add(size & !FLAGS));
        }
        Some(bytes)
    }
}
