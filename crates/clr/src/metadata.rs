//! The tables and heaps of an assembly's metadata (ECMA-335, partition II, chapters 22 and 24).
//!
//! The runtime has an API for this, but asking for it makes the runtime convert the module's
//! metadata to a larger and slower form. Reading the bytes leaves the target alone.

use crate::bytes::Bytes;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

pub mod table {
    pub const MODULE: usize = 0x00;
    pub const TYPE_REF: usize = 0x01;
    pub const TYPE_DEF: usize = 0x02;
    pub const FIELD: usize = 0x04;
    pub const METHOD_DEF: usize = 0x06;
    pub const PARAM: usize = 0x08;
    pub const MEMBER_REF: usize = 0x0A;
    pub const CUSTOM_ATTRIBUTE: usize = 0x0C;
    pub const TYPE_SPEC: usize = 0x1B;
    pub const ASSEMBLY: usize = 0x20;
    pub const ASSEMBLY_REF: usize = 0x23;
    pub const NESTED_CLASS: usize = 0x29;
    pub const GENERIC_PARAM: usize = 0x2A;
    pub const METHOD_SPEC: usize = 0x2B;
    // These are in a Portable PDB.
    pub const DOCUMENT: usize = 0x30;
    pub const METHOD_DEBUG_INFO: usize = 0x31;
    pub const CUSTOM_DEBUG_INFO: usize = 0x37;
}

#[derive(Clone, Copy)]
enum Column {
    Fixed(usize),
    Text,
    Guid,
    Blob,
    /// A row of one of these tables, tagged in the low bits if there are several.
    Row(&'static [usize]),
}
use Column::{Blob, Guid, Row, Text};

/// Types nested deeper than this are cut off. Real ones stay far below it.
pub const MAX_DEPTH: usize = 64;

const U16: Column = Column::Fixed(2);
const U32: Column = Column::Fixed(4);
const UNUSED: usize = 0x3F;
const TYPE: Column = Row(&[0x02, 0x01, 0x1B]);
const METHOD: Column = Row(&[0x06, 0x0A]);
const IMPLEMENTATION: Column = Row(&[0x26, 0x23, 0x27]);
const HAS_ATTRIBUTE: Column = Row(&[
    0x06, 0x04, 0x01, 0x02, 0x08, 0x09, 0x0A, 0x00, 0x0E, 0x17, 0x14, 0x11, 0x1A, 0x1B, 0x20, 0x23,
    0x26, 0x27, 0x28, 0x2A, 0x2C, 0x2B,
]);

const HAS_DEBUG_INFO: Column = Row(&[
    0x06, 0x04, 0x01, 0x02, 0x08, 0x09, 0x0A, 0x00, 0x0E, 0x17, 0x14, 0x11, 0x1A, 0x1B, 0x20, 0x23,
    0x26, 0x27, 0x28, 0x2A, 0x2C, 0x2B, 0x30, 0x32, 0x33, 0x34, 0x35,
]);

/// The columns of each table.
const SCHEMA: [&[Column]; table::CUSTOM_DEBUG_INFO + 1] = [
    &[U16, Text, Guid, Guid, Guid],                       // Module
    &[Row(&[0x00, 0x1A, 0x23, 0x01]), Text, Text],        // TypeRef
    &[U32, Text, Text, TYPE, Row(&[0x04]), Row(&[0x06])], // TypeDef
    &[Row(&[0x04])],                                      // FieldPtr
    &[U16, Text, Blob],                                   // Field
    &[Row(&[0x06])],                                      // MethodPtr
    &[U32, U16, U16, Text, Blob, Row(&[0x08])],           // MethodDef
    &[Row(&[0x08])],                                      // ParamPtr
    &[U16, U16, Text],                                    // Param
    &[Row(&[0x02]), TYPE],                                // InterfaceImpl
    &[Row(&[0x02, 0x01, 0x1A, 0x06, 0x1B]), Text, Blob],  // MemberRef
    &[U16, Row(&[0x04, 0x08, 0x17]), Blob],               // Constant
    &[HAS_ATTRIBUTE, Row(&[UNUSED, UNUSED, 0x06, 0x0A, UNUSED]), Blob], // CustomAttribute
    &[Row(&[0x04, 0x08]), Blob],                          // FieldMarshal
    &[U16, Row(&[0x02, 0x06, 0x20]), Blob],               // DeclSecurity
    &[U16, U32, Row(&[0x02])],                            // ClassLayout
    &[U32, Row(&[0x04])],                                 // FieldLayout
    &[Blob],                                              // StandAloneSig
    &[Row(&[0x02]), Row(&[0x14])],                        // EventMap
    &[Row(&[0x14])],                                      // EventPtr
    &[U16, Text, TYPE],                                   // Event
    &[Row(&[0x02]), Row(&[0x17])],                        // PropertyMap
    &[Row(&[0x17])],                                      // PropertyPtr
    &[U16, Text, Blob],                                   // Property
    &[U16, Row(&[0x06]), Row(&[0x14, 0x17])],             // MethodSemantics
    &[Row(&[0x02]), METHOD, METHOD],                      // MethodImpl
    &[Text],                                              // ModuleRef
    &[Blob],                                              // TypeSpec
    &[U16, Row(&[0x04, 0x06]), Text, Row(&[0x1A])],       // ImplMap
    &[U32, Row(&[0x04])],                                 // FieldRVA
    &[U32, U32],                                          // EncLog
    &[U32],                                               // EncMap
    &[U32, U32, U32, U32, Blob, Text, Text],              // Assembly
    &[U32],                                               // AssemblyProcessor
    &[U32, U32, U32],                                     // AssemblyOS
    &[U32, U32, U32, Blob, Text, Text, Blob],             // AssemblyRef
    &[U32, Row(&[0x23])],                                 // AssemblyRefProcessor
    &[U32, U32, U32, Row(&[0x23])],                       // AssemblyRefOS
    &[U32, Text, Blob],                                   // File
    &[U32, U32, Text, Text, IMPLEMENTATION],              // ExportedType
    &[U32, U32, Text, IMPLEMENTATION],                    // ManifestResource
    &[Row(&[0x02]), Row(&[0x02])],                        // NestedClass
    &[U16, U16, Row(&[0x02, 0x06]), Text],                // GenericParam
    &[METHOD, Blob],                                      // MethodSpec
    &[Row(&[0x2A]), TYPE],                                // GenericParamConstraint
    &[],                                                  // unused
    &[],                                                  // unused
    &[],                                                  // unused
    &[Blob, Guid, Blob, Guid],                            // Document
    &[Row(&[0x30]), Blob],                                // MethodDebugInformation
    &[Row(&[0x06]), Row(&[0x35]), Row(&[0x33]), Row(&[0x34]), U32, U32], // LocalScope
    &[U16, U16, Text],                                    // LocalVariable
    &[Text, Blob],                                        // LocalConstant
    &[Row(&[0x35]), Blob],                                // ImportScope
    &[Row(&[0x06]), Row(&[0x06])],                        // StateMachineMethod
    &[HAS_DEBUG_INFO, Guid, Blob],                        // CustomDebugInformation
];

/// The table and the row, from 1, that a token names.
pub fn split_token(token: u32) -> (usize, u32) {
    ((token >> 24) as usize, token & 0xFF_FFFF)
}

pub fn token(table: usize, row: u32) -> u32 {
    (table as u32) << 24 | row
}

struct Table {
    start: usize,
    rows: u32,
    /// Where each column starts in a row, and last the row's length.
    offsets: Vec<usize>,
}

pub struct Metadata {
    bytes: Vec<u8>,
    tables: Vec<Table>,
    strings: Range<usize>,
    blobs: Range<usize>,
    guids: Range<usize>,
    pdb: Range<usize>,
    /// Each enclosing type with a type in it, sorted.
    nesting: OnceLock<Vec<(u32, u32)>>,
}

impl Metadata {
    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        let stream = |wanted: &[u8]| {
            let mut root = Bytes(&bytes);
            (root.take(12)?.starts_with(b"BSJB")).then_some(())?;
            let version_len = root.u32()? as usize;
            root.take(version_len + 2)?;
            for _ in 0..root.u16()? {
                let (start, len) = (root.u32()? as usize, root.u32()? as usize);
                let name_len = root.0.iter().position(|&byte| byte == 0)?;
                if &root.take((name_len + 1).next_multiple_of(4))?[..name_len] == wanted {
                    return bytes.get(start..start + len).map(|_| start..start + len);
                }
            }
            None
        };
        let range = stream(b"#~").or_else(|| stream(b"#-"))?;
        let mut header = Bytes::at(&bytes[range.clone()], 6)?;
        let (heaps, _, present, _sorted) =
            (header.u8()?, header.u8()?, header.u64()?, header.u64()?);
        let mut rows = [0; 64];
        for (index, count) in
            rows.iter_mut().enumerate().filter(|(index, _)| present >> index & 1 == 1)
        {
            *count = header.u32().filter(|_| index != UNUSED)?;
        }
        header.take(if heaps & 0x40 != 0 { 4 } else { 0 })?;

        // A PDB refers to the rows of its assembly, and so says how many there are.
        let pdb = stream(b"#Pdb").unwrap_or(0..0);
        let mut referable = rows;
        if let Some(mut counts) = Bytes::at(&bytes[pdb.clone()], 24) {
            let present = counts.u64()?;
            for index in (0..64).filter(|index| present >> index & 1 == 1) {
                referable[index] = counts.u32()?;
            }
        }

        let wide = |wide: bool| if wide { 4 } else { 2 };
        let width = |column: &Column| match *column {
            Column::Fixed(width) => width,
            Text => wide(heaps & 1 != 0),
            Guid => wide(heaps & 2 != 0),
            Blob => wide(heaps & 4 != 0),
            Row(tables) => {
                let tag_bits = tables.len().next_power_of_two().ilog2();
                wide(tables.iter().any(|&table| referable[table] >= 1 << (16 - tag_bits)))
            }
        };
        let mut start = range.end - header.0.len();
        let mut tables = Vec::new();
        for (columns, rows) in SCHEMA.iter().zip(rows) {
            let mut offsets = vec![0];
            for column in *columns {
                offsets.push(offsets[offsets.len() - 1] + width(column));
            }
            let len = offsets[columns.len()] * rows as usize;
            tables.push(Table { start, rows, offsets });
            start += len;
        }
        (start <= range.end).then_some(())?;
        let [strings, blobs, guids] =
            [&b"#Strings"[..], b"#Blob", b"#GUID"].map(|n| stream(n).unwrap_or(0..0));
        Some(Self { bytes, tables, strings, blobs, guids, pdb, nesting: OnceLock::new() })
    }

    pub fn rows(&self, table: usize) -> u32 {
        self.tables[table].rows
    }

    pub fn cell(&self, table: usize, row: u32, column: usize) -> Option<u32> {
        let Table { start, rows, offsets } = self.tables.get(table)?;
        let row = row.checked_sub(1).filter(|row| row < rows)? as usize;
        let row = &self.bytes[start + row * offsets.last()?..];
        match row[offsets[column]..offsets[column + 1]] {
            [low, high] => Some(u16::from_le_bytes([low, high]).into()),
            ref cell => cell.try_into().ok().map(u32::from_le_bytes),
        }
    }

    pub fn text(&self, table: usize, row: u32, column: usize) -> Option<Cow<'_, str>> {
        let rest =
            self.bytes[self.strings.clone()].get(self.cell(table, row, column)? as usize..)?;
        Some(String::from_utf8_lossy(rest.split(|&byte| byte == 0).next()?))
    }

    pub fn blob(&self, table: usize, row: u32, column: usize) -> Option<Bytes<'_>> {
        self.blob_at(self.cell(table, row, column)?)
    }

    pub fn blob_at(&self, offset: u32) -> Option<Bytes<'_>> {
        let mut rest = Bytes::at(&self.bytes[self.blobs.clone()], offset as usize)?;
        let len = rest.compressed()?;
        rest.take(len as usize).map(Bytes)
    }

    pub fn guid(&self, table: usize, row: u32, column: usize) -> Option<&[u8]> {
        let index = self.cell(table, row, column)?.checked_sub(1)?;
        self.bytes[self.guids.clone()].chunks_exact(16).nth(index as usize)
    }

    /// The first row whose cell in a sorted column is at least `value`.
    fn lower_bound(&self, table: usize, column: usize, value: u32) -> u32 {
        let (mut low, mut high) = (1, self.rows(table) + 1);
        while low < high {
            let middle = low.midpoint(high);
            if self.cell(table, middle, column) < Some(value) {
                low = middle + 1
            } else {
                high = middle
            }
        }
        low
    }

    /// The rows whose cell in a sorted column is `value`.
    pub fn rows_with(&self, table: usize, column: usize, value: u32) -> Range<u32> {
        let first = self.lower_bound(table, column, value);
        if self.cell(table, first, column) == Some(value) {
            first..self.lower_bound(table, column, value.saturating_add(1))
        } else {
            first..first
        }
    }

    pub fn assembly_name(&self) -> Option<Cow<'_, str>> {
        self.text(table::ASSEMBLY, 1, 5)
    }

    /// The id that the compiler gave this build of the module.
    pub fn mvid(&self) -> Option<&[u8]> {
        self.guid(table::MODULE, 1, 2)
    }

    /// The id of a Portable PDB, which its assembly has too.
    pub fn pdb_id(&self) -> Option<&[u8]> {
        self.bytes[self.pdb.clone()].get(..20)
    }

    /// The rows of a type's methods.
    pub fn methods_of(&self, row: u32) -> Range<u32> {
        self.owned_rows(table::TYPE_DEF, row, 5, table::METHOD_DEF)
    }

    pub fn enclosing_type(&self, row: u32) -> Option<u32> {
        self.cell(table::NESTED_CLASS, self.rows_with(table::NESTED_CLASS, 0, row).next()?, 1)
    }

    pub fn nested_types(&self, row: u32) -> impl Iterator<Item = u32> {
        let nesting = self.nesting.get_or_init(|| {
            let cell = |row, column| self.cell(table::NESTED_CLASS, row, column);
            let mut pairs: Vec<_> = (1..=self.rows(table::NESTED_CLASS))
                .filter_map(|row| cell(row, 1).zip(cell(row, 0)))
                .collect();
            pairs.sort_unstable();
            pairs.dedup();
            pairs
        });
        let rest = &nesting[nesting.partition_point(|&(outer, _)| outer < row)..];
        rest.iter().take_while(move |&&(outer, _)| outer == row).map(|&(_, inner)| inner)
    }

    /// The encoded arguments of each attribute of a method.
    pub(crate) fn attribute_values(&self, method: u32) -> impl Iterator<Item = &[u8]> {
        let rows = self.rows_with(table::CUSTOM_ATTRIBUTE, 0, method << 5);
        rows.filter_map(|row| Some(self.blob(table::CUSTOM_ATTRIBUTE, row, 2)?.0))
    }

    /// The row of the type that declares a method.
    pub fn owner_of_method(&self, method: u32) -> u32 {
        self.lower_bound(table::TYPE_DEF, 5, method + 1) - 1
    }

    /// The rows that a type or method owns in another table, given the column that starts the run.
    pub fn owned_rows(&self, table: usize, row: u32, column: usize, owned: usize) -> Range<u32> {
        let end = self.rows(owned) + 1;
        let start = |row| self.cell(table, row, column).map_or(end, |start| start.min(end));
        start(row)..start(row.saturating_add(1))
    }

    /// The names of the generic parameters of a type or method.
    pub fn generic_parameters(&self, token: u32) -> Vec<String> {
        let owner = match split_token(token) {
            (table::TYPE_DEF, row) => row << 1,
            (table::METHOD_DEF, row) => row << 1 | 1,
            _ => return Vec::new(),
        };
        let rows = self.rows_with(table::GENERIC_PARAM, 2, owner);
        rows.filter_map(|row| Some(self.text(table::GENERIC_PARAM, row, 3)?.into_owned())).collect()
    }

    /// The name of a defined or referenced type and of those around it, outermost first.
    /// The first has the namespace.
    pub fn type_path(&self, token: u32) -> Option<Vec<String>> {
        let (table, mut row) = split_token(token);
        matches!(table, table::TYPE_DEF | table::TYPE_REF).then_some(())?;
        let mut path = Vec::new();
        while path.len() < MAX_DEPTH {
            let (name, namespace) = (self.text(table, row, 1)?, self.text(table, row, 2)?);
            path.insert(
                0,
                if namespace.is_empty() {
                    name.into_owned()
                } else {
                    format!("{namespace}.{name}")
                },
            );
            let outer = if table == table::TYPE_DEF {
                self.enclosing_type(row)
            } else {
                self.cell(table, row, 0).filter(|scope| scope & 3 == 3).map(|scope| scope >> 2)
            };
            match outer {
                Some(outer) => row = outer,
                None => break,
            }
        }
        Some(path)
    }
}
