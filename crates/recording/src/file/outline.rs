//! Finds the outline of a file.

use super::limits::Allowance;
use super::{CHUNK_HEADER_BYTES, Chunk, ReadError, codec, read_header, read_up_to};
use crate::batch::Batch;
use crate::outline::{Outline, Outliner};
use prost::Message;
use std::io::{BufReader, Read, Seek, SeekFrom};

/// The lengths of a file's end in which its last chunk is looked for. The first holds some minutes.
const TAILS: [u64; 2] = [8 << 10, 1 << 20];

/// A rotated file has it in its last chunk. Any other is read through. `None` if it has no whole chunk.
pub fn read_outline(mut file: impl Read + Seek) -> Result<Option<Outline>, ReadError> {
    let mut offset = read_header(&mut file)?;
    let len = file.seek(SeekFrom::End(0))?;
    for wanted in TAILS {
        file.seek(SeekFrom::Start(len.saturating_sub(wanted)))?;
        if let Some(last) = last_batch(&read_up_to(&mut file, wanted as usize)?) {
            match last.outline {
                Some(outline) => return Ok(Some(outline)),
                None => break,
            }
        }
    }
    file.seek(SeekFrom::Start(offset))?;
    let (mut file, mut outliner) = (BufReader::new(file), Outliner::default());
    while let Some(batch) = Chunk::read(&mut file, &mut offset)?.ok().and_then(decoded) {
        outliner.add(&batch);
    }
    Ok(outliner.finish())
}

/// Its header is the place that gives the length of all that follows, and the checksum of that.
fn last_batch(tail: &[u8]) -> Option<Batch> {
    let starts = (0..tail.len().checked_sub(CHUNK_HEADER_BYTES)?).rev().filter(|&at| {
        tail[at..].starts_with(&((tail.len() - at - CHUNK_HEADER_BYTES) as u32).to_le_bytes())
    });
    starts.take(16).find_map(|at| decoded(Chunk::read(&mut &tail[at..], &mut 0).ok()?.ok()?))
}

fn decoded(chunk: Chunk) -> Option<Batch> {
    (crc32fast::hash(&chunk.packed) == chunk.checksum).then_some(())?;
    let plain = codec::decompress(&chunk.packed, chunk.plain_len).ok()?;
    Allowance::default().spend(&plain).then(|| Batch::decode(plain.as_slice()).ok())?
}
