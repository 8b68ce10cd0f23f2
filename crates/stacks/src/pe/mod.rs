//! What one Windows library or program knows about its code: how to leave each frame, and what to
//! call it. Addresses are RVAs. Nothing but the headers is read until it is needed.

mod exports;
mod mingw;

use crate::access::Access;
use crate::arch::hijack::PE_PROLOGUE;
use crate::arch::pdata::Functions;
use crate::arch::unwind_codes::{EPILOGUE_BYTES, Rule, leave_epilogue};
use crate::arch::{Registers, StackCopy, Step};
use crate::binary::{Binary, CODE_BYTES, Function};
use crate::image::Image;
use crate::native_pdb::NativePdb;
use crate::os;
use exports::Exports;
use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::image::Headers;
use flarewalk_protocol::Library;
use mingw::Mingw;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::fs::File;
use std::path::{Path, PathBuf};

const PAGE: usize = 4096;

pub struct Pe {
    image: Image,
    path: PathBuf,
    /// Absent if the image is read from the process.
    file: Option<File>,
    functions: OnceCell<Functions>,
    exports: OnceCell<Exports>,
    mingw: OnceCell<Option<Mingw>>,
    pdb: Option<Option<NativePdb>>,
    complaint: Option<String>,
    /// For each address met, its rule and its instructions.
    exits: FxHashMap<u32, (Option<Rule>, Vec<u8>)>,
}

impl Pe {
    pub fn open(library: &Library, access: &Access) -> Option<Self> {
        let mut start = [0; PAGE];
        let in_file = access.open(&library.path).and_then(|file| {
            crate::os::read_at(&file, 0, &mut start).then_some(())?;
            let headers = Headers::parse(&start)?;
            let id = [headers.time_stamp, headers.loaded_len].map(u32::to_le_bytes).concat();
            (library.build_id.is_empty() || library.build_id == id).then_some(())?;
            Some((Image::in_file(file.try_clone().ok()?, headers), Some(file)))
        });
        let (image, file) = in_file.or_else(|| {
            let memory = access.memory.clone()?;
            let headers = memory(library.start, &mut start).then(|| Headers::parse(&start))??;
            Some((Image::in_memory(memory, library.start, false, headers), None))
        })?;
        let (functions, exports, mingw, pdb, complaint, exits) = Default::default();
        let path = library.path.as_str().into();
        Some(Self { image, path, file, functions, exports, mingw, pdb, complaint, exits })
    }

    /// Windows loads an assembly as a library too. One with native code of its own counts as native.
    pub fn is_managed(&self) -> bool {
        const IL_ONLY_OR_PRECOMPILED: u32 = 0x1 | 0x4;
        let header = self.image.read_from(self.image.headers.directory(Headers::CLI).start, 20);
        let flags = header.and_then(|header| Bytes::at(&header, 16)?.u32());
        flags.is_some_and(|flags| flags & IL_ONLY_OR_PRECOMPILED != 0)
    }

    fn table(&self) -> &Functions {
        self.functions.get_or_init(|| Functions::load(&self.image))
    }

    fn rule(&self, rva: u32) -> Option<Rule> {
        let (table, len) = (self.table(), PE_PROLOGUE.len() as u32);
        let (rule, start) = (table.rule(&self.image, rva)?, table.start(&self.image, rva)?);
        let lacks_a_push = rva.wrapping_sub(start) >= len
            && self.image.read_from(start, len).as_deref() == Some(PE_PROLOGUE)
            && table.rule(&self.image, start.wrapping_add(len)) == Some(Rule::default());
        Some(if lacks_a_push { rule.one_word_larger() } else { rule })
    }

    fn leave(
        &self,
        rva: u32,
        registers: &mut Registers,
        stack: &StackCopy,
        is_code: &dyn Fn(u64) -> bool,
    ) -> Step {
        let (rule, code) = &self.exits[&rva];
        // The base is whole pages, which tells a pc from the byte before a return address.
        let base = registers.pc.wrapping_sub(rva.into());
        let exact = base.is_multiple_of(PAGE as u64);
        let Some(rule) = rule else {
            // Older runtimes throw for a fault from a stub that has no entry and yet makes a call.
            // Above that lies the pc of the fault.
            let fault = stack.word(registers.sp).filter(|&pc| !exact && is_code(pc));
            let Some(pc) = fault.filter(|_| self.table().start(&self.image, rva).is_none()) else {
                return Step::NoRule;
            };
            (registers.pc, registers.sp) = (pc, registers.sp + 8);
            return Step::Interrupted;
        };
        let code = if exact { &code[..] } else { &[] };
        // A function may lie in several parts, but only its start has no frame.
        let keeps_frame = |target: u64| {
            let rule = u32::try_from(target.wrapping_sub(base))
                .ok()
                .and_then(|rva| self.table().rule(&self.image, rva));
            rule.is_some_and(|rule| rule != Rule::default())
        };
        leave_epilogue(code, keeps_frame, registers, stack)
            .unwrap_or_else(|| rule.apply(registers, stack, is_code))
    }
}

/// Looks beside the binary, and where the linker wrote it. An error is a note for the reader.
fn open_pdb(image: &Image, path: &Path) -> Result<Option<NativePdb>, String> {
    let Some(wanted) = image.headers.pdb(|range| image.read(range)) else { return Ok(None) };
    let linked = Some(PathBuf::from(&wanted.path)).filter(|linked| os::is_local(linked));
    let mut outcome = Ok(None);
    for place in [path.with_file_name(wanted.file_name())].into_iter().chain(linked) {
        let Some(file) = os::open_regular(&place) else { continue };
        if let found @ Some(_) = NativePdb::read(file, &wanted) {
            return Ok(found);
        }
        outcome = Err(format!(
            "{} is damaged or from another build of {}, and was not used.",
            place.display(),
            path.display()
        ));
    }
    outcome
}

impl Binary for Pe {
    /// A leaf function needs no entry in the table, and so has no rule. The walk leaves it as it
    /// does a stub.
    fn step(
        &mut self,
        address: u64,
        registers: &mut Registers,
        stack: &StackCopy,
        is_code: &dyn Fn(u64) -> bool,
    ) -> Step {
        let rva = address as u32;
        if !self.exits.contains_key(&rva) {
            let code = self.image.read_from(rva, EPILOGUE_BYTES as u32).unwrap_or_default();
            self.exits.insert(rva, (self.rule(rva), code));
        }
        match self.leave(rva, registers, stack, is_code) {
            Step::Caller if registers.pc == 0 => Step::Root,
            step => step,
        }
    }

    fn functions(&mut self, address: u64) -> Vec<Function> {
        let rva = address as u32;
        let pdb = self.pdb.get_or_insert_with(|| {
            open_pdb(&self.image, &self.path).unwrap_or_else(|complaint| {
                self.complaint = Some(complaint);
                None
            })
        });
        let found = pdb.as_ref().map(|pdb| pdb.functions(rva)).unwrap_or_default();
        if !found.is_empty() {
            return found;
        }
        let start = self.table().start(&self.image, rva);
        let mingw = self.mingw.get_or_init(|| Mingw::load(self.file.as_ref()?)).as_ref();
        let mut found = mingw.map(|mingw| mingw.functions(rva)).unwrap_or_default();
        let exports = self.exports.get_or_init(|| Exports::load(&self.image));
        let name = exports.name(&self.image, rva, start).or_else(|| mingw?.symbol(start?));
        Function::name_outermost(&mut found, name);
        found
    }

    fn function_start(&mut self, address: u64) -> Option<u64> {
        self.table().start(&self.image, address as u32).map(u64::from)
    }

    fn function_code(&mut self, address: u64) -> Option<(u64, Vec<u8>)> {
        let start = self.table().start(&self.image, address as u32)?;
        let len = self.table().part(start)?.len().min(CODE_BYTES as usize);
        Some((start.into(), self.image.read_from(start, len as u32)?))
    }

    fn exports(&self, name: &str) -> bool {
        self.exports.get_or_init(|| Exports::load(&self.image)).has(name)
    }

    fn file_facts(&self) -> Option<std::fs::Metadata> {
        self.file.as_ref()?.metadata().ok()
    }

    fn complaint(&mut self) -> Option<String> {
        self.complaint.take()
    }
}
