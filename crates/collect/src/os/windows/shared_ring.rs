//! The collector's end of a ring.

use flarewalk_ring::{Reader, Ring};
use flarewalk_windows::Section;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;

pub(crate) struct SharedRing {
    reader: Reader,
    _section: Section,
}

impl SharedRing {
    /// The ring, and the handle to pass to the agent. It is of a section that has no name.
    pub fn create(_pid: u32) -> io::Result<(Self, File)> {
        let section = Section::create(None, Ring::memory_bytes(Ring::CAPACITY))?;
        // SAFETY: this is a fresh, zeroed and page-aligned mapping, which lives as long as the reader.
        let ring = unsafe { Ring::new(section.memory().cast(), Ring::CAPACITY) };
        let handle = section.handle().try_clone_to_owned()?;
        let reader = Reader::new(ring, RandomState::new().hash_one(0));
        Ok((Self { reader, _section: section }, handle.into()))
    }

    pub fn reader(&mut self) -> &mut Reader {
        &mut self.reader
    }
}
