//! Reads the files that name a finished recording's frames. Each is taken only if its id is the one wanted.

use crate::elf::Elf;
use crate::image::{Image, MAX_READ_BYTES};
use crate::managed::pdb::Pdb;
use crate::native_pdb::NativePdb;
use crate::sources::read_file;
use flarewalk_clr::image::{HEADER_BYTES, Headers, PdbReference};
use flarewalk_recording::SourceFile;
use std::path::Path;

/// The functions of a native library, by the addresses of its own file.
pub struct NativeNames(Box<dyn Fn(u64) -> Option<String>>);

impl NativeNames {
    /// From an ELF file, or from the separate debug file that it leads to. A stripped one has the right
    /// id too, and is refused.
    pub fn of_elf(path: &Path, build_id: &[u8]) -> Option<Self> {
        let elf = Elf::open(crate::os::open_regular(path)?, path, Path::new("/")).ok()?;
        (elf.build_id() == Some(build_id) && elf.has_symbol_table())
            .then(|| Self(Box::new(move |address| elf.symbol(address))))
    }

    pub fn of_pdb(path: &Path, wanted: &PdbReference) -> Option<Self> {
        let pdb = NativePdb::read(crate::os::open_regular(path)?, wanted)?;
        Some(Self(Box::new(move |address| {
            Some(pdb.functions(address as u32).into_iter().next()?.name)
        })))
    }

    pub fn name(&self, address: u64) -> Option<String> {
        self.0(address)
    }
}

/// What a Windows library with this time stamp and size says of its PDB.
pub fn pdb_reference(path: &Path, build_id: &[u8]) -> Option<PdbReference> {
    let (file, mut start) = (crate::os::open_regular(path)?, [0; HEADER_BYTES]);
    crate::os::read_at(&file, 0, &mut start).then_some(())?;
    let headers = Headers::parse(&start)?;
    (build_id == [headers.time_stamp, headers.loaded_len].map(u32::to_le_bytes).concat())
        .then_some(())?;
    let image = Image::in_file(file, headers);
    image.headers.pdb(|range| image.read(range))
}

/// A Portable PDB.
pub struct ManagedLines(Pdb);

impl ManagedLines {
    pub fn open(path: &Path, id: &[u8]) -> Option<Self> {
        let file = crate::os::open_regular(path)?;
        Pdb::parse(read_file(file, MAX_READ_BYTES as u64)?)
            .filter(|pdb| pdb.id() == Some(id))
            .map(Self)
    }

    /// The file and the line of an IL offset, which may be unknown.
    pub fn line(&self, method: u32, il: Option<u32>) -> Option<(SourceFile, u32)> {
        let line = self.0.line_or_file(method, il)?;
        Some((self.0.document(line.document)?, line.number))
    }
}
