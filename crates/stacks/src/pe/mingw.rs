//! The symbols and the DWARF that the GNU toolchain leaves in the file itself.

use crate::binary::Function;
use crate::demangle::demangle;
use crate::elf::Dwarf;
use object::read::pe::PeFile64;
use object::{Object, ObjectSection, ObjectSymbol, ReadCache, SymbolKind};
use rustc_hash::FxHashMap;
use std::fs::File;

pub struct Mingw {
    /// DWARF's addresses count from where the file would like to be loaded.
    base: u64,
    dwarf: Option<Dwarf>,
    symbols: FxHashMap<u32, Vec<u8>>,
}

impl Mingw {
    pub fn load(file: &File) -> Option<Self> {
        let cache = ReadCache::new(file);
        let pe = PeFile64::parse(&cache).ok()?;
        let base = pe.relative_address_base();
        let functions = pe.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
        let symbols = functions.filter_map(|symbol| {
            Some((
                u32::try_from(symbol.address().checked_sub(base)?).ok()?,
                symbol.name_bytes().ok()?.to_vec(),
            ))
        });
        let dwarf = Dwarf::of_sections(|name| Some(pe.section_by_name(name)?.data().ok()?.into()));
        Some(Self { base, dwarf, symbols: symbols.collect() })
    }

    pub fn functions(&self, rva: u32) -> Vec<Function> {
        let address = self.base.wrapping_add(rva.into());
        self.dwarf.as_ref().map(|dwarf| dwarf.functions(address)).unwrap_or_default()
    }

    pub fn symbol(&self, start: u32) -> Option<String> {
        self.symbols.get(&start).map(|name| demangle(name))
    }
}
