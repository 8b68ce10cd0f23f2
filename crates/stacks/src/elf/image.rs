//! An ELF file's headers, and its bytes on demand.
//!
//! The file is read, not mapped: one that is overwritten in place must not crash the profiler.

use super::ElfError;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{
    BigEndian, CompressedData, CompressionFormat, LittleEndian as LE, ReadCache, ReadRef, U64Bytes,
};
use std::fs::File;
use std::sync::Arc;

/// Deflate cannot shrink data further, so a section that claims more is corrupt.
const BEST_COMPRESSION: u64 = 1032;

/// Only the pages that are written take memory.
const MAX_MINI_BYTES: usize = 128 << 20;

pub type Reader = gimli::EndianArcSlice<gimli::LittleEndian>;

pub enum Source {
    File(File),
    Bytes(Vec<u8>),
}

/// The part of a segment that is in the file.
pub struct Segment {
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub executable: bool,
}

pub struct Section {
    name: Vec<u8>,
    pub address: u64,
    offset: u64,
    pub size: u64,
    pub entry_size: u64,
    /// The format, and the size once decompressed.
    compression: Option<(CompressionFormat, u64)>,
}

pub struct Image {
    source: Source,
    length: u64,
    pub segments: Vec<Segment>,
    sections: Vec<Section>,
    /// The address and size of `.eh_frame_hdr`, which outlives the section headers.
    pub eh_frame_hdr: Option<(u64, u64)>,
    pub build_id: Option<Vec<u8>>,
    pub entry_point: u64,
    /// Of another processor, so it can give only names.
    pub is_foreign: bool,
}

impl Image {
    pub fn parse(source: Source) -> Result<Self, ElfError> {
        let headers = match &source {
            Source::File(file) => Self::headers(&ReadCache::new(file)),
            Source::Bytes(bytes) => Self::headers(bytes.as_slice()),
        };
        Ok(Self { source, ..headers? })
    }

    fn headers<'a>(data: impl ReadRef<'a>) -> Result<Self, ElfError> {
        let header = FileHeader64::<LE>::parse(data)?;
        let machine = header.e_machine(header.endian()?);
        if ![elf::EM_X86_64, elf::EM_AARCH64].contains(&machine) {
            return Err(ElfError::OtherMachine);
        }
        let mut image = Self {
            source: Source::Bytes(Vec::new()),
            length: data.len().unwrap_or(0),
            segments: Vec::new(),
            sections: Vec::new(),
            eh_frame_hdr: None,
            build_id: None,
            entry_point: header.e_entry(LE),
            is_foreign: machine != crate::arch::ELF_MACHINE,
        };
        for segment in header.program_headers(LE, data)? {
            let (address, size) = (segment.p_vaddr(LE), segment.p_filesz(LE));
            match segment.p_type(LE) {
                elf::PT_LOAD => image.segments.push(Segment {
                    address,
                    offset: segment.p_offset(LE),
                    size,
                    executable: segment.p_flags(LE) & elf::PF_X != 0,
                }),
                elf::PT_GNU_EH_FRAME => image.eh_frame_hdr = Some((address, size)),
                _ => image.note_build_id(segment.notes(LE, data)),
            }
        }
        // A program runs without section headers, so their loss costs only the names.
        let table = header.sections(LE, data).unwrap_or_default();
        for section in table.iter().filter(|section| section.sh_type(LE) != elf::SHT_NOBITS) {
            image.note_build_id(section.notes(LE, data));
            let mut name = table.section_name(LE, section).unwrap_or_default().to_vec();
            let (offset, size) = (section.sh_offset(LE), section.sh_size(LE));
            let (offset, size, compression) = match section.compression(LE, data) {
                Ok(Some((header, offset, size))) => {
                    let format = match header.ch_type.get(LE) {
                        elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
                        elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
                        _ => CompressionFormat::Unknown,
                    };
                    (offset, size, Some((format, header.ch_size.get(LE))))
                }
                // The older form has a `z` in its name, and starts with `ZLIB` and its size.
                _ if name.starts_with(b".zdebug_") && size >= 12 => {
                    name.remove(1);
                    let plain = data
                        .read_at::<U64Bytes<BigEndian>>(offset.wrapping_add(4))
                        .map_or(0, |it| it.get(BigEndian));
                    (offset.wrapping_add(12), size - 12, Some((CompressionFormat::Zlib, plain)))
                }
                _ => (offset, size, None),
            };
            image.sections.push(Section {
                name,
                address: section.sh_addr(LE),
                offset,
                size,
                entry_size: section.sh_entsize(LE),
                compression,
            });
        }
        Ok(image)
    }

    fn note_build_id(
        &mut self,
        notes: object::Result<Option<object::read::elf::NoteIterator<FileHeader64<LE>>>>,
    ) {
        let Ok(Some(mut notes)) = notes else { return };
        while let Ok(Some(note)) = notes.next() {
            if note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID {
                self.build_id = Some(note.desc().to_vec());
            }
        }
    }

    pub fn file_facts(&self) -> Option<std::fs::Metadata> {
        match &self.source {
            Source::File(file) => file.metadata().ok(),
            Source::Bytes(_) => None,
        }
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name.as_bytes())
    }

    /// The small file of symbols that Fedora and its kin pack into a stripped one.
    pub fn mini_debug_info(&self) -> Option<Self> {
        let (packed, mut plain) = (self.section_bytes(".gnu_debugdata")?, vec![0; MAX_MINI_BYTES]);
        let mut room = plain.as_mut_slice();
        lzma_rs::xz_decompress(&mut &*packed, &mut room).ok()?;
        let len = MAX_MINI_BYTES - room.len();
        plain.truncate(len);
        Self::parse(Source::Bytes(plain)).ok()
    }

    /// A section's content, decompressed.
    pub fn section_bytes(&self, name: &str) -> Option<Arc<[u8]>> {
        let section = self.section(name)?;
        let data = self.read(section.offset, section.size)?;
        let Some((format, uncompressed_size)) = section.compression else { return Some(data) };
        if uncompressed_size / BEST_COMPRESSION > section.size {
            return None;
        }
        Some(CompressedData { format, data: &data, uncompressed_size }.decompress().ok()?.into())
    }

    /// Up to `most` bytes that are loaded at `address`, ending where their segment does.
    pub fn loaded(&self, address: u64, most: u64) -> Option<Arc<[u8]>> {
        let segment = self.segment(address)?;
        let within = address - segment.address;
        self.read(segment.offset.checked_add(within)?, most.min(segment.size - within))
    }

    pub fn segment(&self, address: u64) -> Option<&Segment> {
        self.segments.iter().find(|s| address >= s.address && address - s.address < s.size)
    }

    /// The checksum of the whole file, as `.gnu_debuglink` gives it.
    pub fn crc(&self) -> Option<u32> {
        const CHUNK: u64 = 1 << 20;
        let mut hasher = crc32fast::Hasher::new();
        for offset in (0..self.length).step_by(CHUNK as usize) {
            hasher.update(&self.read(offset, CHUNK.min(self.length - offset))?);
        }
        Some(hasher.finalize())
    }

    fn read(&self, offset: u64, size: u64) -> Option<Arc<[u8]>> {
        let end = offset.checked_add(size).filter(|&end| end <= self.length)?;
        match &self.source {
            Source::Bytes(bytes) => bytes.get(offset as usize..end as usize).map(Arc::from),
            Source::File(file) => {
                let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, size as usize).collect();
                crate::os::read_at(file, offset, Arc::get_mut(&mut bytes)?).then_some(bytes)
            }
        }
    }
}

pub fn reader(bytes: Arc<[u8]>) -> Reader {
    Reader::new(bytes, gimli::LittleEndian)
}
