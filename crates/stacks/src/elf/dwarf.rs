//! Inlined frames and lines from DWARF.

use super::debug_file;
use super::image::{Image, Reader, reader};
use crate::binary::{Function, Line};
use crate::demangle::demangle;
use crate::os;
use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use flarewalk_recording::ChecksumKind;
use gimli::SectionId;
use std::cell::OnceCell;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Dwarf {
    context: addr2line::Context<Reader>,
    /// The binary's path and the root that it is under, from which split DWARF is sought.
    place: (PathBuf, PathBuf),
    package: OnceCell<Option<gimli::DwarfPackage<Reader>>>,
}

impl Dwarf {
    pub(super) fn load(image: &Image, path: &Path, root: &Path) -> Option<Self> {
        image.section(".debug_info")?;
        let mut dwarf = sections(|name| image.section_bytes(name));
        if let Some(shared) = debug_file::find_supplement(image, path, root) {
            dwarf.set_sup(sections(|name| shared.section_bytes(name)));
        }
        Self::new(dwarf, (path.to_owned(), root.to_owned()))
    }

    fn new(dwarf: gimli::Dwarf<Reader>, place: (PathBuf, PathBuf)) -> Option<Self> {
        Some(Self {
            context: addr2line::Context::from_dwarf(dwarf).ok()?,
            place,
            package: OnceCell::new(),
        })
    }

    /// A unit from the package beside the binary, or from its own file. The reader checks its id.
    fn split_unit(&self, wanted: SplitDwarfLoad<Reader>) -> Option<Arc<gimli::Dwarf<Reader>>> {
        let (path, root) = &self.place;
        let split = |image: &Image, id: SectionId| {
            Ok::<_, gimli::Error>(reader(
                id.dwo_name().and_then(|it| image.section_bytes(it)).unwrap_or_default(),
            ))
        };
        let package = self.package.get_or_init(|| {
            let image =
                debug_file::first_match(vec![path.with_added_extension("dwp")], root, |_| true)?
                    .image;
            gimli::DwarfPackage::load(|id| split(&image, id), reader(Arc::default())).ok()
        });
        let packaged =
            package.as_ref().and_then(|it| it.find_cu(wanted.dwo_id, &wanted.parent).ok()?);
        let alone = || {
            let name = os::path_of(wanted.path?.bytes());
            let folder = wanted.comp_dir.map(|it| os::path_of(it.bytes())).unwrap_or_default();
            let places = vec![folder.join(&name), path.with_file_name(name.file_name()?)];
            let image = debug_file::first_match(places, root, |_| true)?.image;
            let mut unit = gimli::Dwarf::load(|id| split(&image, id)).ok()?;
            unit.make_dwo(&wanted.parent);
            Some(unit)
        };
        packaged.or_else(alone).map(Arc::new)
    }

    #[cfg(windows)]
    pub fn of_sections(section: impl Fn(&str) -> Option<Arc<[u8]>>) -> Option<Self> {
        Self::new(sections(section), Default::default())
    }

    /// Outermost first. Assembly code has lines, but an empty name.
    pub fn functions(&self, address: u64) -> Vec<Function> {
        let mut lookup = self.context.find_frames(address);
        let mut frames = loop {
            match lookup {
                LookupResult::Output(Ok(frames)) => break frames,
                LookupResult::Output(Err(_)) => return Vec::new(),
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_unit(load))
                }
            }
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
        let unit = self.context.find_dwarf_and_unit(address).skip_all_loads()?;
        let header =
            Some(unit.line_program.as_ref()?.header()).filter(|header| header.file_has_md5())?;
        let is_it = |file: &&gimli::FileEntry<Reader>| {
            let name = unit.attr_string(file.path_name());
            let Ok(name) = name.as_ref().map(|name| os::path_of(name.bytes())) else {
                return false;
            };
            let folder = file.directory(header).and_then(|folder| unit.attr_string(folder).ok());
            let folder = folder.map(|folder| os::path_of(folder.bytes())).unwrap_or_default();
            let base =
                unit.comp_dir.as_ref().map(|base| os::path_of(base.bytes())).unwrap_or_default();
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
