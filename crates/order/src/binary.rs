//! What an executable or a library says about its instrumentation and its functions.

use object::read::elf::{ElfFile64, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSymbol, ReadCache, StringTable, SymbolKind, elf};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;

/// Also the start of the name of the bare hook.
const HOOK: &[u8] = b"__cyg_profile_func_enter";

pub struct Binary {
    pub imports_hook: bool,
    pub defines_hook: bool,
    pub stripped: bool,
    /// Whether the dynamic loader starts it, as it does neither a library nor a static program.
    pub has_interpreter: bool,
    /// The file offset, size and address of each loaded segment.
    segments: Vec<(u64, u64, u64)>,
    functions: BTreeMap<u64, Function>,
}

#[derive(Default)]
pub struct Function {
    size: u64,
    /// Every name at this address. The first is the likeliest to be in another build as well.
    pub names: Vec<String>,
    /// A PLT entry that stands for a library's function, because the program takes its address.
    pub imported: bool,
}

impl Binary {
    pub fn read(file: &File) -> object::Result<Self> {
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

    /// The function that starts at, or spans, an offset in the file.
    pub fn function(&self, offset: u64) -> Option<&Function> {
        let address = self.segments.iter().find_map(|&(start, size, address)| {
            address.checked_add(offset.checked_sub(start).filter(|&within| within < size)?)
        })?;
        let (start, function) = self.functions.range(..=address).next_back()?;
        // A bare hook that is followed by no code returns to the very end of its function.
        (address - start <= function.size && !function.names.is_empty()).then_some(function)
    }
}

/// Without its version, and only if it fits on a line of an order file.
fn linker_name(name: &[u8]) -> Option<String> {
    let name = str::from_utf8(name).ok()?.split('@').next()?;
    (!name.is_empty() && !name.contains(char::is_control)).then(|| name.to_owned())
}
