//! Reads the traces that EventPipe writes, in formats 4 to 6.
//!
//! `container` cuts the stream into blocks, `blocks` decodes them into a `Trace`, and `convert`
//! makes a recording of that. Names come last in a trace, so nothing can be resolved before its end.

mod blocks;
mod code;
mod container;
mod convert;
mod trace;
mod waiting;

use flarewalk_recording::{Damage, InvalidBatch, Opened};
use std::io::{self, Read};

pub const MAGIC: [u8; 8] = *b"Nettrace";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not a .nettrace file")]
    NotATrace,
    #[error("the trace is cut short or damaged before its first event; collect it again")]
    NoHeader,
    #[error(
        "it has .nettrace format {0}, and this Flarewalk reads 4 to 6; install a newer Flarewalk"
    )]
    Newer(u32),
    #[error(transparent)]
    Invalid(#[from] InvalidBatch),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Reads a file or a live session to its end, or up to its last whole block. It never seeks, and
/// makes small reads, so give it a buffered reader.
pub fn read(input: impl Read) -> Result<Opened, Error> {
    read_withholding(input, false)
}

/// The same, and leaves out exception messages if asked.
pub fn read_withholding(input: impl Read, messages: bool) -> Result<Opened, Error> {
    let (mut container, header) = container::Container::open(input)?;
    let mut decoder = blocks::Decoder::new(header, container.is_modern());
    let damage = loop {
        let offset = container.offset();
        let corrupt = |cause: &str| Some(Damage::Corrupt { offset, cause: cause.to_owned() });
        match container.next_block() {
            Ok(None) => break None,
            Ok(Some((kind, bytes))) if decoder.decode(kind, &bytes).is_some() => {}
            Ok(Some(_)) => break corrupt(decoder.fault),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break Some(Damage::Cut),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                break corrupt(&error.to_string());
            }
            Err(error) => return Err(error.into()),
        }
    };
    let recording = convert::convert(decoder.trace, damage.is_none(), messages)?;
    Ok(Opened { recording, damage })
}
