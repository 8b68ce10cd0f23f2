//! Inlined frames from DWARF.

use super::debug_file;
use super::demangle::demangle;
use super::image::{Image, Reader, reader};
use gimli::SectionId;
use std::convert::Infallible;
use std::path::Path;

pub struct Dwarf(addr2line::Context<Reader>);

impl Dwarf {
    pub fn load(image: &Image, path: &Path, root: &Path) -> Option<Self> {
        image.section(".debug_info")?;
        let mut dwarf = sections(image);
        if let Some(shared) = debug_file::find_supplement(image, path, root) {
            dwarf.set_sup(sections(&shared));
        }
        addr2line::Context::from_dwarf(dwarf).ok().map(Self)
    }

    /// Outermost first.
    pub fn names(&self, address: u64) -> Vec<String> {
        let Ok(mut frames) = self.0.find_frames(address).skip_all_loads() else {
            return Vec::new();
        };
        let mut names = Vec::new();
        while let Ok(Some(frame)) = frames.next() {
            names.extend(frame.function.map(|function| demangle(function.name.bytes())));
        }
        names.reverse();
        names
    }
}

fn sections(image: &Image) -> gimli::Dwarf<Reader> {
    let Ok(dwarf) = gimli::Dwarf::load(|id| {
        use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes};
        // These are big, and say nothing about functions.
        let wanted =
            !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes);
        let bytes = wanted.then(|| image.section_bytes(id.name())).flatten();
        Ok::<_, Infallible>(reader(bytes.unwrap_or_default()))
    });
    dwarf
}
