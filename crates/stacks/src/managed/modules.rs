//! The managed modules that a process has loaded.

use super::Rule;
use super::ready_to_run::ReadyToRun;
use crate::access::{Access, Memory, file_reader, recorded_path};
use crate::os;
use crate::space::hex;
use flarewalk_clr::image::{Directories, HEADER_BYTES, Headers};
use flarewalk_clr::metadata::Metadata;
use flarewalk_clr::names::Modules;
use flarewalk_recording::{Builder, FrameId, FrameKind, Module, ModuleId, Origin};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

/// The largest table or heap that is read. Real ones stay far below it.
const MAX_READ_BYTES: usize = 512 << 20;

/// An image in its file or, where the file is missing or has changed, in the process.
struct Image {
    source: Memory,
    start: u64,
    flat: bool,
    headers: Headers,
}

impl Image {
    fn open(loaded: &flarewalk_protocol::Module, access: &Access) -> Option<Self> {
        let headers = Headers::parse(loaded.headers)?;
        let same = |file: &File| {
            let mut start = [0; HEADER_BYTES];
            os::read_at(file, 0, &mut start) && Headers::parse(&start).as_ref() == Some(&headers)
        };
        Some(match access.open(&loaded.path).filter(same) {
            Some(file) => Self { source: file_reader(file), start: 0, flat: true, headers },
            None => Self {
                source: access.memory.clone()?,
                start: loaded.base,
                flat: loaded.flat,
                headers,
            },
        })
    }

    fn read(&self, range: Range<u32>) -> Option<Vec<u8>> {
        let mut bytes = vec![0; Some(range.len()).filter(|&len| len <= MAX_READ_BYTES)?];
        let offset = self.start.checked_add(self.headers.offset(range.start, self.flat)?)?;
        (self.source)(offset, &mut bytes).then_some(bytes)
    }

    fn directories(&self) -> Option<Directories> {
        self.headers.directories(|range| self.read(range))
    }

    fn metadata(&self) -> Option<Metadata> {
        Metadata::parse(self.read(self.directories()?.metadata)?)
    }
}

struct Assembly {
    name: String,
    record: ModuleId,
    image: Option<Image>,
    metadata: OnceCell<Option<Metadata>>,
    ready_to_run: OnceCell<Option<ReadyToRun>>,
}

impl Assembly {
    fn metadata(&self) -> Option<&Metadata> {
        self.metadata.get_or_init(|| self.image.as_ref()?.metadata()).as_ref()
    }
}

#[derive(Default)]
pub struct Assemblies {
    by_id: FxHashMap<u64, Assembly>,
    /// The end and the module of each image whose code can run, by its start.
    images: BTreeMap<u64, (u64, u64)>,
}

impl Modules for Assemblies {
    fn metadata(&self, module: u64) -> Option<&Metadata> {
        self.by_id.get(&module)?.metadata()
    }
}

impl Assemblies {
    pub fn load(
        &mut self,
        out: &mut Builder,
        loaded: &flarewalk_protocol::Module,
        access: &Access,
    ) -> ModuleId {
        self.unload(loaded.id);
        let image = Image::open(loaded, access);
        let metadata =
            Metadata::parse(loaded.metadata.to_vec()).or_else(|| image.as_ref()?.metadata());
        let stem = || Path::new(&loaded.path).file_stem().unwrap_or_default().to_string_lossy();
        let name = match metadata.as_ref().and_then(Metadata::assembly_name) {
            Some(name) => name.into_owned(),
            None if loaded.base == 0 => "dynamic assembly".to_owned(),
            None => stem().into_owned(),
        };
        let record = out.module(Module {
            name: name.clone(),
            path: recorded_path(&loaded.path),
            origin: origin(&name, &loaded.path).into(),
            build_id: hex(metadata.as_ref().and_then(Metadata::mvid).unwrap_or_default()),
        });
        if let Some(image) = image.as_ref().filter(|_| !loaded.flat) {
            self.images.insert(
                loaded.base,
                (loaded.base.saturating_add(image.headers.loaded_len.into()), loaded.id),
            );
        }
        // Most modules are never sampled, so metadata that can be read again is not kept.
        let in_file = image.as_ref().is_some_and(|image| image.start == 0);
        let metadata = if in_file { OnceCell::new() } else { metadata.into() };
        self.by_id.insert(
            loaded.id,
            Assembly { name, record, image, metadata, ready_to_run: OnceCell::new() },
        );
        record
    }

    pub fn unload(&mut self, module: u64) {
        if self.by_id.remove(&module).is_some() {
            self.images.retain(|_, &mut (_, id)| id != module);
        }
    }

    pub fn record(&self, module: u64) -> Option<ModuleId> {
        self.by_id.get(&module).map(|assembly| assembly.record)
    }

    fn named(&self, name: &str) -> Option<&Assembly> {
        self.by_id.values().find(|assembly| assembly.name.eq_ignore_ascii_case(name))
    }

    /// The assembly whose image holds an address, and the RVA.
    fn image_at(&self, address: u64) -> Option<(&Assembly, u32)> {
        let (start, (_, id)) =
            self.images.range(..=address).next_back().filter(|(_, (end, _))| address < *end)?;
        Some((self.by_id.get(id)?, (address - start) as u32))
    }

    pub fn holds(&self, address: u64) -> bool {
        self.image_at(address).is_some()
    }

    /// The precompiled method at an address, its name, how to leave it, and the addresses of its function.
    pub fn precompiled(
        &self,
        out: &mut Builder,
        address: u64,
    ) -> Option<(FrameId, String, Option<Rule>, Range<u64>)> {
        let (assembly, rva) = self.image_at(address)?;
        let image = assembly.image.as_ref()?;
        let parse =
            || ReadyToRun::parse(image.directories()?.ready_to_run, |range| image.read(range));
        let tables = assembly.ready_to_run.get_or_init(parse).as_ref()?;
        let (index, function) = tables.function_at(rva)?;
        let named = assembly
            .metadata()
            .and_then(|own| tables.name(index, own, &|name| self.named(name)?.metadata()));
        let (name, definer) = match named {
            Some((name, definer)) => {
                (name.to_string(), self.named(&definer).filter(|_| definer != assembly.name))
            }
            None => (format!("{}+{:#x}", assembly.name, function.code.start), None),
        };
        let frame = out.frame(&name, Some(definer.unwrap_or(assembly).record), FrameKind::Managed);
        let read =
            |len: u32| image.read(function.unwind_info..function.unwind_info.checked_add(len)?);
        let unwind_info = read(4).and_then(|header| read(4 + 2 * u32::from(header[2])));
        let offset = rva - function.code.start;
        let start = address - u64::from(offset);
        Some((
            frame,
            name,
            unwind_info.and_then(|info| Rule::parse(&info, offset)),
            start..start + function.code.len() as u64,
        ))
    }
}

/// A self-contained app has the framework in its own folder, so the name must tell too.
fn origin(name: &str, path: &str) -> Origin {
    const PREFIXES: [&str; 6] = [
        "System.",
        "Microsoft.AspNetCore",
        "Microsoft.Extensions.",
        "Microsoft.Win32.",
        "Microsoft.CSharp",
        "netstandard",
    ];
    let framework = path.replace('\\', "/").contains("/shared/Microsoft.")
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    if framework { Origin::Framework } else { Origin::Own }
}
