//! Finds what musl's `malloc` has mapped.
//!
//! It maps groups of blocks, and describes each group in a chain of pages that starts at the program's
//! break, behind a guard. Memory that does not look just as musl 1.2 lays it out is left as unknown.

use super::Mapping;
use super::pages::Pages;
use flarewalk_clr::gc_heap::{Read, words};
use flarewalk_ring::arch::page_bytes;
use std::ops::Range;

/// musl's unit for lengths and for the chain, whatever the kernel's pages are.
const UNIT_BYTES: u64 = 4096;
const GROUPS_IN_PAGE: u64 = 101;
/// Each costs a system call. They describe about 15 GB of small blocks.
const MOST_PAGES: usize = 50_000;

/// The runs of groups, in order. There is none under another C library.
pub struct Groups(Vec<Range<u64>>);

impl Groups {
    pub fn find(mappings: &[Mapping], read: Read) -> Self {
        let heap = mappings.array_windows().find_map(|[guard, heap]| {
            (guard.path == "[heap]" && guard.rights == "---p").then_some(heap)
        });
        // A page has a secret, the next page, a count, and five words for each group.
        let page = |address| {
            words::<{ UNIT_BYTES as usize / 8 }>(read, address).filter(|it| it[2] == GROUPS_IN_PAGE)
        };
        let first = heap.and_then(|heap| page(heap.range.start));
        let chain =
            std::iter::successors(first, |last| page(last[1]).filter(|it| it[0] == last[0]));
        let mut groups = Vec::new();
        for page in chain.take(MOST_PAGES) {
            groups.extend(page[3..].as_chunks().0.iter().filter_map(mapped));
        }
        groups.sort_unstable_by_key(|group| group.start);
        groups.dedup_by(|group, run| {
            let joins = group.start <= run.end;
            run.end = if joins { run.end.max(group.end) } else { run.end };
            joins
        });
        Self(groups)
    }

    /// Of those within a mapping, which the kernel may have joined with a stack or anything else.
    pub fn resident_bytes(&self, mapping: &Range<u64>, pages: &Pages) -> u64 {
        let runs = self.0[self.0.partition_point(|run| run.end <= mapping.start)..].iter();
        runs.take_while(|run| run.start < mapping.end)
            .map(|run| pages.resident_bytes(run.start.max(mapping.start)..run.end.min(mapping.end)))
            .sum()
    }
}

/// A group that lies in a block of another has no length, nor has a description that is not in use.
fn mapped(&[_, _, start, _, bits]: &[u64; 5]) -> Option<Range<u64>> {
    let bytes = ((bits >> 12) * UNIT_BYTES).checked_next_multiple_of(page_bytes())?;
    (bytes > 0 && start > 0).then_some(start..start.checked_add(bytes)?)
}
