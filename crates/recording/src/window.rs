//! The last segments of a recording that is still being made.

use crate::batch::{Batch, Segment};
use crate::file::{self, Writer};
use crate::recording::Recording;
use crate::tables::End;
use std::collections::VecDeque;
use std::io::{self, Write};

/// The oldest segment reaches back before the window, by up to this part of it.
const SEGMENTS: u64 = 16;
const SHORTEST_SEGMENT_US: u64 = 2_000_000;

/// Holds batches packed as in a file, and forgets old ones on request.
///
/// It is cut between batches and not at a moment, so an event that comes late is not lost.
pub struct Window {
    length_us: u64,
    chunks: VecDeque<Chunk>,
    /// How many of the first chunks are there only for their names and stacks.
    expired: usize,
    bytes: usize,
    segment_start_us: u64,
    end: End,
}

struct Chunk {
    bytes: Box<[u8]>,
    opens_segment: bool,
    start_us: u64,
}

impl Window {
    pub const MAX_BYTES: usize = 128 << 20;

    pub fn new(length_us: u64) -> Self {
        let (chunks, expired, bytes, segment_start_us, end) = Default::default();
        Self { length_us, chunks, expired, bytes, segment_start_us, end }
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub fn duration_us(&self) -> u64 {
        self.chunks.get(self.expired).map_or(0, |first| self.end.time_us - first.start_us)
    }

    pub fn wants_segment(&self) -> bool {
        let longest_us =
            (self.length_us.min(self.duration_us()) / SEGMENTS).max(SHORTEST_SEGMENT_US);
        self.end.time_us - self.segment_start_us >= longest_us
    }

    /// Returns whether the window is shorter than asked, because it is full.
    pub fn push(&mut self, batch: &Batch) -> io::Result<bool> {
        let bytes = file::pack(batch)?.into_boxed_slice();
        let start_us = self.end.time_us.max(batch.segment.map_or(0, |segment| segment.start_us));
        self.bytes += bytes.len();
        self.chunks.push_back(Chunk { bytes, opens_segment: batch.segment.is_some(), start_us });
        self.segment_start_us = batch.segment.map_or(self.segment_start_us, |_| start_us);
        let exit_code = batch.end.and_then(|end| end.exit_code);
        self.end = End { time_us: start_us.max(batch.latest_us()), exit_code };

        let mut shortened = false;
        while let Some(next) = self.chunks.get(self.expired + 1) {
            let needed = self.end.time_us - next.start_us < self.length_us;
            if needed && self.bytes <= Self::MAX_BYTES {
                break;
            }
            shortened |= needed;
            self.bytes -= self.chunks[self.expired].bytes.len();
            self.expired += 1;
            if next.opens_segment {
                self.chunks.drain(..std::mem::take(&mut self.expired));
            }
        }
        Ok(shortened)
    }

    /// Writes a whole file.
    pub fn write(&self, out: impl Write, notes: Vec<String>) -> io::Result<()> {
        let mut writer = Writer::new(out)?;
        for chunk in self.chunks.range(..self.expired) {
            let start_us = self.chunks[self.expired].start_us;
            let batch = file::unpack(&chunk.bytes)?.without_events();
            writer
                .write(&Batch { segment: batch.segment.map(|_| Segment { start_us }), ..batch })?;
        }
        self.chunks.range(self.expired..).try_for_each(|chunk| writer.write_chunk(&chunk.bytes))?;
        writer.write(&Batch { end: Some(self.end), notes, ..Batch::default() })
    }

    pub fn recording(&self) -> io::Result<Recording> {
        let mut bytes = Vec::new();
        self.write(&mut bytes, Vec::new())?;
        Ok(file::read(bytes.as_slice()).map_err(io::Error::other)?.recording)
    }
}
