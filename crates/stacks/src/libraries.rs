//! Opens the file behind a native library, once for all processes.

use crate::access::{Access, recorded_path};
use crate::binary::{Binary, Function, Line, SharedBinary};
use crate::deed::Deed;
use crate::image_cache::ImageCache;
use crate::resolved::{Exit, ResolvedAddress, Site, hex};
use crate::sources::Sources;
use flarewalk_protocol::Library;
use flarewalk_recording::{
    Builder, Carrier, FileId, FrameKind, Location, LocationId, Module, ModuleId, Origin,
    SourceFile, Table,
};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

pub(crate) struct Mapped {
    pub library: Library,
    pub name: String,
    /// `None` for an assembly, which is known by other means.
    pub record: Option<ModuleId>,
    /// `None` if the file is gone, or is no longer the one that was loaded.
    pub binary: Option<SharedBinary>,
    files: RefCell<FxHashMap<String, FileId>>,
}

impl Mapped {
    pub fn open(
        out: &mut Builder,
        library: &Library,
        program: bool,
        access: &Access,
        images: &ImageCache,
    ) -> Self {
        // GNU ld gives one id to files that differ only in their symbols, and on Windows the id is
        // no more than a time stamp and a size.
        let key = [&library.build_id, library.path.as_bytes()].concat();
        let known = images.libraries.borrow().get(&key).cloned();
        let Opened::Native(binary) = known
            .map_or_else(|| open(library, program, access), |known| Opened::Native(Some(known)))
        else {
            let (name, record, binary, files) = Default::default();
            return Self { library: library.clone(), name, record, binary, files };
        };
        if let Some(binary) = binary.clone().filter(|_| !library.build_id.is_empty()) {
            images.libraries.borrow_mut().insert(key, binary);
        }
        let name =
            Path::new(&library.path).file_name().unwrap_or_default().to_string_lossy().into_owned();
        // A single-file app has the runtime in its own executable.
        let is_runtime =
            program && binary.as_ref().is_some_and(|it| it.borrow().exports("DotNetRuntimeInfo"));
        let origin = if is_runtime { Origin::Runtime } else { origin(&name, program) };
        let record = out.module(Module {
            origin: origin.into(),
            name: name.clone(),
            path: recorded_path(&library.path),
            build_id: hex(&library.build_id),
        });
        Self {
            library: library.clone(),
            name,
            record: Some(record),
            binary,
            files: RefCell::default(),
        }
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        self.record = self.record.map(|id| carrier.id(Table::Module, id));
        self.files.get_mut().values_mut().for_each(|id| *id = carrier.id(Table::File, *id));
    }

    /// The function at an address of the process, then those inlined there, and how to leave it.
    pub fn resolve(&self, address: u64, sources: &mut Sources) -> ResolvedAddress {
        let address = address.wrapping_sub(self.library.bias);
        let mut binary = self.binary.as_ref().map(|binary| binary.borrow_mut());
        let mut functions =
            binary.as_mut().map(|binary| binary.functions(address)).unwrap_or_default();
        if let Some(complaint) = binary.as_mut().and_then(|binary| binary.complaint()) {
            sources.note(complaint);
        }
        if functions.is_empty() {
            let start = binary.as_mut().and_then(|binary| binary.function_start(address));
            functions.push(Function::named(format!(
                "{}+{:#x}",
                self.name,
                start.unwrap_or(address)
            )));
        }
        drop(binary);
        // A P/Invoke leads to these, though they lie in the runtime's or the agent's libraries.
        let is_imported = ["SystemNative_", "flarewalk_malloc_hook::"]
            .iter()
            .any(|it| functions[0].name.starts_with(it));
        let site = |function: Function| Site {
            frame: sources.out.frame(&function.name, self.record, FrameKind::Native),
            location: function.line.map(|line| self.location(line, sources)),
        };
        ResolvedAddress {
            sites: functions.into_iter().map(site).collect(),
            exit: self
                .binary
                .clone()
                .map_or(Exit::Unknown, |binary| Exit::Native { binary, address }),
            reached_by: match self.record.map(|id| sources.out.module_at(id).origin()) {
                Some(Origin::Runtime) if !is_imported => Deed::CallsRuntime,
                _ => Deed::CallsNative,
            },
            ..ResolvedAddress::default()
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
                self.binary.as_ref().and_then(|binary| binary.borrow().file_facts()).as_ref(),
            ),
        };
        let file = *self.files.borrow_mut().entry(path).or_insert_with_key(add);
        sources.out.location(Location { file, line: number, ..Location::default() })
    }
}

enum Opened {
    Native(Option<SharedBinary>),
    #[cfg_attr(unix, expect(dead_code, reason = "only Windows lists assemblies as libraries"))]
    Assembly,
}

fn shared(binary: impl Binary + 'static) -> SharedBinary {
    Rc::new(RefCell::new(binary))
}

#[cfg(unix)]
fn open(library: &Library, program: bool, access: &Access) -> Opened {
    use crate::elf::Elf;
    use crate::os;
    if library.path.contains("vdso") && !Path::new(&library.path).is_absolute() {
        return Opened::Native(
            os::vdso().and_then(|image| Elf::from_bytes(image).ok()).map(shared),
        );
    }
    let files =
        [program.then(|| os::open_program(&access.root())).flatten(), access.open(&library.path)];
    let same = |elf: &Elf| library.build_id.is_empty() || elf.build_id() == Some(&library.build_id);
    let open = |file| Elf::open(file, Path::new(&library.path), &access.root()).ok();
    Opened::Native(files.into_iter().flatten().filter_map(open).find(same).map(shared))
}

#[cfg(windows)]
fn open(library: &Library, _program: bool, access: &Access) -> Opened {
    match crate::pe::Pe::open(library, access) {
        Some(pe) if pe.is_managed() => Opened::Assembly,
        pe => Opened::Native(pe.map(shared)),
    }
}

fn origin(name: &str, program: bool) -> Origin {
    const ON_LINUX: [&str; 6] =
        ["libcoreclr", "libclr", "libhostfxr", "libhostpolicy", "libSystem.", "libflarewalk-"];
    const ON_WINDOWS: [&str; 10] = [
        "dotnet.exe",
        "coreclr.",
        "clr.",
        "clrjit.",
        "clrgc",
        "mscor",
        "hostfxr.",
        "hostpolicy.",
        "system.",
        "flarewalk-",
    ];
    let runtime = match cfg!(windows) {
        true => ON_WINDOWS.iter().any(|prefix| name.to_ascii_lowercase().starts_with(prefix)),
        false => name == "dotnet" || ON_LINUX.iter().any(|prefix| name.starts_with(prefix)),
    };
    if runtime {
        Origin::Runtime
    } else if program {
        Origin::Own
    } else {
        Origin::Native
    }
}
