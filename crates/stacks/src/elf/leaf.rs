//! Finds who has called a leaf whose return address is in a register that is unknown.
//!
//! The kernel tells only a blocked thread's sp and pc, and some C libraries wait in a leaf. Few
//! places in the library call that, and the stack tells which of them it was.

use super::image::Image;
use crate::arch::instructions::{calls, flow};

const LARGEST_CODE: u64 = 8 << 20;
const LONGEST_LEAF: u64 = 256;
const MOST_CALLERS: usize = 32;

/// The return address of each call of the function around `pc`, whose `start` may be known.
pub fn callers(image: &Image, pc: u64, start: Option<u64>) -> Option<Vec<u64>> {
    let segment = image.segment(pc).filter(|segment| segment.size <= LARGEST_CODE)?;
    let code = image.loaded(segment.address, segment.size)?;
    let calls: Vec<_> = calls(&code, segment.address).collect();
    let start = start.or_else(|| {
        let targets = calls.iter().map(|call| call.target);
        let nearest = targets.filter(|&target| pc.wrapping_sub(target) < LONGEST_LEAF).max()?;
        flow(&image.loaded(nearest, pc - nearest)?, nearest)
            .all(|it| it.falls_through)
            .then_some(nearest)
    })?;
    let ends: Vec<_> =
        calls.iter().filter(|call| call.target == start).map(|call| call.end).collect();
    (ends.len() <= MOST_CALLERS).then_some(ends)
}
