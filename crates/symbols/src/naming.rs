//! Changes the tables of a recording's batches. Every id but those of files stays as it is.

use crate::keys::Key;
use crate::stores::Stores;
use flarewalk_recording::{
    Batch, ChecksumKind, FileId, Frame, FrameKind, Location, Module, SourceFile,
};
use flarewalk_stacks::afterwards::{ManagedLines, NativeNames, pdb_reference};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::path::Path;

/// What came of one library or PDB.
#[derive(Default)]
pub struct Outcome {
    pub is_pdb: bool,
    /// The recording has nothing to know its file by.
    pub lacks_id: bool,
    pub wanted: FxHashSet<u64>,
    pub named: FxHashSet<u64>,
}

pub struct Namer {
    pub stores: Stores,
    /// By name.
    pub outcomes: BTreeMap<String, Outcome>,
    /// By build id.
    libraries: FxHashMap<String, Option<NativeNames>>,
    pdbs: FxHashMap<Vec<u8>, Option<ManagedLines>>,
    segment: Segment,
}

#[derive(Default)]
struct Segment {
    modules: Vec<Module>,
    /// By their old ids.
    files: Vec<SourceFile>,
    new_ids: FxHashMap<SourceFile, FileId>,
}

impl Namer {
    pub fn new(stores: Stores) -> Self {
        let (outcomes, libraries, pdbs, segment) = Default::default();
        Self { stores, outcomes, libraries, pdbs, segment }
    }

    pub fn start_file(&mut self) {
        self.segment = Segment::default();
    }

    /// Returns whether it gained anything.
    pub fn name(&mut self, batch: &mut Batch) -> bool {
        if batch.segment.is_some() {
            self.start_file();
        }
        self.segment.modules.extend(batch.modules.iter().cloned());
        self.segment.files.append(&mut batch.files);
        let mut gained = false;
        for frame in &mut batch.frames {
            gained |= self.name_frame(frame).is_some();
        }
        for location in &mut batch.locations {
            let Some(old) = self.segment.files.get(location.file as usize).cloned() else {
                continue;
            };
            let found = self.find_line(&old, location);
            gained |= found.is_some();
            let next = self.segment.new_ids.len() as FileId;
            location.file =
                *self.segment.new_ids.entry(found.unwrap_or(old)).or_insert_with_key(|file| {
                    batch.files.push(file.clone());
                    next
                });
        }
        gained
    }

    fn name_frame(&mut self, frame: &mut Frame) -> Option<()> {
        let module = self
            .segment
            .modules
            .get(frame.module.filter(|_| frame.kind() == FrameKind::Native)? as usize)?;
        let address =
            u64::from_str_radix(frame.name.strip_prefix(&module.name)?.strip_prefix("+0x")?, 16)
                .ok()?;
        let outcome = self.outcomes.entry(module.name.clone()).or_default();
        outcome.wanted.insert(address);
        outcome.lacks_id = module.build_id.is_empty();
        let find = || find_library(module, &mut self.stores);
        frame.name = self
            .libraries
            .entry(module.build_id.clone())
            .or_insert_with(find)
            .as_ref()?
            .name(address)?;
        outcome.named.insert(address);
        Some(())
    }

    fn find_line(&mut self, pdb: &SourceFile, location: &mut Location) -> Option<SourceFile> {
        (pdb.checksum_kind() == ChecksumKind::PdbId).then_some(())?;
        let place = u64::from(location.method) << 32 | u64::from(location.line);
        let outcome = self.outcomes.entry(pdb.path.clone()).or_default();
        outcome.is_pdb = true;
        outcome.wanted.insert(place);
        let find = || {
            let open = |path: &Path| ManagedLines::open(path, &pdb.checksum);
            let beside = self
                .segment
                .modules
                .iter()
                .filter(|it| Some(&*it.name) == pdb.path.strip_suffix(".pdb"));
            let local = beside
                .filter(|it| is_local(&it.path))
                .find_map(|it| open(&Path::new(&it.path).with_extension("pdb")));
            local.or_else(|| {
                self.stores.find(&Key::pdb(&pdb.path, &pdb.checksum, None)?, &pdb.path, open)
            })
        };
        let lines = self.pdbs.entry(pdb.checksum.clone()).or_insert_with(find).as_ref()?;
        let (file, line) = lines.line(location.method, location.line.checked_sub(1))?;
        (location.line, location.method) = (line, 0);
        outcome.named.insert(place);
        Some(file)
    }
}

/// The library may be at its old path, perhaps with a debug file by now.
fn find_library(module: &Module, stores: &mut Stores) -> Option<NativeNames> {
    let digits = module.build_id.as_bytes().chunks(2);
    let id: Vec<u8> = digits
        .map(|it| u8::from_str_radix(str::from_utf8(it).ok()?, 16).ok())
        .collect::<Option<_>>()?;
    let old_path = is_local(&module.path).then_some(Path::new(&module.path));
    let lower = module.name.to_lowercase();
    if lower.ends_with(".dll") || lower.ends_with(".exe") {
        let read = |path: &Path| pdb_reference(path, &id);
        let wanted = old_path
            .and_then(read)
            .or_else(|| stores.find(&Key::pe(&module.name, &id)?, &module.name, read))?;
        let key = Key::pdb(wanted.file_name(), &wanted.id, Some(wanted.age))?;
        return stores.find(&key, wanted.file_name(), |path| NativeNames::of_pdb(path, &wanted));
    }
    let open = |path: &Path| NativeNames::of_elf(path, &id);
    let key = Key::elf(&module.name, &module.build_id)?;
    old_path.and_then(open).or_else(|| stores.find(&key, &module.name, open))
}

/// To open a network path is to log in to its server, which no recording may choose.
fn is_local(path: &str) -> bool {
    Path::new(path).is_absolute() && !path.replace('\\', "/").starts_with("//")
}
