//! The headers of a managed PE image, which say where its metadata and precompiled code are.

use crate::bytes::Bytes;
use std::ops::Range;

/// The headers always fit in this much of the start of an image.
pub const HEADER_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Section {
    rva: u32,
    file_offset: u32,
    file_len: u32,
}

/// Equal headers mean the same build: a deterministic compiler puts a hash in the time stamp.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Headers {
    time_stamp: u32,
    /// The length of the image when loaded.
    pub loaded_len: u32,
    cli_header: u32,
    sections: Vec<Section>,
}

/// Where the parts of an image are, as ranges of RVAs.
pub struct Directories {
    pub metadata: Range<u32>,
    /// Empty if the image has no precompiled code.
    pub ready_to_run: Range<u32>,
}

impl Headers {
    pub fn parse(image: &[u8]) -> Option<Self> {
        let mut bytes = Bytes::at(image, Bytes::at(image, 0x3C)?.u32()? as usize)?;
        (bytes.take(4)? == b"PE\0\0").then_some(())?;
        let (_machine, section_count, time_stamp) = (bytes.u16()?, bytes.u16()?, bytes.u32()?);
        let (_symbols, optional_len, _flags) = (bytes.u64()?, bytes.u16()?, bytes.u16()?);
        let optional = bytes.take(optional_len.into())?;
        let directories = if Bytes(optional).u16()? == 0x20B { 112 } else { 96 };
        let sections = (0..section_count).map(|_| {
            let mut section = Bytes::at(bytes.take(40)?, 12)?;
            Some(Section {
                rva: section.u32()?,
                file_len: section.u32()?,
                file_offset: section.u32()?,
            })
        });
        Some(Self {
            time_stamp,
            loaded_len: Bytes::at(optional, 56)?.u32()?,
            cli_header: Bytes::at(optional, directories + 14 * 8)?.u32()?,
            sections: sections.collect::<Option<_>>()?,
        })
    }

    /// How far into the image an RVA is: in its file if `flat`, and else as loaded.
    pub fn offset(&self, rva: u32, flat: bool) -> Option<u64> {
        let section = self
            .sections
            .iter()
            .find(|s| rva.checked_sub(s.rva).is_some_and(|n| n < s.file_len))?;
        Some(if flat {
            u64::from(section.file_offset) + u64::from(rva - section.rva)
        } else {
            rva.into()
        })
    }

    /// `read` gives the bytes of a range of RVAs.
    pub fn directories(
        &self,
        read: impl FnOnce(Range<u32>) -> Option<Vec<u8>>,
    ) -> Option<Directories> {
        let header = read(self.cli_header..self.cli_header.checked_add(72)?)?;
        Some(Directories {
            metadata: directory(&mut Bytes::at(&header, 8)?)?,
            ready_to_run: directory(&mut Bytes::at(&header, 64)?)?,
        })
    }
}

/// An RVA and a length.
pub fn directory(bytes: &mut Bytes) -> Option<Range<u32>> {
    let start = bytes.u32()?;
    Some(start..start.checked_add(bytes.u32()?)?)
}
