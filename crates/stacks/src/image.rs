//! A PE image's bytes: in its file or, where that is missing or has changed, in the process.

use crate::access::{Access, Memory, file_reader};
use crate::os;
use flarewalk_clr::image::{Directories, HEADER_BYTES, Headers};
use flarewalk_clr::metadata::Metadata;
use std::fs::File;
use std::ops::Range;

/// The largest table or heap that is read. Real ones stay far below it.
pub const MAX_READ_BYTES: usize = 512 << 20;

pub struct Image {
    source: Memory,
    start: u64,
    flat: bool,
    pub headers: Headers,
}

impl Image {
    /// Of an assembly.
    pub fn open(loaded: &flarewalk_protocol::Module, access: &Access) -> Option<Self> {
        let headers = Headers::parse(loaded.headers)?;
        Some(match access.open(&loaded.path).filter(|file| Self::starts_file(&headers, file)) {
            Some(file) => Self::in_file(file, headers),
            None => Self::in_memory(access.memory.clone()?, loaded.base, loaded.flat, headers),
        })
    }

    pub fn starts_file(headers: &Headers, file: &File) -> bool {
        let mut start = [0; HEADER_BYTES];
        os::read_at(file, 0, &mut start) && Headers::parse(&start).as_ref() == Some(headers)
    }

    pub fn in_file(file: File, headers: Headers) -> Self {
        Self { source: file_reader(file), start: 0, flat: true, headers }
    }

    pub fn in_memory(source: Memory, start: u64, flat: bool, headers: Headers) -> Self {
        Self { source, start, flat, headers }
    }

    pub fn is_in_file(&self) -> bool {
        self.start == 0
    }

    pub fn read(&self, range: Range<u32>) -> Option<Vec<u8>> {
        let mut bytes = vec![0; Some(range.len()).filter(|&len| len <= MAX_READ_BYTES)?];
        let offset = self.start.checked_add(self.headers.offset(range.start, self.flat)?)?;
        (self.source)(offset, &mut bytes).then_some(bytes)
    }

    pub fn read_from(&self, rva: u32, len: u32) -> Option<Vec<u8>> {
        self.read(rva..rva.checked_add(len)?)
    }

    pub fn directories(&self) -> Option<Directories> {
        self.headers.directories(|range| self.read(range))
    }

    pub fn metadata(&self) -> Option<Metadata> {
        Metadata::parse(self.read(self.directories()?.metadata)?)
    }
}
