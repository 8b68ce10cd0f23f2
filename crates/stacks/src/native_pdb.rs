//! Names, inlined functions and lines from the PDB of native code.

use crate::binary::{Function, Line};
use crate::demangle::demangle;
use flarewalk_clr::image::PdbReference;
use pdb_addr2line::pdb::PDB;
use pdb_addr2line::{Context, ContextPdbData};
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};

type Tables<'a> = Context<'a, 'static>;

self_cell::self_cell!(
    pub struct NativePdb {
        owner: ContextPdbData<'static, 'static, File>,
        #[not_covariant]
        dependent: Tables,
    }
);

/// The reader does not promise to survive a damaged file, and the recording must.
fn guarded<T>(read: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(read)).ok()?
}

impl NativePdb {
    /// `None` if it is damaged, or from another build.
    pub fn read(file: File, wanted: &PdbReference) -> Option<Self> {
        guarded(|| {
            let mut pdb = PDB::open(file).ok()?;
            let (guid, age) =
                (pdb.pdb_information().ok()?.guid, pdb.debug_information().ok()?.age());
            (wanted.id.starts_with(&guid.to_bytes_le()) && age.is_none_or(|age| age == wanted.age))
                .then_some(())?;
            Self::try_new(ContextPdbData::try_from_pdb(pdb).ok()?, |data| data.make_context()).ok()
        })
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
