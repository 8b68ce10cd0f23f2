//! The file: a header, then checksummed and compressed chunks of one batch each.

use crate::{Batch, Recording};
use prost::Message;
use std::io::{self, Read, Write};

pub const MAGIC: [u8; 8] = *b"\x89FLARE\r\n";
/// Goes up only when an older reader would misread a file, not when a record or field is added.
pub const FORMAT_VERSION: u32 = 1;

/// The most that a chunk may hold, packed or unpacked.
const MAX_CHUNK_BYTES: usize = 256 << 20;
const COMPRESSION_LEVEL: i32 = 3;

pub struct Writer<W: Write> {
    out: W,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&MAGIC)?;
        out.write_all(&FORMAT_VERSION.to_le_bytes())?;
        Ok(Self { out })
    }

    /// Appends one chunk and flushes it.
    pub fn write(&mut self, batch: &Batch) -> io::Result<()> {
        let plain = batch.encode_to_vec();
        if plain.len() > MAX_CHUNK_BYTES {
            return Err(io::Error::other("a chunk would be larger than 256 MiB"));
        }
        let packed = zstd::bulk::compress(&plain, COMPRESSION_LEVEL)?;
        let header = [packed.len() as u32, plain.len() as u32, crc32fast::hash(&packed)];
        self.out.write_all(&[header.map(u32::to_le_bytes).as_flattened(), &packed].concat())?;
        self.out.flush()
    }

    pub fn into_inner(self) -> W {
        self.out
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is not a Flarewalk recording; make one with `flarewalk record -- COMMAND`")]
    NotARecording,
    #[error("it is empty; make a recording with `flarewalk record -- COMMAND`")]
    Empty,
    #[error(
        "it has format version {0}, and this Flarewalk reads up to {FORMAT_VERSION}; \
         install a newer Flarewalk"
    )]
    Newer(u32),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Why a recording holds less than was recorded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("the recording was cut short or is still being written; it is shown up to the cut")]
    Cut,
    #[error("the recording is damaged at byte {offset} ({cause}); it is shown up to there")]
    Corrupt { offset: u64, cause: String },
}

#[derive(Debug)]
pub struct Opened {
    pub recording: Recording,
    pub damage: Option<Damage>,
}

/// Reads a recording up to its last whole chunk.
pub fn read(mut input: impl Read) -> Result<Opened, ReadError> {
    let header = read_up_to(&mut input, MAGIC.len() + 4)?;
    let (magic, version) = header.split_at(header.len().min(MAGIC.len()));
    if header.is_empty() {
        return Err(ReadError::Empty);
    } else if !MAGIC.starts_with(magic) {
        return Err(ReadError::NotARecording);
    } else if let Ok(version) = version.try_into().map(u32::from_le_bytes)
        && version > FORMAT_VERSION
    {
        return Err(ReadError::Newer(version));
    }

    let mut recording = Recording::default();
    let mut offset = header.len() as u64;
    let damage = loop {
        let header = read_up_to(&mut input, 12)?;
        let &[packed_len, plain_len, checksum] = header.as_chunks().0 else {
            break (!header.is_empty() || recording.end.is_none()).then_some(Damage::Cut);
        };
        let [packed_len, plain_len] =
            [packed_len, plain_len].map(|n| u32::from_le_bytes(n) as usize);
        if packed_len.max(plain_len) > MAX_CHUNK_BYTES {
            break Some(Damage::Corrupt { offset, cause: "a chunk is over 256 MiB".into() });
        }
        let packed = read_up_to(&mut input, packed_len)?;
        if packed.len() < packed_len {
            break Some(Damage::Cut);
        }
        let appended = unpack(&packed, plain_len, u32::from_le_bytes(checksum))
            .and_then(|batch| Ok(recording.append(batch)?));
        if let Err(cause) = appended {
            break Some(Damage::Corrupt { offset, cause: cause.to_string() });
        }
        offset += (header.len() + packed_len) as u64;
    };
    Ok(Opened { recording, damage })
}

fn unpack(
    packed: &[u8],
    plain_len: usize,
    checksum: u32,
) -> Result<Batch, Box<dyn std::error::Error>> {
    if crc32fast::hash(packed) != checksum {
        return Err("a checksum does not match".into());
    }
    Ok(Batch::decode(zstd::bulk::decompress(packed, plain_len)?.as_slice())?)
}

fn read_up_to(input: &mut impl Read, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(len as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
