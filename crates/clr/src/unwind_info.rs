//! How the runtime lists functions and their unwind codes. On every system it has Windows' format
//! for the processor.

use crate::bytes::Bytes;
use std::ops::Range;

const IS_ARM64: bool = cfg!(target_arch = "aarch64");

/// A `RUNTIME_FUNCTION`: a method's body or one of its exception handlers, as RVAs.
#[derive(Clone)]
pub struct Function {
    pub code: Range<u32>,
    pub unwind_info: u32,
}

impl Function {
    pub const BYTES: usize = if IS_ARM64 { 8 } else { 12 };

    /// `word_at` reads an RVA. On ARM64 the length is at the start of the unwind info.
    pub fn parse(entry: &[u8], word_at: impl Fn(u32) -> Option<u32>) -> Option<Self> {
        let mut entry = Bytes(entry);
        let (start, second) = (entry.u32()?, entry.u32()?);
        if !IS_ARM64 {
            return Some(Self { code: start..second, unwind_info: entry.u32()? });
        }
        // The JIT never packs the codes into the entry, which the low bits would tell.
        let header = second.is_multiple_of(4).then(|| word_at(second)).flatten();
        let len = 4 * (header.unwrap_or(0) & 0x3_FFFF);
        Some(Self { code: start..start.saturating_add(len), unwind_info: second })
    }
}

/// A function's header and codes. `read` gives that many bytes from their start.
pub fn read(read: impl Fn(u32) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    if IS_ARM64 {
        read(Arm64Header::parse(&read(8)?)?.codes.end as u32)
    } else {
        read(4 + 2 * u32::from(*read(4)?.get(2)?))
    }
}

/// Ranges are of bytes in the unwind info.
pub struct Arm64Header {
    pub instructions: u32,
    /// If the only epilogue ends the function, where among the codes it starts.
    pub last_epilogue: Option<usize>,
    /// A word for each other epilogue.
    pub epilogues: Range<usize>,
    pub codes: Range<usize>,
}

impl Arm64Header {
    pub fn parse(info: &[u8]) -> Option<Self> {
        let mut bytes = Bytes(info);
        let first = bytes.u32()? as usize;
        let (start, count, words) = match (first >> 22 & 31, first >> 27) {
            (0, 0) => (8, bytes.u16()?.into(), bytes.u8()?.into()),
            (count, words) => (4, count, words),
        };
        let last_epilogue = (first >> 21 & 1 == 1).then_some(count);
        let end = start + if last_epilogue.is_some() { 0 } else { 4 * count };
        Some(Self {
            instructions: first as u32 & 0x3_FFFF,
            last_epilogue,
            epilogues: start..end,
            codes: end..end + 4 * words,
        })
    }
}
