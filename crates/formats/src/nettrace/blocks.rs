//! Decodes blocks. Every function answers `None` for one that is malformed.

use super::container::Kind;
use super::trace::{Header, Provider, ThreadKey, Trace};
use flarewalk_clr::bytes::Bytes;
use rustc_hash::FxHashMap;

/// EventPipe keeps 100 frames. A stack is named again as code comes and goes, so its size is a factor
/// in the time that a trace takes to read.
const MAX_FRAMES: usize = 4096;

/// An event's header. In a compressed block, each starts as a copy of the one before.
#[derive(Default)]
struct Row {
    metadata: u32,
    sequence: u32,
    /// The thread that wrote the event, whose count `sequence` is.
    writer: u64,
    thread: u64,
    stack: u32,
    ticks: u64,
    payload_bytes: u32,
}

pub(super) struct Decoder {
    pub trace: Trace,
    /// Why the last block was refused.
    pub fault: &'static str,
    is_modern: bool,
    metadata: FxHashMap<u32, (Provider, u32)>,
    /// From the file's own ids, which it reuses, to indices in the trace.
    threads: FxHashMap<u64, u32>,
    stacks: FxHashMap<u32, u32>,
    known_threads: FxHashMap<ThreadKey, u32>,
    known_stacks: FxHashMap<Vec<u8>, u32>,
    /// The number of each writer's last event.
    sequences: FxHashMap<u64, u32>,
}

impl Decoder {
    pub(super) fn new(header: Header, is_modern: bool) -> Self {
        Self {
            trace: Trace {
                header,
                threads: Vec::new(),
                stacks: vec![Vec::new()],
                entries: Vec::new(),
                facts: FxHashMap::default(),
                lost_events: 0,
                has_kernel_samples: false,
            },
            fault: "a block cannot be decoded",
            is_modern,
            metadata: FxHashMap::default(),
            threads: FxHashMap::default(),
            stacks: FxHashMap::default(),
            known_threads: FxHashMap::default(),
            known_stacks: FxHashMap::default(),
            sequences: FxHashMap::default(),
        }
    }

    pub(super) fn decode(&mut self, kind: Kind, block: &[u8]) -> Option<()> {
        let bytes = Bytes(block);
        match kind {
            Kind::Events => self.rows(bytes, Self::event),
            Kind::Metadata if self.is_modern => self.modern_metadata(bytes),
            Kind::Metadata => self.rows(bytes, Self::old_metadata),
            Kind::SequencePoint => self.sequence_point(bytes),
            Kind::Stacks => self.stack_block(bytes),
            Kind::Threads => self.thread_block(bytes),
            Kind::RemovedThreads => self.removed_threads(bytes),
            Kind::Other => Some(()),
        }
    }

    fn rows(
        &mut self,
        mut bytes: Bytes,
        visit: fn(&mut Self, &Row, &[u8]) -> Option<()>,
    ) -> Option<()> {
        let (header_bytes, flags) = (bytes.u16()?, bytes.u16()?);
        bytes.take(usize::from(header_bytes).checked_sub(4)?)?;
        let is_compressed = flags & 1 != 0;
        let mut row = Row::default();
        while !bytes.0.is_empty() {
            if is_compressed {
                self.compressed_row(&mut row, &mut bytes)?;
            } else {
                row = self.plain_row(&mut bytes)?;
            }
            let payload = bytes.take(row.payload_bytes as usize)?;
            if !is_compressed && !self.is_modern {
                bytes
                    .take((payload.len().next_multiple_of(4) - payload.len()).min(bytes.0.len()))?;
            }
            visit(self, &row, payload)?;
        }
        Some(())
    }

    fn plain_row(&self, bytes: &mut Bytes) -> Option<Row> {
        let (_size, metadata, sequence) = (bytes.u32()?, bytes.u32()? & 0x7fff_ffff, bytes.u32()?);
        let (thread, writer, _core) = (bytes.u64()?, bytes.u64()?, bytes.u32()?);
        let (stack, ticks) = (bytes.u32()?, bytes.u64()?);
        let _labels_or_activities = bytes.take(if self.is_modern { 4 } else { 32 })?;
        Some(Row { metadata, sequence, writer, thread, stack, ticks, payload_bytes: bytes.u32()? })
    }

    fn compressed_row(&self, row: &mut Row, bytes: &mut Bytes) -> Option<()> {
        let flags = bytes.u8()?;
        if flags & 1 != 0 {
            row.metadata = varint(bytes)? as u32;
        }
        if flags & 2 != 0 {
            row.sequence = row.sequence.wrapping_add(varint(bytes)? as u32);
            row.writer = varint(bytes)?;
            let _core = varint(bytes)?;
        }
        row.sequence = row.sequence.wrapping_add(1);
        if flags & 4 != 0 {
            row.thread = varint(bytes)?;
        }
        if flags & 8 != 0 {
            row.stack = varint(bytes)? as u32;
        }
        row.ticks = row.ticks.wrapping_add(varint(bytes)?);
        if !self.is_modern {
            let _activities = bytes.take(16 * (flags & (16 | 32)).count_ones() as usize)?;
        } else if flags & 16 != 0 {
            let _labels = varint(bytes)?;
        }
        if flags & 128 != 0 {
            row.payload_bytes = varint(bytes)? as u32;
        }
        Some(())
    }

    fn event(&mut self, row: &Row, payload: &[u8]) -> Option<()> {
        self.count_lost(row.writer, row.sequence.wrapping_sub(1));
        self.sequences.insert(row.writer, row.sequence);
        let kind = *self.metadata.get(&row.metadata)?;
        let thread = match self.threads.get(&row.thread) {
            Some(&thread) => thread,
            // Before format 6 there is no table, and this is the OS's id.
            None => self.define_thread(row.thread, self.plain_thread(row.thread)),
        };
        let stack = self.stacks.get(&row.stack).copied().unwrap_or(0);
        self.trace.add(kind, row.ticks, thread, stack, payload);
        Some(())
    }

    /// Notes that a writer has made this many events. Fewer than before means a reused thread id.
    fn count_lost(&mut self, writer: u64, made: u32) {
        let seen = self.sequences.entry(writer).or_default();
        self.trace.lost_events += u64::from(made.saturating_sub(*seen));
        *seen = made.max(*seen);
    }

    fn old_metadata(&mut self, _: &Row, payload: &[u8]) -> Option<()> {
        let mut bytes = Bytes(payload);
        self.metadata.insert(bytes.u32()?, (Provider::named(&bytes.utf16()?), bytes.u32()?));
        Some(())
    }

    fn modern_metadata(&mut self, mut bytes: Bytes) -> Option<()> {
        let _header = sized(&mut bytes)?;
        while !bytes.0.is_empty() {
            let row = &mut sized(&mut bytes)?;
            let (id, provider) = (varint(row)? as u32, Provider::named(&text(row)?));
            self.metadata.insert(id, (provider, varint(row)? as u32));
        }
        Some(())
    }

    fn sequence_point(&mut self, mut bytes: Bytes) -> Option<()> {
        let _ticks = bytes.u64()?;
        let flags = if self.is_modern { bytes.u32()? } else { 0 };
        for _ in 0..bytes.u32()? {
            let (writer, made) = match self.is_modern {
                true => (varint(&mut bytes)?, varint(&mut bytes)? as u32),
                false => (bytes.u64()?, bytes.u32()?),
            };
            self.count_lost(writer, made);
        }
        self.stacks.clear();
        if flags & 1 != 0 {
            self.threads.clear();
            self.sequences.clear();
        }
        Some(())
    }

    fn stack_block(&mut self, mut bytes: Bytes) -> Option<()> {
        let (first, count) = (bytes.u32()?, bytes.u32()?);
        for index in 0..count {
            let len = bytes.u32()?;
            let raw = bytes.take(len as usize)?;
            if raw.len() > MAX_FRAMES * self.trace.header.pointer_bytes {
                self.fault = "a stack has more than 4,096 frames";
                return None;
            }
            let stack = *self.known_stacks.entry(raw.to_vec()).or_insert_with(|| {
                let addresses = raw.chunks_exact(self.trace.header.pointer_bytes).map(|pointer| {
                    pointer.iter().rfold(0, |address, &byte| address << 8 | u64::from(byte))
                });
                self.trace.stacks.push(addresses.collect());
                self.trace.stacks.len() as u32 - 1
            });
            self.stacks.insert(first.wrapping_add(index), stack);
        }
        Some(())
    }

    fn thread_block(&mut self, mut bytes: Bytes) -> Option<()> {
        while !bytes.0.is_empty() {
            let row = &mut sized(&mut bytes)?;
            let index = varint(row)?;
            let mut key = self.plain_thread(index);
            loop {
                match row.u8() {
                    Some(1) => key.name = text(row)?,
                    Some(2) => key.pid = varint(row)? as u32,
                    Some(3) => key.os_id = varint(row)? as u32,
                    Some(4) => drop((text(row)?, text(row)?)),
                    _ => break,
                }
            }
            self.define_thread(index, key);
        }
        Some(())
    }

    fn removed_threads(&mut self, mut bytes: Bytes) -> Option<()> {
        while !bytes.0.is_empty() {
            let index = varint(&mut bytes)?;
            self.count_lost(index, varint(&mut bytes)? as u32);
            self.sequences.remove(&index);
        }
        Some(())
    }

    fn plain_thread(&self, id: u64) -> ThreadKey {
        ThreadKey { pid: self.trace.header.pid, os_id: id as u32, name: String::new() }
    }

    fn define_thread(&mut self, id: u64, key: ThreadKey) -> u32 {
        let thread = *self.known_threads.entry(key).or_insert_with_key(|key| {
            self.trace.threads.push(key.clone());
            self.trace.threads.len() as u32 - 1
        });
        self.threads.insert(id, thread);
        thread
    }
}

fn varint(bytes: &mut Bytes) -> Option<u64> {
    prost::encoding::decode_varint(&mut bytes.0).ok()
}

/// A record that starts with its length.
fn sized<'a>(bytes: &mut Bytes<'a>) -> Option<Bytes<'a>> {
    let len = bytes.u16()?;
    bytes.take(len.into()).map(Bytes)
}

/// A string as format 6 writes it.
pub(super) fn text(bytes: &mut Bytes) -> Option<String> {
    let len = varint(bytes)?.try_into().ok()?;
    Some(String::from_utf8_lossy(bytes.take(len)?).into_owned())
}
