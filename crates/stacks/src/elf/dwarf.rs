//! Inlined frames and lines from DWARF.

use super::debug_file;
use super::image::{Image, Reader, reader};
use crate::binary::{Function, Line};
use crate::demangle::demangle;
use flarewalk_recording::ChecksumKind;
use gimli::SectionId;
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;

pub struct Dwarf(addr2line::Context<Reader>);

impl Dwarf {
    pub(super) fn load(image: &Image, path: &Path, root: &Path) -> Option<Self> {
        image.section(".debug_info")?;
        let mut dwarf = sections(|name| image.section_bytes(name));
        if let Some(shared) = debug_file::find_supplement(image, path, root) {
            dwarf.set_sup(sections(|name| shared.section_bytes(name)));
        }
        addr2line::Context::from_dwarf(dwarf).ok().map(Self)
    }

    #[cfg(windows)]
    pub fn of_sections(section: impl Fn(&str) -> Option<Arc<[u8]>>) -> Option<Self> {
        addr2line::Context::from_dwarf(sections(section)).ok().map(Self)
    }

    /// Outermost first. Assembly code has lines, but an empty name.
    pub fn functions(&self, address: u64) -> Vec<Function> {
        let Ok(mut frames) = self.0.find_frames(address).skip_all_loads() else {
            return Vec::new();
        };
        let mut functions = Vec::new();
        while let Ok(Some(frame)) = frames.next() {
            let line = frame.location.and_then(|location| {
                let (path, number) = (location.file?, location.line.filter(|&line| line > 0)?);
                let checksum = self.md5(address, path).map(|md5| (ChecksumKind::Md5, md5.to_vec()));
                Some(Line { path: path.to_owned(), number, checksum })
            });
            let name = frame.function.map(|function| demangle(function.name.bytes()));
            functions.push(Function { name: name.unwrap_or_default(), line });
        }
        functions.reverse();
        functions
    }

    /// The checksum that the unit at an address has for a file. DWARF 5 has a place for it.
    fn md5(&self, address: u64, path: &str) -> Option<[u8; 16]> {
        let unit = self.0.find_dwarf_and_unit(address).skip_all_loads()?;
        let header =
            Some(unit.line_program.as_ref()?.header()).filter(|header| header.file_has_md5())?;
        let is_it = |file: &&gimli::FileEntry<Reader>| {
            let name = unit.attr_string(file.path_name());
            let Ok(name) = name.as_ref().map(|name| crate::os::path_of(name.bytes())) else {
                return false;
            };
            let folder = file.directory(header).and_then(|folder| unit.attr_string(folder).ok());
            let folder =
                folder.map(|folder| crate::os::path_of(folder.bytes())).unwrap_or_default();
            let base = unit
                .comp_dir
                .as_ref()
                .map(|base| crate::os::path_of(base.bytes()))
                .unwrap_or_default();
            base.join(folder).join(name) == Path::new(path)
        };
        header.file_names().iter().find(is_it).map(|file| *file.md5())
    }
}

fn sections(section: impl Fn(&str) -> Option<Arc<[u8]>>) -> gimli::Dwarf<Reader> {
    let Ok(dwarf) = gimli::Dwarf::load(|id| {
        use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes};
        // These are big, and say nothing about functions.
        let wanted =
            !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes);
        let bytes = wanted.then(|| section(id.name())).flatten();
        Ok::<_, Infallible>(reader(bytes.unwrap_or_default()))
    });
    dwarf
}
