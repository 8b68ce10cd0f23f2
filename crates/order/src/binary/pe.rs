//! The linker's names in a Windows program or library: from its own symbols, or from its PDB.

use super::{Binary, Function, HOOK};
use crate::os::HOOK_NAME;
use object::read::pe::PeFile64;
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, ReadCache, SymbolKind};
use pdb2::{FallibleIterator, PDB, SourceLanguage, SymbolData};
use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

impl Binary {
    pub fn read(file: &File, path: &Path) -> object::Result<Self> {
        let data = ReadCache::new(file);
        let pe = PeFile64::parse(&data)?;
        let base = pe.relative_address_base();
        let own = pe.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
        let mut names: Vec<_> = own
            .filter_map(|it| Some((it.address().checked_sub(base)?, it.name().ok()?.to_owned())))
            .collect();
        if let Some(wanted) = pe.pdb_info()?.filter(|_| names.is_empty()) {
            let linked = String::from_utf8_lossy(wanted.path()).into_owned();
            let beside = path.with_file_name(linked.rsplit(['/', '\\']).next().unwrap_or_default());
            let read = |place: &Path| {
                pdb_names(File::open(place).ok()?, wanted.guid(), wanted.age()).ok()?
            };
            names = read(&beside).or_else(|| read(linked.as_ref())).unwrap_or_default();
        }

        // A function without a name must not be taken for the end of the one before it.
        let table =
            pe.section_by_name(".pdata").map(|it| it.data()).transpose()?.unwrap_or_default();
        let extent = |entry: &[u8; 12]| {
            let word = |index: usize| u64::from(u32::from_le_bytes(entry.as_chunks().0[index]));
            (word(0), Function { size: word(1).saturating_sub(word(0)), ..Function::default() })
        };
        let mut functions: BTreeMap<_, _> = table.as_chunks().0.iter().map(extent).collect();
        let is_hook = |name: &str| name.as_bytes().starts_with(HOOK) || name == "_penter";
        let has_hook = names.iter().any(|(_, name)| is_hook(name));
        let stripped = names.is_empty();
        for (rva, name) in names.into_iter().filter(|(_, name)| !name.contains(char::is_control)) {
            functions.entry(rva).or_default().names.push(name);
        }
        for function in functions.values_mut() {
            function.names.sort_by(|a, b| b.cmp(a));
            function.names.dedup();
        }
        let imports = pe.imports()?;
        let imports_hook =
            imports.iter().any(|it| it.library().eq_ignore_ascii_case(HOOK_NAME.as_bytes()));
        Ok(Self {
            imports_hook,
            defines_hook: has_hook && !imports_hook,
            stripped,
            has_interpreter: pe.kind() == ObjectKind::Executable,
            segments: vec![(0, u64::MAX, 0)],
            functions,
        })
    }
}

/// `None` if it is of another build. Only public symbols are decorated there, so of the static
/// functions only those of C can be named.
fn pdb_names(file: File, guid: [u8; 16], age: u32) -> pdb2::Result<Option<Vec<(u64, String)>>> {
    let mut pdb = PDB::open(file)?;
    let (modules, addresses) = (pdb.debug_information()?, pdb.address_map()?);
    if pdb.pdb_information()?.guid.to_bytes_le() != guid
        || modules.age().is_some_and(|it| it != age)
    {
        return Ok(None);
    }
    let mut names = Vec::new();
    let mut add = |place: pdb2::PdbInternalSectionOffset, name: pdb2::RawString| {
        names.extend(
            place.to_rva(&addresses).map(|rva| (rva.0.into(), name.to_string().into_owned())),
        )
    };
    pdb.global_symbols()?.iter().for_each(|symbol| {
        if let Ok(SymbolData::Public(public)) = symbol.parse() {
            add(public.offset, public.name);
        }
        Ok(())
    })?;
    modules.modules()?.for_each(|module| {
        let (Some(info), mut is_c) = (pdb.module_info(&module)?, false) else { return Ok(()) };
        info.symbols()?.for_each(|symbol| {
            match symbol.parse() {
                Ok(SymbolData::CompileFlags(flags)) => is_c = flags.language == SourceLanguage::C,
                Ok(SymbolData::Procedure(it)) if is_c && !it.global => add(it.offset, it.name),
                _ => {}
            }
            Ok(())
        })
    })?;
    Ok(Some(names))
}
