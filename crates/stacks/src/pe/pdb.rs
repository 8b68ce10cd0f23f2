//! Names, inlined functions and lines from the PDB of native code.

use crate::binary::{Function, Line};
use crate::demangle::demangle;
use crate::image::Image;
use crate::os;
use pdb_addr2line::pdb::PDB;
use pdb_addr2line::{Context, ContextPdbData};
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

type Tables<'a> = Context<'a, 'static>;

self_cell::self_cell!(
    pub struct Pdb {
        owner: ContextPdbData<'static, 'static, File>,
        #[not_covariant]
        dependent: Tables,
    }
);

/// The reader does not promise to survive a damaged file, and the recording must.
fn guarded<T>(read: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(read)).ok()?
}

impl Pdb {
    /// Looks beside the binary, and where the linker wrote it. An error is a note for the reader.
    pub fn open(image: &Image, path: &Path) -> Result<Option<Self>, String> {
        let Some(wanted) = image.headers.pdb(|range| image.read(range)) else { return Ok(None) };
        let linked = Some(PathBuf::from(&wanted.path)).filter(|linked| os::is_local(linked));
        let mut outcome = Ok(None);
        for place in [path.with_file_name(wanted.file_name())].into_iter().chain(linked) {
            let Some(file) = os::open_regular(&place) else { continue };
            let found = guarded(|| {
                let mut pdb = PDB::open(file).ok()?;
                let (guid, age) =
                    (pdb.pdb_information().ok()?.guid, pdb.debug_information().ok()?.age());
                (wanted.id.starts_with(&guid.to_bytes_le())
                    && age.is_none_or(|age| age == wanted.age))
                .then_some(())?;
                Self::try_new(ContextPdbData::try_from_pdb(pdb).ok()?, |data| data.make_context())
                    .ok()
            });
            if found.is_some() {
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

    /// Outermost first.
    pub fn functions(&self, rva: u32) -> Vec<Function> {
        // Microsoft's compiler marks code that belongs to no line with numbers from here up.
        const HIDDEN: u32 = 0xF0_0F00;
        let function = |frame: pdb_addr2line::Frame| {
            let line = frame.file.zip(frame.line.filter(|line| (1..HIDDEN).contains(line)));
            let name = frame.function?;
            Some(Function {
                name: if name.starts_with(['?', '_']) { demangle(name.as_bytes()) } else { name },
                line: line.map(|(path, number)| Line {
                    path: path.into_owned(),
                    number,
                    checksum: None,
                }),
            })
        };
        let find = |tables: &Tables| {
            tables.find_frames(rva).ok()??.frames.into_iter().rev().map(function).collect()
        };
        guarded(|| self.with_dependent(|_, tables| find(tables))).unwrap_or_default()
    }
}
