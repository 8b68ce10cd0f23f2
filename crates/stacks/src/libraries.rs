//! Opens the file behind a native library, once for all processes.

use crate::access::{Access, recorded_path};
use crate::native::Elf;
use crate::os;
use crate::space::hex;
use flarewalk_protocol::Library;
use flarewalk_recording::{Builder, Module, ModuleId, Origin};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

use std::path::Path;
use std::rc::Rc;

type SharedElf = Rc<RefCell<Elf>>;

/// The files that were opened, by build id. Reading their tables is the collector's largest cost.
#[derive(Clone, Default)]
pub struct Shelf {
    libraries: Rc<RefCell<FxHashMap<Vec<u8>, SharedElf>>>,
    /// Whether the text of source files goes into the recording.
    pub embed_source: bool,
}

impl Shelf {
    pub fn new(embed_source: bool) -> Self {
        Self { embed_source, ..Self::default() }
    }
}

pub(crate) struct Mapped {
    pub library: Library,
    pub name: String,
    pub record: ModuleId,
    /// `None` if the file is gone, or is no longer the one that was loaded.
    pub elf: Option<SharedElf>,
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
        Self { library: library.clone(), name, record, elf }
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
