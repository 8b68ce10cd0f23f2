//! Completes the compiler's mappings from the flow of the code.
//!
//! A mapping says where a statement's code starts. The optimizer also makes blocks that have no
//! mapping, such as the two ways of a devirtualized call, and puts them anywhere. Such a block is
//! not part of the statement that happens to lie before it, but of the one that jumps to it.

use crate::arch::instructions::{Flow, flow};
use flarewalk_protocol::Mapping;

/// How many jumps lead at most from a statement to a block that is counted as its own.
const MAX_HOPS: usize = 4;

struct Block {
    mapping: Mapping,
    known: bool,
    /// The other blocks that jump into it.
    sources: Vec<usize>,
}

/// Adds a mapping for each block that the code before it cannot run into.
pub fn complete(mappings: &[Mapping], code: &[u8]) -> Vec<Mapping> {
    if !mappings.is_sorted_by_key(|mapping| mapping.offset) {
        return Vec::new();
    }
    let (mut blocks, mut jumps) = (Vec::new(), Vec::new());
    for (index, &mapping) in mappings.iter().enumerate() {
        blocks.push(Block { mapping, known: true, sources: Vec::new() });
        let end = mappings.get(index + 1).map_or(code.len(), |next| next.offset as usize);

        let stretch = code.get(mapping.offset as usize..end).unwrap_or_default();
        for Flow { jumps_to, falls_through, next } in flow(stretch, mapping.offset.into()) {
            jumps.extend(jumps_to.map(|target| (blocks.len() - 1, target)));
            if !falls_through && next < end as u64 {
                let mapping = Mapping { offset: next as u32, il: None, inlinee: 0 };
                blocks.push(Block { mapping, known: false, sources: Vec::new() });
            }
        }
    }
    for (source, target) in jumps.into_iter().filter(|&(_, target)| target < code.len() as u64) {
        let after = blocks.partition_point(|block| u64::from(block.mapping.offset) <= target);
        if let Some(index) = after.checked_sub(1).filter(|&index| index != source) {
            blocks[index].sources.push(source);
        }
    }
    let count = blocks.len();
    for index in (0..MAX_HOPS).flat_map(|_| 0..count) {
        let origin = |&source: &usize| {
            let Block { mapping, known, .. } = blocks[source];
            known.then_some((mapping.il, mapping.inlinee))
        };
        let mut origins = blocks[index].sources.iter().map(origin);
        // A block that several statements share, as they do a throw, is none's.
        if !blocks[index].known
            && let Some(Some((il, inlinee))) = origins.next()
            && origins.all(|other| other == Some((il, inlinee)))
        {
            let block = &mut blocks[index];
            (block.mapping.il, block.mapping.inlinee, block.known) = (il, inlinee, true);
        }
    }
    blocks.into_iter().map(|block| block.mapping).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_belongs_to_the_statement_that_jumps_to_it() {
        let first = [0x75, 0x05, 0x73, 0x06]; // jne 7; jae 10
        let second = [0x73, 0x04, 0xC3]; // jae 10; ret
        let (call, throw) = ([0xFF, 0xD0, 0xC3], [0xFF, 0xD1, 0xCC]);
        let at = |offset, il, inlinee| Mapping { offset, il, inlinee };
        let given = [at(0, Some(8), 1), at(4, Some(2), 2)];
        let completed = complete(&given, &[&first[..], &second, &call, &throw].concat());
        assert_eq!(completed, [given[0], given[1], at(7, Some(8), 1), at(10, None, 0)]);
    }
}
