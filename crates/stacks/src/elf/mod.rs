//! What one ELF file knows about its code: how to leave each frame, and what to call it.
//!
//! Addresses are the file's own virtual addresses: a run-time address minus the load bias.
//! Opening reads only the headers. Unwind tables are read at the first step, and symbols and
//! DWARF at the first name.

mod bare;
mod cfi;
mod debug_file;
mod dwarf;
mod frame_size;
mod go;
mod image;
mod leaf;
mod rule;
mod symbols;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod unwind;

use crate::arch::instructions::{is_return, sets_frame_pointer};
use crate::arch::{Registers, StackCopy, Step};
use crate::binary::{Binary, CODE_BYTES, Function};
use cfi::Cfi;
pub(crate) use dwarf::Dwarf;
use frame_size::FrameSize;
use go::GoTable;
use image::{Image, Source};
use rule::{Compact, Rule};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use symbols::Symbols;

#[derive(Debug, thiserror::Error)]
pub enum ElfError {
    #[error("not a readable 64-bit ELF file: {0}")]
    Malformed(#[from] object::Error),
    #[error("an ELF file for another processor than x86-64 or ARM64")]
    OtherMachine,
}

pub struct Elf {
    image: Image,
    path: PathBuf,
    root: PathBuf,
    cfi: OnceCell<Cfi>,
    debug_file: OnceCell<Option<debug_file::DebugFile>>,
    /// Some toolchains leave `.debug_frame` only in the separate debug file.
    debug_cfi: OnceCell<Option<Cfi>>,
    symbols: OnceCell<Symbols>,
    go: OnceCell<Option<GoTable>>,
    dwarf: OnceCell<Option<Dwarf>>,
    rules: FxHashMap<u64, Rule>,
    epilogues: FxHashMap<u64, Option<Compact>>,
    leaf_callers: FxHashMap<u64, Vec<u64>>,
    frame_sizes: FxHashMap<u64, Option<FrameSize>>,
    frame_pointers: FxHashMap<u64, Option<bool>>,
}

impl Elf {
    /// `path` is as the target sees it. Separate debug files are sought under `root`, such as
    /// `/proc/PID/root`, and under `/`.
    pub fn open(file: File, path: &Path, root: &Path) -> Result<Self, ElfError> {
        Ok(Self::new(Image::parse(Source::File(file))?, path, root))
    }

    /// For the vdso, or another image that is laid out as its file is.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, ElfError> {
        Ok(Self::new(Image::parse(Source::Bytes(bytes))?, Path::new(""), Path::new("/")))
    }

    fn new(image: Image, path: &Path, root: &Path) -> Self {
        Self {
            image,
            path: path.to_owned(),
            root: root.to_owned(),
            cfi: OnceCell::new(),
            debug_file: OnceCell::new(),
            debug_cfi: OnceCell::new(),
            symbols: OnceCell::new(),
            go: OnceCell::new(),
            dwarf: OnceCell::new(),
            rules: FxHashMap::default(),
            epilogues: FxHashMap::default(),
            leaf_callers: FxHashMap::default(),
            frame_sizes: FxHashMap::default(),
            frame_pointers: FxHashMap::default(),
        }
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.image.build_id.as_deref()
    }

    /// What to subtract from a run-time address, given an executable mapping of this file.
    pub fn bias(&self, mapping_start: u64, file_offset: u64) -> Option<u64> {
        let page = flarewalk_ring::arch::page_bytes();
        // lld packs segments, so one page of the file can be mapped for two of them.
        let segment = self.image.segments.iter().find(|segment| {
            let pages = segment.offset & !(page - 1)..segment.offset.saturating_add(segment.size);
            !self.image.is_foreign && segment.executable && pages.contains(&file_offset)
        })?;
        let address = segment.address.wrapping_sub(segment.offset).wrapping_add(file_offset);
        Some(mapping_start.wrapping_sub(address))
    }

    /// The function at `address`, then the functions inlined there, outermost first.
    /// Empty if nothing names it.
    pub fn names(&mut self, address: u64) -> Vec<String> {
        self.find_functions(address).into_iter().map(|function| function.name).collect()
    }

    /// The function at `address`, without a look at DWARF.
    pub fn symbol(&self, address: u64) -> Option<String> {
        let named = self.symbols().name(address, || self.function_range_start(address));
        named.or_else(|| self.go()?.name(address))
    }

    pub fn has_symbol_table(&self) -> bool {
        let has = |image: &Image| image.section(".symtab").is_some();
        has(&self.image) || self.debug_file().is_some_and(|debug| has(&debug.image))
    }

    fn symbols(&self) -> &Symbols {
        self.symbols
            .get_or_init(|| Symbols::load(&self.image, self.debug_file().map(|debug| &debug.image)))
    }

    fn go(&self) -> Option<&GoTable> {
        self.go.get_or_init(|| GoTable::load(&self.image)).as_ref()
    }

    fn find_functions(&mut self, address: u64) -> Vec<Function> {
        let debug_file = self.debug_file();
        let dwarf = self.dwarf.get_or_init(|| match debug_file {
            Some(_) if is_c_library(&self.path) => None,
            Some(debug) => Dwarf::load(&debug.image, &debug.path, &self.root),
            None => Dwarf::load(&self.image, &self.path, &self.root),
        });
        let mut functions =
            dwarf.as_ref().map(|dwarf| dwarf.functions(address)).unwrap_or_default();
        Function::name_outermost(&mut functions, self.symbol(address));
        if functions.is_empty() {
            let name = bare::name_of_return_target(&self.image, address.wrapping_add(1));
            functions.extend(name.map(|name| Function::named(name.to_owned())));
        }
        functions
    }

    /// Where the function around `address` starts, which is known even in a stripped file.
    pub fn function_start(&mut self, address: u64) -> Option<u64> {
        self.function_range_start(address)
    }

    fn function_range_start(&self, address: u64) -> Option<u64> {
        Some(self.in_tables(|cfi| cfi.function(address))?.start)
    }

    fn in_tables<T>(&self, find: impl Fn(&Cfi) -> Option<T>) -> Option<T> {
        find(self.cfi.get_or_init(|| Cfi::load(&self.image))).or_else(|| {
            let load = || self.debug_file().map(|debug| Cfi::load(&debug.image));
            find(self.debug_cfi.get_or_init(load).as_ref()?)
        })
    }

    fn debug_file(&self) -> Option<&debug_file::DebugFile> {
        self.debug_file
            .get_or_init(|| debug_file::find(&self.image, &self.path, &self.root))
            .as_ref()
    }
}

/// Every stack passes through these, and their DWARF takes 36 MB and as long to read as all else.
fn is_c_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    ["libc.so.", "libm.so.", "ld-linux-"].iter().any(|prefix| name.starts_with(prefix))
}

impl Binary for Elf {
    fn step(
        &mut self,
        address: u64,
        registers: &mut Registers,
        stack: &StackCopy,
        is_code: &dyn Fn(u64) -> bool,
    ) -> Step {
        Elf::step(self, address, registers, stack, is_code)
    }

    fn functions(&mut self, address: u64) -> Vec<Function> {
        self.find_functions(address)
    }

    fn function_start(&mut self, address: u64) -> Option<u64> {
        self.function_range_start(address)
    }

    fn function_code(&mut self, address: u64) -> Option<(u64, Vec<u8>)> {
        let Range { start, end } = self.in_tables(|cfi| cfi.function(address))?;
        Some((start, self.image.loaded(start, end.wrapping_sub(start).min(CODE_BYTES))?.to_vec()))
    }

    fn has_frame_pointer(&mut self, address: u64) -> Option<bool> {
        if let Some(&known) = self.frame_pointers.get(&address) {
            return known;
        }
        let has = self.symbols().start(address).and_then(|start| {
            let code = self.image.loaded(start, (address - start).min(CODE_BYTES))?;
            Some(
                sets_frame_pointer(&code)
                    && !self.image.loaded(address, 4).is_some_and(|it| is_return(&it)),
            )
        });
        *self.frame_pointers.entry(address).or_insert(has)
    }

    fn exports(&self, name: &str) -> bool {
        symbols::exports(&self.image, name).is_some()
    }

    fn file_facts(&self) -> Option<std::fs::Metadata> {
        self.image.file_facts()
    }
}
