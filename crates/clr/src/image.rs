//! The headers of a PE image, which say where its metadata, precompiled code and other tables are.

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
    pub time_stamp: u32,
    /// The length of the image when loaded.
    pub loaded_len: u32,
    /// Only those that are read, since Windows clears others as it loads an assembly.
    directories: [(usize, Range<u32>); 4],
    sections: Vec<Section>,
}

/// Where the parts of an image are, as ranges of RVAs.
pub struct Directories {
    pub metadata: Range<u32>,
    /// Empty if the image has no precompiled code.
    pub ready_to_run: Range<u32>,
}

/// What an image says of its PDB.
pub struct PdbReference {
    /// A Portable PDB has the same 20 bytes.
    pub id: Vec<u8>,
    pub age: u32,
    /// Where the compiler wrote it.
    pub path: String,
    /// Where the image has a compressed copy.
    pub embedded: Option<Range<u32>>,
}

impl PdbReference {
    pub fn file_name(&self) -> &str {
        self.path.rsplit(['/', '\\']).next().unwrap_or_default()
    }
}

impl Headers {
    pub const EXPORTS: usize = 0;
    pub const EXCEPTIONS: usize = 3;
    const DEBUG: usize = 6;
    pub const CLI: usize = 14;

    pub fn parse(image: &[u8]) -> Option<Self> {
        let mut bytes = Bytes::at(image, Bytes::at(image, 0x3C)?.u32()? as usize)?;
        (bytes.take(4)? == b"PE\0\0").then_some(())?;
        let (_machine, section_count, time_stamp) = (bytes.u16()?, bytes.u16()?, bytes.u32()?);
        let (_symbols, optional_len, _flags) = (bytes.u64()?, bytes.u16()?, bytes.u16()?);
        let optional = bytes.take(optional_len.into())?;
        let directories = if Bytes(optional).u16()? == 0x20B { 112 } else { 96 };
        let find = |index: usize| directory(&mut Bytes::at(optional, directories + index * 8)?);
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
            directories: [Self::EXPORTS, Self::EXCEPTIONS, Self::DEBUG, Self::CLI]
                .map(|index| (index, find(index).unwrap_or_default())),
            sections: sections.collect::<Option<_>>()?,
        })
    }

    /// The RVAs of one of the tables that any PE image may have.
    pub fn directory(&self, index: usize) -> Range<u32> {
        let found = self.directories.iter().find(|(kind, _)| *kind == index);
        found.map_or(0..0, |(_, range)| range.clone())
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
    pub fn pdb(&self, read: impl Fn(Range<u32>) -> Option<Vec<u8>>) -> Option<PdbReference> {
        const CODE_VIEW: u32 = 2;
        const EMBEDDED: u32 = 17;
        const PORTABLE: u16 = 0x504D;
        let read_small = |range: Range<u32>| (range.len() <= 1 << 16).then(|| read(range))?;
        let (mut code_view, mut embedded) = (None, None);
        for entry in read_small(self.directory(Self::DEBUG))?.chunks(28) {
            let mut entry = Bytes::at(entry, 4)?;
            let (stamp, _major, minor, kind) =
                (entry.u32()?, entry.u16()?, entry.u16()?, entry.u32()?);
            let (len, rva) = (entry.u32()?, entry.u32()?);
            let data = rva..rva.checked_add(len)?;
            match kind {
                // Precompiling adds an entry, for a PDB of the native code.
                CODE_VIEW if minor == PORTABLE || code_view.is_none() => {
                    code_view = Some((stamp, data))
                }
                EMBEDDED => embedded = Some(data),
                _ => {}
            }
        }
        let (stamp, data) = code_view?;
        let data = read_small(data)?;
        let mut data = Bytes(data.strip_prefix(b"RSDS")?);
        let (guid, age) = (data.take(16)?, data.u32()?);
        let path = String::from_utf8_lossy(data.0.split(|&byte| byte == 0).next()?).into_owned();
        Some(PdbReference { id: [guid, &stamp.to_le_bytes()].concat(), age, path, embedded })
    }

    /// `read` gives the bytes of a range of RVAs.
    pub fn directories(
        &self,
        read: impl FnOnce(Range<u32>) -> Option<Vec<u8>>,
    ) -> Option<Directories> {
        let start = self.directory(Self::CLI).start;
        let header = read(start..start.checked_add(72)?)?;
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
