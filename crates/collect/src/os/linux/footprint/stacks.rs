//! Finds where the stacks of threads begin and end among the mappings.

use super::Mapping;
use super::pages::Pages;
use crate::arch::LEAST_GLIBC_GUARD_BYTES;
use flarewalk_clr::gc_heap::Read;
use flarewalk_ring::arch::{SMALLEST_PAGE, page_bytes};
use flarewalk_ring::linux::StackFinder;

pub const USUAL_STACK_BYTES: u64 = 8 << 20;
const MUSL_GUARD_BYTES: u64 = 8 << 10;

/// The sizes of what lies below a signal stack, and below a thread's under each C library that the
/// process may have.
pub struct Guards([u64; 3]);

impl Guards {
    pub fn of(mappings: &[Mapping]) -> Self {
        let musl = if mappings.iter().any(Mapping::is_glibc) { 0 } else { MUSL_GUARD_BYTES };
        Self([0, LEAST_GLIBC_GUARD_BYTES, musl].map(|bytes| bytes.max(page_bytes())))
    }

    pub fn is_one(&self, mapping: &Mapping) -> bool {
        mapping.is_reserve() && self.0.contains(&mapping.bytes())
    }

    pub fn is_below(&self, below: Option<&Mapping>, mapping: &Mapping) -> bool {
        below.is_some_and(|it| it.range.end == mapping.range.start && self.is_one(it))
    }

    /// The kernel joins a stack with the memory above it, if that is alike. This parts them again.
    pub fn split<'a>(&self, all: &[Mapping<'a>], pages: &Pages, read: Read) -> Vec<Mapping<'a>> {
        let mut parted = Vec::with_capacity(all.len());
        for mapping in all {
            let is_stack = mapping.is_plain() && self.is_below(parted.last(), mapping);
            let cut = is_stack.then(|| stack_end(mapping, pages, read)).flatten();
            let (start, end) = (mapping.range.start, mapping.range.end);
            let cut = cut.filter(|&cut| start < cut && cut < end).unwrap_or(end);
            let pieces = [start..cut, cut..end].into_iter().filter(|range| !range.is_empty());
            parted.extend(pieces.map(|range| Mapping { range, ..*mapping }));
        }
        parted
    }
}

/// Of the thread's stack with which a mapping starts. Most end with it, which one page shows.
fn stack_end(Mapping { range, .. }: &Mapping, pages: &Pages, read: Read) -> Option<u64> {
    let read_within = |address: u64, out: &mut [u8]| {
        let len = out.len().min(range.end.saturating_sub(address) as usize);
        if read(address, &mut out[..len]) { len } else { 0 }
    };
    let end_above = |address| {
        let block = StackFinder::default().around(address, 0..0, read_within);
        block.contains(&range.start).then(|| block.end.next_multiple_of(page_bytes()))
    };
    let lowest_used =
        || pages.resident(range.start..range.end.min(range.start + USUAL_STACK_BYTES)).next();
    end_above(range.end - SMALLEST_PAGE).or_else(|| end_above(lowest_used()?))
}
