//! Function names from symbol tables, and from the relocations behind PLT entries.

use super::image::Image;
use crate::arch::SLOT_RELOCATIONS;
use crate::arch::instructions::plt_slot;
use crate::demangle::demangle;
use object::LittleEndian as LE;
use object::elf::{self, Rela64, Sym64};
use object::pod::slice_from_all_bytes;
use rustc_hash::FxHashMap;
use std::sync::Arc;

struct Symbol {
    address: u64,
    size: u64,
    /// Which of `Symbols::strings` holds the name, and where.
    table: u8,
    name: u32,
    local: bool,
    plt: bool,
}

#[derive(Default)]
pub struct Symbols {
    /// One for each address, in order.
    symbols: Vec<Symbol>,
    strings: Vec<Arc<[u8]>>,
}

impl Symbols {
    pub fn load(image: &Image, debug_file: Option<&Image>) -> Self {
        let mut this = Self::default();
        if this.add_table(image, ".dynsym", ".dynstr").is_some() {
            this.add_plt(image);
        }
        this.add_table(image, ".symtab", ".strtab")
            .or_else(|| this.add_table(debug_file?, ".symtab", ".strtab"))
            .or_else(|| this.add_table(&image.mini_debug_info()?, ".symtab", ".strtab"));

        // Of several aliases, `poll` is better known than `__poll` or `__GI___poll`.
        let mut symbols = std::mem::take(&mut this.symbols);
        let rank = |symbol: &Symbol| {
            let name = this.raw_name(symbol);
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            (symbol.size == 0, symbol.local, underscores, name.len(), name)
        };
        symbols
            .sort_unstable_by(|a, b| a.address.cmp(&b.address).then_with(|| rank(a).cmp(&rank(b))));
        symbols.dedup_by_key(|symbol| symbol.address);
        this.symbols = symbols;
        this
    }

    /// A symbol with no size, as assembly often has, names the function that starts at it.
    pub fn name(
        &self,
        address: u64,
        function_start: impl FnOnce() -> Option<u64>,
    ) -> Option<String> {
        let before = &self.symbols[..self.symbols.partition_point(|s| s.address <= address)];
        let sized = before.iter().rfind(|symbol| symbol.size != 0);
        let symbol =
            sized.filter(|symbol| address - symbol.address < symbol.size).or_else(|| {
                let start = function_start().unwrap_or(address);
                before.last().filter(|symbol| symbol.size == 0 && symbol.address == start)
            })?;
        let name = demangle(self.raw_name(symbol));
        (!name.is_empty()).then(|| if symbol.plt { name + "@plt" } else { name })
    }

    pub fn start(&self, address: u64) -> Option<u64> {
        let before = &self.symbols[..self.symbols.partition_point(|s| s.address <= address)];
        before.last().filter(|it| address - it.address < it.size).map(|it| it.address)
    }

    fn raw_name(&self, symbol: &Symbol) -> &[u8] {
        let rest = self.strings[usize::from(symbol.table)].get(symbol.name as usize..);
        rest.and_then(|rest| rest.split(|&byte| byte == 0).next()).unwrap_or_default()
    }

    fn add_table(&mut self, image: &Image, symbols: &str, strings: &str) -> Option<()> {
        let bytes = image.section_bytes(symbols)?;
        let entries: &[Sym64<LE>] = slice_from_all_bytes(&bytes).ok()?;
        let table = self.strings.len() as u8;
        self.strings.push(image.section_bytes(strings)?);
        let is_function = |entry: &&Sym64<LE>| match entry.st_type() {
            elf::STT_FUNC | elf::STT_GNU_IFUNC => true,
            elf::STT_NOTYPE => entry.st_size.get(LE) != 0,
            _ => false,
        };
        let defined = entries.iter().filter(|entry| entry.st_shndx.get(LE) != elf::SHN_UNDEF);
        self.symbols.extend(defined.filter(is_function).map(|entry| Symbol {
            address: entry.st_value.get(LE),
            size: entry.st_size.get(LE),
            table,
            name: entry.st_name.get(LE),
            local: entry.st_bind() == elf::STB_LOCAL,
            plt: false,
        }));
        Some(())
    }

    /// An entry jumps through a slot, and the slot's relocation names the function.
    fn add_plt(&mut self, image: &Image) {
        let slots = slot_names(image).unwrap_or_default();
        for name in [".plt", ".plt.sec", ".plt.got"] {
            let Some((section, code)) = image.section(name).zip(image.section_bytes(name)) else {
                continue;
            };
            let size = if section.entry_size == 8 { 8 } else { 16 };
            for (entry, address) in code.chunks(size).zip((section.address..u64::MAX).step_by(size))
            {
                if let Some(&name) = plt_slot(entry, address).and_then(|slot| slots.get(&slot)) {
                    let size = size as u64;
                    self.symbols.push(Symbol {
                        address,
                        size,
                        table: 0,
                        name,
                        local: true,
                        plt: true,
                    });
                }
            }
        }
    }
}

/// It reads the tables only if they are small, as those of a program mostly are.
pub fn exports(image: &Image, name: &str) -> Option<()> {
    image.section(".dynstr").filter(|section| section.size < 1 << 20)?;
    let strings = image.section_bytes(".dynstr")?;
    strings.split(|&byte| byte == 0).any(|found| found == name.as_bytes()).then_some(())
}

/// The offset in `.dynstr` of the name that each slot of the global offset table is bound to.
fn slot_names(image: &Image) -> Option<FxHashMap<u64, u32>> {
    let symbols = image.section_bytes(".dynsym")?;
    let symbols: &[Sym64<LE>] = slice_from_all_bytes(&symbols).ok()?;
    let mut slots = FxHashMap::default();
    for bytes in [".rela.plt", ".rela.dyn"].into_iter().filter_map(|name| image.section_bytes(name))
    {
        for relocation in slice_from_all_bytes::<Rela64<LE>>(&bytes).ok()? {
            if SLOT_RELOCATIONS.contains(&relocation.r_type(LE, false)) {
                let symbol = symbols.get(relocation.r_sym(LE, false) as usize)?;
                slots.insert(relocation.r_offset.get(LE), symbol.st_name.get(LE));
            }
        }
    }
    Some(slots)
}
