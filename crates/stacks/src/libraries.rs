//! Opens the file behind a native library, once for all processes.

use crate::access::{Access, recorded_path};
use crate::native::{Elf, Function, Line};
use crate::os;
use crate::sources::Sources;
use crate::space::{Exit, Place, Site, hex};
use flarewalk_protocol::Library;
use flarewalk_recording::{
    Builder, FileId, FrameKind, Location, LocationId, Module, ModuleId, Origin, SourceFile,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;

use std::path::Path;
use std::rc::Rc;

type SharedElf = Rc<RefCell<Elf>>;

/// The files that were opened, by build id. Reading their tables is the collector's largest cost.
#[derive(Clone, Default)]
pub struct Shelf {
    libraries: Rc<RefCell<FxHashMap<Vec<u8>, SharedElf>>>,
    notes: Rc<RefCell<FxHashSet<String>>>,
    /// Whether the text of source files goes into the recording.
    pub embed_source: bool,
}

impl Shelf {
    pub fn new(embed_source: bool) -> Self {
        Self { embed_source, ..Self::default() }
    }

    pub(crate) fn is_news(&self, note: &str) -> bool {
        self.notes.borrow_mut().insert(note.to_owned())
    }
}

pub(crate) struct Mapped {
    pub library: Library,
    pub name: String,
    pub record: ModuleId,
    /// `None` if the file is gone, or is no longer the one that was loaded.
    pub elf: Option<SharedElf>,
    files: RefCell<FxHashMap<String, FileId>>,
}

impl Mapped {
    pub fn open(
        out: &mut Builder,
        library: &Library,
        program: bool,
        access: &Access,
        shelf: &Shelf,
    ) -> Self {
        let known = shelf.libraries.borrow().get(&library.build_id).cloned();
        let elf = known
            .or_else(|| open_elf(library, program, access).map(|elf| Rc::new(RefCell::new(elf))));
        if let Some(elf) = elf.clone().filter(|_| !library.build_id.is_empty()) {
            shelf.libraries.borrow_mut().insert(library.build_id.clone(), elf);
        }
        let name =
            Path::new(&library.path).file_name().unwrap_or_default().to_string_lossy().into_owned();
        let record = out.module(Module {
            origin: origin(&name, program).into(),
            name: name.clone(),
            path: recorded_path(&library.path),
            build_id: hex(&library.build_id),
        });
        Self { library: library.clone(), name, record, elf, files: RefCell::default() }
    }

    /// The function at an address of the process, then those inlined there, and how to leave it.
    pub fn place(&self, address: u64, sources: &mut Sources) -> Place {
        let address = address.wrapping_sub(self.library.bias);
        let mut functions =
            self.elf.as_ref().map(|elf| elf.borrow_mut().functions(address)).unwrap_or_default();
        if functions.is_empty() {
            let start = self.elf.as_ref().and_then(|elf| elf.borrow_mut().function_start(address));
            functions.push(Function::named(format!(
                "{}+{:#x}",
                self.name,
                start.unwrap_or(address)
            )));
        }
        let site = |function: Function| Site {
            frame: sources.out.frame(&function.name, Some(self.record), FrameKind::Native),
            location: function.line.map(|line| self.location(line, sources)),
        };
        Place {
            sites: functions.into_iter().map(site).collect(),
            exit: self.elf.clone().map_or(Exit::Unknown, |elf| Exit::Native { elf, address }),
            program_code: false,
        }
    }

    fn location(&self, Line { path, number, checksum }: Line, sources: &mut Sources) -> LocationId {
        let add = |path: &String| match checksum {
            Some((kind, checksum)) => sources.checked(
                SourceFile { path: path.clone(), checksum_kind: kind.into(), checksum, text: None },
                || None,
            ),
            None => sources.unchecked(
                path,
                self.elf.as_ref().and_then(|elf| elf.borrow().file_facts()).as_ref(),
            ),
        };
        let file = *self.files.borrow_mut().entry(path).or_insert_with_key(add);
        sources.out.location(Location { file, line: number, tier: None })
    }
}

fn open_elf(library: &Library, program: bool, access: &Access) -> Option<Elf> {
    if library.path.contains("vdso") && !Path::new(&library.path).is_absolute() {
        return Elf::from_bytes(os::vdso()?).ok();
    }
    let files = [program.then(|| access.open_program()).flatten(), access.open(&library.path)];
    let same = |elf: &Elf| library.build_id.is_empty() || elf.build_id() == Some(&library.build_id);
    files
        .into_iter()
        .flatten()
        .filter_map(|file| Elf::open(file, Path::new(&library.path), &access.root).ok())
        .find(same)
}

fn origin(name: &str, program: bool) -> Origin {
    const RUNTIME: [&str; 6] =
        ["libcoreclr", "libclr", "libhostfxr", "libhostpolicy", "libSystem.", "libflarewalk-"];
    if name == "dotnet" || RUNTIME.iter().any(|prefix| name.starts_with(prefix)) {
        Origin::Runtime
    } else if program {
        Origin::Own
    } else {
        Origin::Native
    }
}
