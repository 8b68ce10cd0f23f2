//! Completes the compiler's mappings from the flow of the code.
//!
//! A mapping says where a statement's code starts. The optimizer also makes blocks that have no
//! mapping, such as the two ways of a devirtualized call, and puts them anywhere. Such a block is
//! not part of the statement that happens to lie before it, but of the one that jumps to it.

use crate::arch::code::Flow;
use crate::arch::instructions::flow;
use flarewalk_protocol::Mapping;

/// What is known of a block's statement.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Unreached,
    /// Its IL offset and its inlinee.
    Statement(u32, u32),
    /// Several statements lead to it, as they do to a throw, so it is none's.
    Shared,
}

struct Block {
    mapping: Mapping,
    origin: Origin,
    /// The blocks that it jumps or runs into.
    targets: Vec<usize>,
}

impl Block {
    fn new(mapping: Mapping) -> Self {
        let origin =
            mapping.il.map_or(Origin::Unreached, |il| Origin::Statement(il, mapping.inlinee));
        Self { mapping, origin, targets: Vec::new() }
    }
}

/// Adds a mapping for each block that the code before it cannot run into, and gives an IL offset to
/// each that only one statement leads to.
pub fn complete(mappings: &[Mapping], code: &[u8]) -> Vec<Mapping> {
    if !mappings.is_sorted_by_key(|mapping| mapping.offset) {
        return Vec::new();
    }
    let (mut blocks, mut jumps) = (Vec::new(), Vec::new());
    for (index, &mapping) in mappings.iter().enumerate() {
        blocks.push(Block::new(mapping));
        let end = mappings.get(index + 1).map_or(code.len(), |next| next.offset as usize);

        let stretch = code.get(mapping.offset as usize..end).unwrap_or_default();
        for Flow { jumps_to, falls_through, next } in flow(stretch, mapping.offset.into()) {
            let runs_on = Some(next).filter(|_| falls_through && next == end as u64);
            jumps.extend(
                jumps_to.into_iter().chain(runs_on).map(|target| (blocks.len() - 1, target)),
            );
            if !falls_through && next < end as u64 {
                blocks.push(Block::new(Mapping { offset: next as u32, il: None, inlinee: 0 }));
            }
        }
    }
    for (source, target) in jumps.into_iter().filter(|&(_, target)| target < code.len() as u64) {
        let after = blocks.partition_point(|block| u64::from(block.mapping.offset) <= target);
        let unmapped = after.checked_sub(1).filter(|&index| blocks[index].mapping.il.is_none());
        blocks[source].targets.extend(unmapped);
    }
    let mut changed: Vec<_> =
        (0..blocks.len()).filter(|&at| blocks[at].mapping.il.is_some()).collect();
    while let Some(source) = changed.pop() {
        for target in blocks[source].targets.clone() {
            let (offered, old) = (blocks[source].origin, blocks[target].origin);
            blocks[target].origin =
                if old == Origin::Unreached || old == offered { offered } else { Origin::Shared };
            changed.extend((blocks[target].origin != old).then_some(target));
        }
    }
    let completed = blocks.into_iter().map(|block| match block.origin {
        Origin::Statement(il, inlinee) => Mapping { il: Some(il), inlinee, ..block.mapping },
        Origin::Unreached | Origin::Shared => block.mapping,
    });
    completed.collect()
}

#[cfg(all(test, target_arch = "x86_64"))]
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
