//! A recording's samples in memory, at 6 to 10 bytes each.
//!
//! They are in blocks that each cover a short time, so a query for a range skips most, and cores can
//! share the rest. A block keeps each field as a column, with as many bits as its spread needs.

use crate::events::Sample;
use crate::ids::{Record, Table};
use crate::tables::ThreadId;
use rustc_hash::FxHashMap;
use std::ops::Range;

#[derive(Clone, Debug, Default)]
pub struct Samples {
    blocks: Vec<Block>,
    len: usize,
}

impl Samples {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Roughly in order of time.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Sample> {
        self.blocks.iter().flat_map(Block::iter)
    }

    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    pub(crate) fn push_all(&mut self, samples: &[Sample]) {
        self.len += samples.len();
        self.blocks.extend(samples.chunks(Block::MAX_LEN).map(Block::pack));
    }

    pub(crate) fn append(&mut self, more: Self) {
        self.len += more.len;
        self.blocks.extend(more.blocks);
    }

    /// A sample that would begin before zero begins there, and keeps its length.
    pub(crate) fn shift(&mut self, by_us: i64) {
        for block in &mut self.blocks {
            let shift = |s: Sample| Sample { time_us: s.time_us.saturating_add_signed(by_us), ..s };
            *block = Block::pack(&block.iter().map(shift).collect::<Vec<_>>());
        }
    }
}

impl PartialEq for Samples {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Record for Samples {
    fn each_id(&mut self, visit: &mut impl FnMut(Table, &mut u32)) {
        let mut stacks = Vec::new();
        for block in &mut self.blocks {
            block.threads.iter_mut().for_each(|id| visit(Table::Thread, id));
            let mut changed = false;
            stacks.clear();
            stacks.extend((0..block.len).map(|at| {
                let before = block.stack.get(at) as u32;
                let mut id = before;
                visit(Table::Stack, &mut id);
                changed |= id != before;
                id
            }));
            if changed {
                block.stack = Column::pack(stacks.iter().map(|&id| id.into()));
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Block {
    len: usize,
    end_us: u64,
    threads: Box<[ThreadId]>,
    /// The CPU time and the wall time of each of `threads`.
    totals: Box<[[u64; 2]]>,
    /// An index into `threads`, and below that a bit for `blocked`.
    state: Column,
    time_us: Column,
    stack: Column,
    cpu_us: Column,
    wall_us: Column,
}

impl Block {
    pub(crate) const MAX_LEN: usize = 4096;

    fn pack(samples: &[Sample]) -> Self {
        let (mut places, mut threads) = (FxHashMap::default(), Vec::new());
        let states = samples.iter().map(|sample| {
            let place = *places.entry(sample.thread).or_insert_with(|| {
                threads.push(sample.thread);
                threads.len() as u64 - 1
            });
            place << 1 | u64::from(sample.blocked)
        });
        let states: Vec<_> = states.collect();
        let mut totals = vec![[0; 2]; threads.len()];
        for (sample, state) in samples.iter().zip(&states) {
            let [cpu_us, wall_us] = &mut totals[*state as usize >> 1];
            *cpu_us += u64::from(sample.cpu_us);
            *wall_us += u64::from(sample.wall_us);
        }
        let ends = samples.iter().map(|s| s.time_us.saturating_add(s.wall_us.into()));
        Self {
            len: samples.len(),
            end_us: ends.max().unwrap_or(0),
            threads: threads.into(),
            totals: totals.into(),
            state: Column::pack(states.iter().copied()),
            time_us: Column::pack(samples.iter().map(|s| s.time_us)),
            stack: Column::pack(samples.iter().map(|s| s.stack.into())),
            cpu_us: Column::pack(samples.iter().map(|s| s.cpu_us.into())),
            wall_us: Column::pack(samples.iter().map(|s| s.wall_us.into())),
        }
    }

    /// From the first start to the last end.
    pub fn span_us(&self) -> Range<u64> {
        self.time_us.least..self.end_us
    }

    /// Each thread that has a sample here, once.
    pub fn threads(&self) -> &[ThreadId] {
        &self.threads
    }

    /// Each thread's CPU time and wall time.
    pub fn totals(&self) -> impl Iterator<Item = (ThreadId, [u64; 2])> {
        self.threads.iter().copied().zip(self.totals.iter().copied())
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Sample> {
        (0..self.len).map(|at| self.get(at))
    }

    /// Nothing here can panic, so the compiler drops the columns that a caller does not use.
    #[inline(always)]
    fn get(&self, at: usize) -> Sample {
        let state = self.state.get(at);
        Sample {
            time_us: self.time_us.get(at),
            thread: self.threads.get(state as usize >> 1).copied().unwrap_or(0),
            stack: self.stack.get(at) as u32,
            cpu_us: self.cpu_us.get(at) as u32,
            wall_us: self.wall_us.get(at) as u32,
            blocked: state & 1 == 1,
        }
    }
}

/// Numbers as their distance from the least, each in `width` bits.
#[derive(Clone, Debug)]
struct Column {
    least: u64,
    width: usize,
    mask: u64,
    bytes: Box<[u8]>,
}

impl Column {
    /// A wider number that starts inside a byte would not fit one read.
    const WIDEST_UNALIGNED: usize = 56;

    fn pack(values: impl ExactSizeIterator<Item = u64> + Clone) -> Self {
        let (least, most) =
            values.clone().fold((u64::MAX, 0), |(least, most), n| (n.min(least), n.max(most)));
        let width = (u64::BITS - most.saturating_sub(least).leading_zeros()) as usize;
        let width = if width > Self::WIDEST_UNALIGNED { 64 } else { width };
        let mut bytes = Vec::with_capacity(values.len() * width / 64 * 8 + 16);
        let (mut pending, mut bits) = (0u128, 0);
        for value in values.filter(|_| width > 0) {
            pending |= u128::from(value - least) << bits;
            bits += width;
            if bits >= 64 {
                bytes.extend((pending as u64).to_le_bytes());
                (pending, bits) = (pending >> 64, bits - 64);
            }
        }
        bytes.extend(pending.to_le_bytes());
        Self { least, width, mask: ((1u128 << width) - 1) as u64, bytes: bytes.into() }
    }

    #[inline(always)]
    fn get(&self, at: usize) -> u64 {
        let bit = at.wrapping_mul(self.width);
        let word = self.bytes.get(bit / 8..bit / 8 + 8).and_then(<[u8]>::first_chunk);
        self.least
            .wrapping_add(word.map_or(0, |word| u64::from_le_bytes(*word)) >> (bit % 8) & self.mask)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_of_any_width_gives_back_its_numbers() {
        for width in 0..=64 {
            let mask = ((1u128 << width) - 1) as u64;
            let number = |at: u64| at.wrapping_mul(0x9E37_79B9_7F4A_7C15) & mask;
            let numbers: Vec<_> = (0..131).map(number).chain([mask]).collect();
            let column = Column::pack(numbers.iter().copied());
            assert!((0..numbers.len()).map(|at| column.get(at)).eq(numbers), "{width}");
        }
    }
}
