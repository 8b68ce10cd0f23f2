//! The file: a header, then checksummed and compressed chunks of one batch each.

mod batches;
mod codec;
mod limits;
mod outline;
mod samples;
mod whole;

use crate::batch::{Batch, Segment};
use crate::merge::{Joint, Merger};
use crate::recording::Recording;
use crate::samples::Samples;
pub use batches::each_batch;
use limits::Allowance;
pub(crate) use outline::read_outline;
use prost::Message;
use std::io::{self, Read, Write};

pub const MAGIC: [u8; 8] = *b"\x89FLARE\r\n";
/// Goes up only when an older reader would misread a file, not when a record or field is added.
pub const FORMAT_VERSION: u32 = 2;

/// The most that a chunk may hold, packed or unpacked.
const MAX_CHUNK_BYTES: usize = 256 << 20;
const CHUNK_HEADER_BYTES: usize = 12;
/// How much is unpacked at a time.
const GROUP_BYTES: usize = 16 << 20;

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
        self.write_chunk(&pack(batch)?)
    }

    pub(crate) fn write_chunk(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.out.write_all(chunk)?;
        self.out.flush()
    }

    pub fn into_inner(self) -> W {
        self.out
    }
}

/// A batch as a chunk, with its header.
pub(crate) fn pack(batch: &Batch) -> io::Result<Vec<u8>> {
    let plain = batch.encode_to_vec();
    if plain.len() > MAX_CHUNK_BYTES {
        return Err(io::Error::other("a chunk would be larger than 256 MiB"));
    }
    let packed = codec::compress(&plain)?;
    let header = [packed.len() as u32, plain.len() as u32, crc32fast::hash(&packed)];
    Ok([header.map(u32::to_le_bytes).as_flattened(), &packed].concat())
}

/// The batch of a chunk that [`pack`] made.
pub(crate) fn unpack(mut chunk: &[u8]) -> io::Result<Batch> {
    let chunk = Chunk::read(&mut chunk, &mut 0)?.map_err(|_| io::ErrorKind::InvalidData)?;
    Ok(Batch::decode(codec::decompress(&chunk.packed, chunk.plain_len)?.as_slice())?)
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
    #[error(
        "it unpacks to more than 2 GiB in one chunk, or to more than that and 256 times its size \
         in all, which no real recording does; record it again"
    )]
    TooLarge,
    #[error("it has a stack of more than 16,777,216 frames, which no thread has; record it again")]
    TooDeep,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Why a recording holds less than was recorded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("the recording was cut short or is still being written; it is shown up to the cut")]
    Cut,
    #[error(
        "the recording is damaged in the chunk at byte {offset} ({cause}); what comes before that is shown"
    )]
    Corrupt { offset: u64, cause: String },
}

#[derive(Debug)]
pub struct Opened {
    pub recording: Recording,
    pub damage: Option<Damage>,
}

/// Reads a recording up to its last whole chunk.
pub fn read(input: impl Read) -> Result<Opened, ReadError> {
    let mut reader = Reader::default();
    let damage = reader.add(input)?;
    Ok(Opened { recording: reader.finish()?, damage })
}

/// Merges files into one recording. The earliest must come first.
#[derive(Default)]
pub struct Reader {
    merger: Merger,
    allowance: Allowance,
}

impl Reader {
    pub(crate) fn starting_at(origin_unix_us: u64) -> Self {
        Self { merger: Merger::starting_at(origin_unix_us), ..Self::default() }
    }

    pub(crate) fn duration_us(&self) -> u64 {
        self.merger.recording().duration_us
    }

    /// Adds a file up to its last whole chunk.
    pub fn add(&mut self, input: impl Read) -> Result<Option<Damage>, ReadError> {
        self.join(input, Joint::default())
    }

    pub(crate) fn join(
        &mut self,
        mut input: impl Read,
        joint: Joint,
    ) -> Result<Option<Damage>, ReadError> {
        self.merger.joint = joint;
        let mut offset = read_header(&mut input)?;
        let mut is_first = true;
        loop {
            let (mut group, mut group_bytes, mut stop) = (Vec::new(), 0, None);
            while stop.is_none() && group_bytes < GROUP_BYTES {
                match Chunk::read(&mut input, &mut offset)? {
                    Ok(chunk) => {
                        group_bytes += CHUNK_HEADER_BYTES + chunk.plain_len.max(chunk.packed.len());
                        self.allowance.earn(CHUNK_HEADER_BYTES + chunk.packed.len());
                        group.push(chunk);
                    }
                    Err(damage) => stop = Some(damage),
                }
            }
            for (chunk, unpacked) in group.iter().zip(unpack_all(&group, &self.allowance)) {
                let unpacked = unpacked.transpose().ok_or(ReadError::TooLarge)?;
                let appended = unpacked.and_then(|(mut batch, samples)| {
                    // A file always starts a segment, though in format 1 it does not say so.
                    if std::mem::take(&mut is_first) {
                        batch.segment.get_or_insert(Segment { start_us: 0 });
                    }
                    Ok(self.merger.append_packed(batch, samples)?)
                });
                if let Err(cause) = appended {
                    return Ok(Some(Damage::Corrupt {
                        offset: chunk.offset,
                        cause: cause.to_string(),
                    }));
                }
            }
            if let Some(damage) = stop {
                let is_cut = is_first || self.merger.recording().end.is_none();
                return Ok(damage.or(is_cut.then_some(Damage::Cut)));
            }
        }
    }

    pub fn finish(self) -> Result<Recording, ReadError> {
        let mut recording = self.merger.finish();
        if limits::is_too_deep(&recording.stacks) {
            return Err(ReadError::TooDeep);
        }
        limits::cut_long_names(&mut recording);
        Ok(recording)
    }
}

/// Returns its length.
fn read_header(input: &mut impl Read) -> Result<u64, ReadError> {
    let header = read_up_to(input, MAGIC.len() + 4)?;
    let (magic, version) = header.split_at(header.len().min(MAGIC.len()));
    match version.try_into().map(u32::from_le_bytes) {
        _ if header.is_empty() => Err(ReadError::Empty),
        _ if !MAGIC.starts_with(magic) => Err(ReadError::NotARecording),
        Ok(version) if version > FORMAT_VERSION => Err(ReadError::Newer(version)),
        _ => Ok(header.len() as u64),
    }
}

/// It has no batch if that is over a limit.
type Unpacked = Result<Option<(Batch, Samples)>, Box<dyn std::error::Error + Send + Sync>>;

struct Chunk {
    offset: u64,
    packed: Vec<u8>,
    plain_len: usize,
    checksum: u32,
}

impl Chunk {
    /// The next chunk or, if there is none, the damage that ends the file.
    fn read(input: &mut impl Read, next: &mut u64) -> io::Result<Result<Self, Option<Damage>>> {
        let (offset, header) = (*next, read_up_to(input, CHUNK_HEADER_BYTES)?);
        let &[packed_len, plain_len, checksum] = header.as_chunks().0 else {
            return Ok(Err((!header.is_empty()).then_some(Damage::Cut)));
        };
        let [packed_len, plain_len] =
            [packed_len, plain_len].map(|n| u32::from_le_bytes(n) as usize);
        if packed_len.max(plain_len) > MAX_CHUNK_BYTES {
            return Ok(Err(Some(Damage::Corrupt {
                offset,
                cause: "a chunk is over 256 MiB".into(),
            })));
        }
        let packed = read_up_to(input, packed_len)?;
        if packed.len() < packed_len {
            return Ok(Err(Some(Damage::Cut)));
        }
        *next += (CHUNK_HEADER_BYTES + packed_len) as u64;
        Ok(Ok(Self { offset, packed, plain_len, checksum: u32::from_le_bytes(checksum) }))
    }

    fn unpack(&self, allowance: &Allowance) -> Unpacked {
        if crc32fast::hash(&self.packed) != self.checksum {
            return Err("a checksum does not match".into());
        }
        let plain = codec::decompress(&self.packed, self.plain_len)?;
        Ok(allowance.spend(&plain).then(|| samples::decode_batch(&plain)).transpose()?)
    }
}

/// Decoding is most of the time that opening takes, so each core gets a share.
fn unpack_all(chunks: &[Chunk], allowance: &Allowance) -> Vec<Unpacked> {
    let unpack = |chunk: &Chunk| chunk.unpack(allowance);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    if cores == 1 || chunks.len() < 2 {
        return chunks.iter().map(unpack).collect();
    }
    std::thread::scope(|scope| {
        let shares = chunks.chunks(chunks.len().div_ceil(cores).max(1));
        let workers: Vec<_> = shares
            .map(|share| scope.spawn(move || share.iter().map(unpack).collect::<Vec<_>>()))
            .collect();
        workers
            .into_iter()
            .flat_map(|worker| {
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    })
}

fn read_up_to(input: &mut impl Read, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len.min(1 << 20));
    input.take(len as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
