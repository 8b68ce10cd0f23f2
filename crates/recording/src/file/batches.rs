//! Reads a file batch by batch, for one that is to be written again with changes.

use super::limits::Allowance;
use super::{CHUNK_HEADER_BYTES, Chunk, Damage, ReadError, codec, read_header};
use crate::batch::Batch;
use prost::Message;
use std::io::{self, Read};

/// Visits the batches as they were written, with ids that nothing has checked. Returns what ended them early.
pub fn each_batch(
    mut input: impl Read,
    mut visit: impl FnMut(Batch) -> io::Result<()>,
) -> Result<Option<Damage>, ReadError> {
    let (mut offset, mut allowance) = (read_header(&mut input)?, Allowance::default());
    loop {
        let chunk = match Chunk::read(&mut input, &mut offset)? {
            Ok(chunk) => chunk,
            Err(damage) => return Ok(damage),
        };
        allowance.earn(CHUNK_HEADER_BYTES + chunk.packed.len());
        let is_whole = crc32fast::hash(&chunk.packed) == chunk.checksum;
        let plain = codec::decompress(&chunk.packed, chunk.plain_len).ok().filter(|_| is_whole);
        if plain.as_ref().is_some_and(|plain| !allowance.spend(plain)) {
            return Err(ReadError::TooLarge);
        }
        match plain.and_then(|plain| Batch::decode(plain.as_slice()).ok()) {
            Some(batch) => visit(batch)?,
            None => {
                return Ok(Some(Damage::Corrupt {
                    offset: chunk.offset,
                    cause: "it does not unpack".into(),
                }));
            }
        }
    }
}
