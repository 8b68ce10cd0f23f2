//! The symbols of an ELF file.

use super::{Binary, HOOK};
use object::read::elf::{ElfFile64, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSymbol, ReadCache, StringTable, SymbolKind, elf};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

impl Binary {
    pub fn read(file: &File, _: &Path) -> object::Result<Self> {
        let data = ReadCache::new(file);
        let elf = ElfFile64::<LE, _>::parse(&data)?;
        let headers = |kind| elf.elf_program_headers().iter().filter(move |h| h.p_type(LE) == kind);
        let mut binary = Self {
            imports_hook: false,
            defines_hook: false,
            stripped: elf.symbol_table().is_none(),
            has_interpreter: headers(elf::PT_INTERP).next().is_some(),
            segments: headers(elf::PT_LOAD)
                .map(|header| (header.p_offset(LE), header.p_filesz(LE), header.p_vaddr(LE)))
                .collect(),
            functions: BTreeMap::new(),
        };
        for (table, symbols) in [
            (elf.elf_symbol_table(), elf.symbols()),
            (elf.elf_dynamic_symbol_table(), elf.dynamic_symbols()),
        ] {
            // One read for all the names. The library's own way stops at 4,096 bytes a name.
            let section = elf.elf_section_table().section(table.string_section());
            let bytes = section.and_then(|section| section.data(LE, &data)).unwrap_or_default();
            let strings = StringTable::new(bytes, 0, bytes.len() as u64);
            for symbol in symbols {
                let Ok(name) = strings.get(symbol.elf_symbol().st_name.get(LE)) else { continue };
                if name.starts_with(HOOK) {
                    binary.imports_hook |= symbol.is_undefined();
                    binary.defines_hook |= !symbol.is_undefined();
                }
                if symbol.kind() == SymbolKind::Text && symbol.address() != 0 {
                    let function = binary.functions.entry(symbol.address()).or_default();
                    function.size = function.size.max(symbol.size());
                    function.imported = symbol.is_undefined();
                    function.names.extend(linker_name(name));
                }
            }
        }
        for function in binary.functions.values_mut() {
            // `f.localalias` comes and goes with the flags. Of a constructor's `C1` and `C2`,
            // compilers always keep the second.
            let rank = |name: &String| (name.contains('.'), Reverse(name.clone()));
            function.names.sort_by_cached_key(rank);
            function.names.dedup();
        }
        Ok(binary)
    }
}

/// Without its version, and only if it fits on a line of an order file.
fn linker_name(name: &[u8]) -> Option<String> {
    let name = str::from_utf8(name).ok()?.split('@').next()?;
    (!name.is_empty() && !name.contains(char::is_control)).then(|| name.to_owned())
}
