//! Finds an assembly's PDB, and turns its lines into those of the recording.

use super::pdb::{Line, Pdb};
use crate::image::{Image, MAX_READ_BYTES};
use crate::sources::{Sources, read_file};
use flarewalk_recording::{Carrier, ChecksumKind, FileId, Location, LocationId, SourceFile, Table};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::path::Path;

pub struct Lines {
    /// Or else what tells the one that is missing, so that `flarewalk symbols` can add the lines.
    pdb: Result<Pdb, SourceFile>,
    files: RefCell<FxHashMap<u32, Option<FileId>>>,
}

impl Lines {
    /// `path` is the assembly's, and is empty for one within a single-file app.
    pub fn open(image: &Image, name: &str, path: &str, sources: &mut Sources) -> Option<Self> {
        let wanted = image.headers.pdb(|range| image.read(range))?;
        let is_wanted = |pdb: &Pdb| pdb.id() == Some(&wanted.id);
        let embedded = wanted.embedded.clone().and_then(|range| Pdb::unpack(&image.read(range)?));
        let pdb = embedded.filter(is_wanted).or_else(|| {
            let neighbour = if path.is_empty() { &sources.access.program } else { Path::new(path) };
            let place = neighbour.with_file_name(wanted.file_name());
            let bytes = read_file(sources.access.open(&place)?, MAX_READ_BYTES as u64);
            let (place, found) = (place.display(), bytes.and_then(Pdb::parse));
            if found.is_none() {
                sources.note(format!("{place} is not a readable Portable PDB, so {name} has no source lines. Build with DebugType=portable."));
            } else if !found.as_ref().is_some_and(is_wanted) {
                sources.note(format!("{place} is from another build of {name}, which therefore has no source lines."));
            }
            found.filter(is_wanted)
        });
        let pdb = pdb.ok_or_else(|| SourceFile {
            path: wanted.file_name().to_owned(),
            checksum_kind: ChecksumKind::PdbId.into(),
            checksum: wanted.id.clone(),
            text: None,
        });
        Some(Self { pdb, files: RefCell::default() })
    }

    pub fn pdb(&self) -> Option<&Pdb> {
        self.pdb.as_ref().ok()
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        self.files
            .get_mut()
            .values_mut()
            .flatten()
            .for_each(|id| *id = carrier.id(Table::File, *id));
    }

    /// Of an offset in a method, which may be unknown.
    pub fn location(
        &self,
        method: u32,
        il: Option<u32>,
        tier: Option<&str>,
        sources: &mut Sources,
    ) -> Option<LocationId> {
        let (Line { document, number: line }, method) = match &self.pdb {
            Ok(pdb) => (pdb.line_or_file(method, il)?, 0),
            Err(_) => {
                (Line { document: 0, number: il.map_or(0, |il| il.saturating_add(1)) }, method)
            }
        };
        let add = || match &self.pdb {
            Ok(pdb) => {
                Some(sources.checked(pdb.document(document)?, || pdb.embedded_source(document)))
            }
            Err(missing) => Some(sources.out.file(missing.clone())),
        };
        let file = (*self.files.borrow_mut().entry(document).or_insert_with(add))?;
        let tier = tier.map(|tier| sources.out.text(tier));
        Some(sources.out.location(Location { file, line, tier, method }))
    }
}
