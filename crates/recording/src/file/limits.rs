//! How much a file may ask of its reader. `docs/safety.md` states these limits.

use crate::events::*;
use crate::footprint::*;
use crate::recording::Recording;
use crate::requests::*;
use crate::snapshot::{HeapField, Root, Snapshot};
use crate::source::{Location, SourceFile};
use crate::tables::*;
use prost::encoding::{WireType, decode_key, decode_varint};
use std::sync::atomic::{AtomicU64, Ordering};

/// The most that one chunk's records may take in memory.
const MAX_CHUNK_MEMORY: u64 = 2 << 30;
/// A file may take that much, and this many times its own size. Real ones stay far below.
const MAX_GROWTH: u64 = 256;

/// The bytes that may still be unpacked and decoded.
pub struct Allowance(AtomicU64);

impl Default for Allowance {
    fn default() -> Self {
        Self(MAX_CHUNK_MEMORY.into())
    }
}

impl Allowance {
    pub fn earn(&mut self, file_bytes: usize) {
        *self.0.get_mut() += file_bytes as u64 * MAX_GROWTH;
    }

    /// Whether a chunk may be decoded. Two bytes can stand for a record of 200, so its records are
    /// weighed first.
    pub fn spend(&self, mut plain: &[u8]) -> bool {
        let (unpacked, mut decoded) = (plain.len() as u64, 0);
        weigh(&mut plain, batch_field, &mut decoded);
        let pay = |left: u64| left.checked_sub(unpacked + decoded);
        decoded <= MAX_CHUNK_MEMORY
            && self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, pay).is_ok()
    }
}

/// What a field becomes when it is decoded.
enum Field {
    /// An item of this size in a list. Its text is no longer than in the file, and is paid for there.
    Item(usize),
    /// The same, with lists of its own.
    Holder(usize, fn(u32) -> Field),
    /// Numbers of this size.
    Numbers(usize),
}

fn item<T>() -> Field {
    Field::Item(size_of::<T>())
}

fn batch_field(tag: u32) -> Field {
    match tag {
        1 => Field::Holder(0, |_| item::<String>()),
        2 => Field::Holder(size_of::<Process>(), |tag| match tag {
            6 => Field::Numbers(size_of::<ModuleId>()),
            _ => item::<String>(),
        }),
        3 => item::<Thread>(),
        4 => item::<Module>(),
        5 => item::<Frame>(),
        6 => item::<Stack>(),
        7 | 19 => item::<String>(),
        8 => item::<Sample>(),
        9 | 31 => item::<Allocation>(),
        10 => item::<Survivor>(),
        11 => item::<Exception>(),
        12 => Field::Holder(size_of::<Collection>(), |tag| match tag {
            9 => item::<Pause>(),
            _ => Field::Numbers(size_of::<u64>()),
        }),
        13 => item::<Compilation>(),
        14 | 30 => item::<Wait>(),
        15 => item::<Calls>(),
        16 => item::<CallSpan>(),
        17 => item::<Reading>(),
        18 => item::<Loss>(),
        21 => item::<SourceFile>(),
        22 => item::<Location>(),
        23 => item::<Awaits>(),
        24 => Field::Holder(size_of::<Snapshot>(), |tag| match tag {
            7 => item::<Root>(),
            12 => item::<HeapField>(),
            9 => Field::Numbers(size_of::<u64>()),
            _ => Field::Numbers(size_of::<u32>()),
        }),
        26 => item::<Cost>(),
        27 => item::<Labels>(),
        28 => Field::Holder(size_of::<Request>(), |_| item::<Phase>()),
        29 => Field::Holder(size_of::<Served>(), |_| Field::Numbers(size_of::<u64>())),
        32 => Field::Holder(size_of::<Footprint>(), |_| item::<Generation>()),
        33 => Field::Holder(0, |_| item::<crate::Second>()),
        // Enough for a kind of record that is newer than this list.
        _ => Field::Item(128),
    }
}

/// Adds to `total`, up to the point where decoding would fail too.
fn weigh(bytes: &mut &[u8], field: fn(u32) -> Field, total: &mut u64) -> Option<()> {
    while *total <= MAX_CHUNK_MEMORY && !bytes.is_empty() {
        let (tag, wire_type) = decode_key(bytes).ok()?;
        let len = match wire_type {
            WireType::Varint => decode_varint(bytes).map(|_| 0).ok()?,
            WireType::LengthDelimited => decode_varint(bytes).ok()?.try_into().ok()?,
            WireType::SixtyFourBit => 8,
            WireType::ThirtyTwoBit => 4,
            WireType::StartGroup | WireType::EndGroup => 0,
        };
        let mut body = bytes.split_off(..len)?;
        let size = match field(tag) {
            Field::Numbers(size) => size * body.iter().filter(|&&byte| byte < 0x80).count().max(1),
            _ if wire_type != WireType::LengthDelimited => 0,
            Field::Item(size) => size,
            Field::Holder(size, inner) => {
                // Inside an unknown group, the decoder skips even a malformed record.
                weigh(&mut body, inner, total);
                size
            }
        };
        *total += size as u64;
    }
    Some(())
}

pub fn is_too_deep(stacks: &[Stack]) -> bool {
    let mut depths = vec![0u32];
    stacks.len() > Recording::MAX_DEPTH
        && stacks[1..].iter().any(|stack| {
            let depth = depths[stack.parent as usize] + 1;
            depths.push(depth);
            depth as usize > Recording::MAX_DEPTH
        })
}

/// A program can give a thread any name at all, and its recording must still open. So a long name
/// is cut, and not refused.
pub fn cut_long_names(recording: &mut Recording) {
    let names = (recording.frames.iter_mut())
        .flat_map(|frame| frame.definition.iter_mut().chain([&mut frame.name]))
        .chain(recording.threads.iter_mut().map(|thread| &mut thread.name))
        .chain(recording.modules.iter_mut().map(|module| &mut module.name))
        .chain(&mut recording.texts);
    let mut cut = false;
    for name in names.filter(|name| name.len() > Recording::MAX_NAME_BYTES) {
        *name = format!("{}…", &name[..name.floor_char_boundary(Recording::MAX_NAME_BYTES)]);
        cut = true;
    }
    recording.notes.extend(cut.then(|| "Names that are longer than 1 MiB are cut there.".into()));
}
