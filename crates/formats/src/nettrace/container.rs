//! The outer layer: a header, then blocks. Formats 4 and 5 wrap each in a tagged object; 6 gives
//! each a kind and a length.

use super::blocks::text;
use super::trace::Header;
use super::{Error, MAGIC};
use flarewalk_clr::bytes::Bytes;
use std::io::{self, ErrorKind, Read};
use std::time::UNIX_EPOCH;

const SERIALIZER: &[u8] = b"!FastSerialization.1";
const NULL_TAG: u8 = 1;
const BEGIN_TAG: u8 = 5;
const END_TAG: u8 = 6;
/// The size of the header object in formats 4 and 5.
const OLD_HEADER_BYTES: u32 = 48;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Events,
    Metadata,
    SequencePoint,
    Stacks,
    Threads,
    RemovedThreads,
    Other,
}

pub(super) struct Container<R> {
    input: R,
    offset: u64,
    is_modern: bool,
}

impl<R: Read> Container<R> {
    pub(super) fn open(input: R) -> Result<(Self, Header), Error> {
        let mut container = Self { input, offset: 0, is_modern: false };
        match container.header() {
            Ok(header) => Ok((container, header)),
            Err(Error::Io(error))
                if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidData) =>
            {
                Err(Error::NoHeader)
            }
            Err(error) => Err(error),
        }
    }

    /// Whether this is format 6.
    pub(super) fn is_modern(&self) -> bool {
        self.is_modern
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    fn header(&mut self) -> Result<Header, Error> {
        if self.take(MAGIC.len() as u32)? != MAGIC {
            return Err(Error::NotATrace);
        }
        let serializer_len = self.u32()?;
        self.is_modern = serializer_len == 0;
        let bytes = if self.is_modern {
            let (major, _minor) = (self.u32()?, self.u32()?);
            if major > 6 {
                return Err(Error::Newer(major));
            }
            self.next_block()?.ok_or(Error::NoHeader)?.1
        } else {
            if serializer_len as usize != SERIALIZER.len() {
                return Err(Error::NoHeader);
            }
            self.expect(SERIALIZER)?;
            match self.object_type()? {
                Some((oldest_reader @ 6.., _)) => return Err(Error::Newer(oldest_reader)),
                Some((_, name)) if name == b"Trace" => {}
                _ => return Err(Error::NoHeader),
            }
            let bytes = self.take(OLD_HEADER_BYTES)?;
            self.expect(&[END_TAG])?;
            bytes
        };
        parse_header(Bytes(&bytes), self.is_modern).ok_or(Error::NoHeader)
    }

    /// `None` at the mark that ends a trace.
    pub(super) fn next_block(&mut self) -> io::Result<Option<(Kind, Vec<u8>)>> {
        if self.is_modern {
            let word = self.u32()?;
            let kind = match word >> 24 {
                0 => return Ok(None),
                2 => Kind::Events,
                3 => Kind::Metadata,
                4 => Kind::SequencePoint,
                5 => Kind::Stacks,
                6 => Kind::Threads,
                7 => Kind::RemovedThreads,
                _ => Kind::Other,
            };
            return Ok(Some((kind, self.take(word & 0xff_ffff)?)));
        }
        let Some((_, name)) = self.object_type()? else { return Ok(None) };
        let kind = match name.as_slice() {
            b"EventBlock" => Kind::Events,
            b"MetadataBlock" => Kind::Metadata,
            b"SPBlock" => Kind::SequencePoint,
            b"StackBlock" => Kind::Stacks,
            _ => Kind::Other,
        };
        let len = self.u32()?;
        self.take((self.offset.next_multiple_of(4) - self.offset) as u32)?;
        let bytes = self.take(len)?;
        self.expect(&[END_TAG])?;
        Ok(Some((kind, bytes)))
    }

    /// The oldest format whose readers understand the next object, and the name of its type.
    fn object_type(&mut self) -> io::Result<Option<(u32, Vec<u8>)>> {
        match self.take(1)?[0] {
            NULL_TAG => return Ok(None),
            BEGIN_TAG => self.expect(&[BEGIN_TAG, NULL_TAG])?,
            _ => return Err(misplaced()),
        }
        let (_version, oldest_reader, name_len) = (self.u32()?, self.u32()?, self.u32()?);
        let name = self.take(name_len)?;
        self.expect(&[END_TAG])?;
        Ok(Some((oldest_reader, name)))
    }

    /// Memory grows only with what arrives, whatever length the input claims.
    fn take(&mut self, len: u32) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.offset += self.input.by_ref().take(len.into()).read_to_end(&mut bytes)? as u64;
        if bytes.len() < len as usize { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(bytes) }
    }

    fn u32(&mut self) -> io::Result<u32> {
        Bytes(&self.take(4)?).u32().ok_or_else(misplaced)
    }

    fn expect(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.take(bytes.len() as u32)? == bytes { Ok(()) } else { Err(misplaced()) }
    }
}

fn misplaced() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "a block does not start or end where it should")
}

fn parse_header(mut bytes: Bytes, is_modern: bool) -> Option<Header> {
    let mut fields = [0; 8];
    for field in &mut fields {
        *field = bytes.u16()?;
    }
    let [year, month, _weekday, day, hour, minute, second, ms] = fields;
    let date = format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{ms:03}Z");
    let since_epoch =
        humantime::parse_rfc3339(&date).ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let mut header = Header {
        started_unix_us: since_epoch.map_or(0, |time| time.as_micros() as u64),
        start_ticks: bytes.u64()?,
        ticks_per_second: bytes.u64().filter(|&ticks| ticks > 0)?,
        pointer_bytes: bytes.u32().filter(|size| matches!(size, 4 | 8))? as usize,
        pid: 0,
        cores: 0,
    };
    if !is_modern {
        (header.pid, header.cores) = (bytes.u32()?, bytes.u32()?);
        return Some(header);
    }
    for _ in 0..bytes.u32()? {
        let (key, number) = (text(&mut bytes)?, text(&mut bytes)?.parse().unwrap_or(0));
        match key.as_str() {
            "ProcessId" => header.pid = number,
            "HardwareThreadCount" => header.cores = number,
            _ => {}
        }
    }
    Some(header)
}
