//! The precompiled code of an image: which method an address is in, and its unwind data.
//!
//! All of it comes from the image's own tables, so the names outlive a process that was killed.

use super::bounds;
use super::flow::complete;
use super::inlining::mapping_at;
use super::native_format::{array, hashed_values, unsigned};
use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::image::directory;
use flarewalk_clr::metadata::{Metadata, table, token};
use flarewalk_clr::names::{MethodName, member_path, method_name};
use flarewalk_clr::signature::{Generics, NamedType, SignatureReader};
use flarewalk_clr::unwind_info::Function;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::ops::Range;

/// That of .NET 10. The next has other line tables, and stubs for async methods that these tables
/// would take for another method's handlers. For any such image, the runtime gives names and lines.
const NEWEST_VERSION: u16 = 16;

mod section {
    pub const FUNCTIONS: u32 = 102;
    pub const METHODS: u32 = 103;
    pub const DEBUG_INFO: u32 = 105;
    pub const INSTANCES: u32 = 109;
    pub const MANIFEST: u32 = 112;
    pub const COMPONENTS: u32 = 115;
    pub const OWNER: u32 = 116;
}

mod flag {
    pub const GENERIC_METHOD: u32 = 0x04;
    pub const MEMBER_REF: u32 = 0x10;
    pub const CONSTRAINED: u32 = 0x20;
    pub const OWNER: u32 = 0x40;
    pub const OTHER_MODULE: u32 = 0x80;
}

#[derive(Clone, Copy)]
enum Entry {
    /// In a composite image, the manifest's reference to an assembly, or else 0. Then a row of its method table.
    Plain(u32, u32),
    /// Where the signature of a generic instance is in `instances`.
    Instance(usize),
}

pub struct ReadyToRun {
    functions: Vec<Function>,
    /// Sorted by the index of the method's first function. Its handlers follow that.
    entries: Vec<(u32, Entry)>,
    instances: Vec<u8>,
    /// Names the assemblies and types that the code uses but the IL does not mention.
    manifest: Option<Metadata>,
    version: u16,
    /// Where the debug info is, and its bytes once a line was wanted.
    debug_info: (Range<u32>, OnceCell<Option<Vec<u8>>>),
}

/// The method that a function belongs to.
pub struct Owner {
    pub name: MethodName,
    /// The name of the assembly whose metadata `token` is of.
    pub assembly: String,
    pub token: u32,
}

struct Instance<'a> {
    metadata: Option<&'a Metadata>,
    owner: Option<NamedType<'a>>,
    token: u32,
    arguments: Vec<String>,
}

impl ReadyToRun {
    /// `read` gives the bytes of a range of RVAs.
    pub fn parse(header: u32, read: impl Fn(Range<u32>) -> Option<Vec<u8>>) -> Option<Self> {
        let (version, sections) =
            main_sections(header, &read).filter(|it| it.0 <= NEWEST_VERSION)?;
        let place = |wanted| sections.get(&wanted).cloned();
        let content = |wanted| read(place(wanted)?);

        let word_at = |rva: u32| Bytes(&read(rva..rva.checked_add(4)?)?).u32();
        let function = |entry| Function::parse(entry, word_at);
        let table = content(section::FUNCTIONS)?;
        let functions = table.chunks(Function::BYTES).filter_map(function).collect();
        let instances = content(section::INSTANCES).unwrap_or_default();
        // Each has the place of its CLI header, and of a list of its own sections.
        let components = content(section::COMPONENTS).unwrap_or_default();
        let components = (1..).zip(components.chunks(16)).filter_map(|(number, entry)| {
            Some((
                number,
                sections_at(Bytes::at(entry, 8)?.u32()?, &read)?.remove(&section::METHODS)?,
            ))
        });
        let lists = place(section::METHODS).map(|own| (0, own)).into_iter().chain(components);
        let plain = lists.flat_map(|(number, methods)| {
            let methods = read(methods).unwrap_or_default();
            let rows = array(&methods).filter_map(|(index, entry)| {
                Some((first_function(entry)?, Entry::Plain(number, index + 1)))
            });
            rows.collect::<Vec<_>>()
        });
        let generic =
            hashed_values(&instances).unwrap_or_default().into_iter().filter_map(|offset| {
                let none = Generics::default();
                let mut reader = SignatureReader::new(Bytes::at(&instances, offset)?, None, &none);
                instance(&mut reader)?;
                Some((first_function(reader.bytes)?, Entry::Instance(offset)))
            });
        let mut entries: Vec<_> = plain.chain(generic).collect();
        entries.sort_by_key(|&(function, _)| function);
        Some(Self {
            functions,
            entries,
            instances,
            manifest: content(section::MANIFEST).and_then(Metadata::parse),
            version,
            debug_info: (place(section::DEBUG_INFO).unwrap_or_default(), OnceCell::new()),
        })
    }

    /// The function around an RVA, with its index. Thunks belong to none.
    pub fn function_at(&self, rva: u32) -> Option<(u32, &Function)> {
        let index =
            self.functions.partition_point(|function| function.code.start <= rva).checked_sub(1)?;
        self.functions[index].code.contains(&rva).then(|| (index as u32, &self.functions[index]))
    }

    /// The first function of a function's method, and how to name that.
    fn entry_of(&self, function: u32) -> Option<(u32, Entry)> {
        self.entries[..self.entries.partition_point(|&(first, _)| first <= function)]
            .last()
            .copied()
    }

    /// Whether a function is an exception handler, and if so whether it is its method's outermost.
    pub fn handler(&self, function: u32) -> Option<bool> {
        let first = |function| Some(self.entry_of(function)?.0);
        let is_last =
            function as usize + 1 == self.functions.len() || first(function + 1) != first(function);
        (first(function)? != function).then_some(is_last)
    }

    /// The IL offset for an RVA.
    pub fn il_at(&self, rva: u32, read: impl Fn(Range<u32>) -> Option<Vec<u8>>) -> Option<u32> {
        let (index, function) = self.function_at(rva)?;
        let (first, _) = self.entry_of(index)?;
        let section = self.debug_info.1.get_or_init(|| read(self.debug_info.0.clone())).as_ref()?;
        let mappings = bounds::mappings(section, self.version, first)?;
        let start = self.functions[first as usize].code.start;
        let mappings = complete(&mappings, &read(start..function.code.end)?);
        let offset = |rva: u32| rva.checked_sub(start);
        mapping_at(&mappings, offset(function.code.start)?, offset(rva)?)?.il
    }

    /// `own` is the image's own metadata, which a composite one lacks. `loaded` finds an assembly by its name.
    pub fn owner<'a>(
        &'a self,
        function: u32,
        own: Option<&'a Metadata>,
        loaded: &dyn Fn(&str) -> Option<&'a Metadata>,
    ) -> Option<Owner> {
        let in_manifest =
            |row| loaded(&self.manifest.as_ref()?.text(table::ASSEMBLY_REF, row, 4)?);
        let offset = match self.entry_of(function)?.1 {
            Entry::Plain(component, row) => {
                let own = if component == 0 { own? } else { in_manifest(component)? };
                let token = token(table::METHOD_DEF, row);
                let name = method_name(own, token, Generics::default())?;
                return Some(Owner { name, assembly: own.assembly_name()?.into_owned(), token });
            }
            Entry::Instance(offset) => offset,
        };
        // An index counts the IL's assembly references, then the manifest itself, then its references.
        let references = own.map_or(0, |own| own.rows(table::ASSEMBLY_REF));
        let find_module = |index: u32| match index.checked_sub(references + 1) {
            _ if index == 0 => own,
            None => loaded(&own?.text(table::ASSEMBLY_REF, index, 4)?),
            Some(0) => self.manifest.as_ref(),
            Some(row) => in_manifest(row),
        };
        let none = Generics::default();
        let mut reader = SignatureReader::new(Bytes::at(&self.instances, offset)?, own, &none);
        reader.find_module = &find_module;
        let Instance { metadata, owner, token, arguments } = instance(&mut reader)?;
        // With no module of its own, a token is of its owner's, and only a primitive type names none.
        let metadata = match &owner {
            _ if own.is_some() || metadata.is_some() => metadata,
            Some(owner) => owner.metadata,
            None => loaded("System.Private.CoreLib"),
        };
        let of_type = owner.as_ref().map(|owner| owner.arguments.clone()).unwrap_or_default();
        let generics = Generics { of_type, of_method: arguments };
        let name = match flarewalk_clr::metadata::split_token(token) {
            (table::MEMBER_REF, row) => referenced_name(metadata?, row, owner, generics),
            _ => method_name(metadata?, token, generics),
        };
        Some(Owner {
            name: name?,
            assembly: metadata?.assembly_name().unwrap_or_default().into_owned(),
            token,
        })
    }
}

type Sections = FxHashMap<u32, Range<u32>>;

/// With the major version of the format.
fn main_sections(
    header: u32,
    read: &impl Fn(Range<u32>) -> Option<Vec<u8>>,
) -> Option<(u16, Sections)> {
    let rest = header.checked_add(8)?;
    Some((Bytes(read(header..rest)?.strip_prefix(b"RTR\0")?).u16()?, sections_at(rest, read)?))
}

/// Flags and a count, then the kind and the place of each.
fn sections_at(start: u32, read: &impl Fn(Range<u32>) -> Option<Vec<u8>>) -> Option<Sections> {
    let list = start.checked_add(8)?;
    let count = Bytes::at(&read(start..list)?, 4)?.u32()?.min(256);
    let entries = read(list..list.checked_add(12 * count)?)?;
    let mut entries = Bytes(&entries);
    Some(std::iter::from_fn(|| entries.u32().zip(directory(&mut entries))).collect())
}

/// The file name of the composite image that has an assembly's code.
pub fn composite_name(header: u32, read: impl Fn(Range<u32>) -> Option<Vec<u8>>) -> Option<String> {
    let name = read(main_sections(header, &read)?.1.remove(&section::OWNER)?)?;
    Some(String::from_utf8_lossy(&name).trim_end_matches('\0').to_owned())
}

fn first_function(mut entry: Bytes) -> Option<u32> {
    let id = unsigned(&mut entry)?;
    Some(if id & 1 != 0 { id >> 2 } else { id >> 1 })
}

/// Reads the signature of a generic method, or of a method of a generic type.
fn instance<'a>(reader: &mut SignatureReader<'a>) -> Option<Instance<'a>> {
    let flags = reader.bytes.compressed()?;
    if flags & flag::OTHER_MODULE != 0 {
        reader.metadata = (reader.find_module)(reader.bytes.compressed()?);
    }
    let owner = (flags & flag::OWNER != 0).then(|| {
        // A primitive type is no named type. Its methods' own metadata tells their owner.
        let start = reader.bytes;
        reader.named_type().map(Some).or_else(|| {
            reader.bytes = start;
            reader.next_type().map(|_| None)
        })
    });
    let owner = owner.unwrap_or(Some(None))?;
    let table = if flags & flag::MEMBER_REF != 0 { table::MEMBER_REF } else { table::METHOD_DEF };
    let token = token(table, reader.bytes.compressed()? & 0xFF_FFFF);
    let arguments =
        if flags & flag::GENERIC_METHOD != 0 { reader.type_list()? } else { Vec::new() };
    if flags & flag::CONSTRAINED != 0 {
        reader.next_type()?;
    }
    Some(Instance { metadata: reader.metadata, owner, token, arguments })
}

/// A method that another assembly defines. The reference does not name its type parameters.
fn referenced_name(
    metadata: &Metadata,
    row: u32,
    owner: Option<NamedType>,
    mut generics: Generics,
) -> Option<MethodName> {
    for argument in generics.of_type.iter_mut().chain(&mut generics.of_method) {
        if argument == flarewalk_clr::names::SHARED {
            "T".clone_into(argument);
        }
    }
    let (scope, owner) = match owner {
        Some(owner) => (owner.metadata?, owner.token),
        None => (
            metadata,
            token(
                table::TYPE_REF,
                metadata.cell(table::MEMBER_REF, row, 0).filter(|parent| parent & 7 == 1)? >> 3,
            ),
        ),
    };
    Some(MethodName {
        path: member_path(scope, owner, &metadata.text(table::MEMBER_REF, row, 1)?, &generics)?,
        parameters: SignatureReader::new(
            metadata.blob(table::MEMBER_REF, row, 2)?,
            Some(metadata),
            &generics,
        )
        .parameters()?,
        part: None,
        lambda: None,
    })
}
