//! Spells out the types in a metadata signature (ECMA-335, partition II, 23.2), and in the
//! extended form that ReadyToRun images use.

use crate::bytes::Bytes;
use crate::metadata::MAX_DEPTH;
use crate::metadata::{Metadata, split_token, table, token};
use crate::names::{self, SHARED};
use crate::spelling;

/// The spelled type arguments in scope.
#[derive(Clone, Debug, Default)]
pub struct Generics {
    pub of_type: Vec<String>,
    pub of_method: Vec<String>,
}

/// Finds the module that a ReadyToRun signature means by an index.
pub type ModuleFinder<'a> = &'a dyn Fn(u32) -> Option<&'a Metadata>;

/// A type that has a name of its own, as the owner of a method does.
pub struct NamedType<'a> {
    /// `None` if the module is not loaded.
    pub metadata: Option<&'a Metadata>,
    pub token: u32,
    pub arguments: Vec<String>,
}

pub struct SignatureReader<'a> {
    pub bytes: Bytes<'a>,
    /// The module that tokens belong to, unless the signature names another.
    pub metadata: Option<&'a Metadata>,
    pub find_module: ModuleFinder<'a>,
    generics: &'a Generics,
    depth: usize,
}

const VALUE_TYPE: u8 = 0x11;
const CLASS: u8 = 0x12;
const GENERIC_INSTANCE: u8 = 0x15;
const OTHER_MODULE: u8 = 0x3F;

impl<'a> SignatureReader<'a> {
    pub fn new(bytes: Bytes<'a>, metadata: Option<&'a Metadata>, generics: &'a Generics) -> Self {
        Self { bytes, metadata, find_module: &|_| None, generics, depth: 0 }
    }

    /// Reads a method's signature, and spells its parameters.
    pub fn parameters(&mut self) -> Option<Vec<String>> {
        if self.bytes.u8()? & 0x10 != 0 {
            self.bytes.compressed()?;
        }
        let count = self.bytes.compressed()?;
        self.next_type()?;
        (0..count).map(|_| self.next_type()).collect()
    }

    /// Reads a count, and that many types.
    pub fn type_list(&mut self) -> Option<Vec<String>> {
        (0..self.bytes.compressed()?).map(|_| self.next_type()).collect()
    }

    pub fn next_type(&mut self) -> Option<String> {
        self.type_in(self.metadata)
    }

    /// Reads the next type if it is a class or a struct.
    pub fn named_type(&mut self) -> Option<NamedType<'a>> {
        self.named_type_in(self.metadata)
    }

    /// A switch of module holds for the type that it precedes, but not for its type arguments.
    fn named_type_in(&mut self, mut metadata: Option<&'a Metadata>) -> Option<NamedType<'a>> {
        let mut generic = false;
        loop {
            match self.bytes.u8()? {
                OTHER_MODULE => metadata = (self.find_module)(self.bytes.compressed()?),
                GENERIC_INSTANCE => generic = true,
                VALUE_TYPE | CLASS => break,
                _ => return None,
            }
        }
        let coded = self.bytes.compressed()?;
        let table =
            *[table::TYPE_DEF, table::TYPE_REF, table::TYPE_SPEC].get(coded as usize & 3)?;
        let arguments = if generic { self.type_list()? } else { Vec::new() };
        Some(NamedType { metadata, token: token(table, coded >> 2), arguments })
    }

    fn type_in(&mut self, metadata: Option<&'a Metadata>) -> Option<String> {
        (self.depth < MAX_DEPTH).then_some(())?;
        self.depth += 1;
        let spelled = self.spell(metadata);
        self.depth -= 1;
        spelled
    }

    fn spell(&mut self, metadata: Option<&'a Metadata>) -> Option<String> {
        const PRIMITIVES: [&str; 14] = [
            "void", "bool", "char", "sbyte", "byte", "short", "ushort", "int", "uint", "long",
            "ulong", "float", "double", "string",
        ];
        if matches!(*self.bytes.0.first()?, VALUE_TYPE | CLASS | GENERIC_INSTANCE) {
            let NamedType { metadata, token, arguments } = self.named_type_in(metadata)?;
            let known = metadata.filter(|_| split_token(token).0 != table::TYPE_SPEC);
            return known
                .map_or(Some("?".to_owned()), |known| names::type_name(known, token, arguments));
        }
        Some(match self.bytes.u8()? {
            kind @ 0x01..=0x0E => PRIMITIVES[usize::from(kind) - 1].to_owned(),
            0x0F => self.type_in(metadata)? + "*",
            0x10 => format!("ref {}", self.type_in(metadata)?),
            kind @ (0x13 | 0x1E) => {
                let scope =
                    if kind == 0x13 { &self.generics.of_type } else { &self.generics.of_method };
                scope.get(self.bytes.compressed()? as usize).map_or("T", String::as_str).to_owned()
            }
            0x14 => {
                let (element, rank) = (self.type_in(metadata)?, self.bytes.compressed()?);
                for _sizes_then_bounds in 0..2 {
                    for _ in 0..self.bytes.compressed()? {
                        self.bytes.compressed()?;
                    }
                }
                spelling::array(&element, rank)
            }
            0x16 => "System.TypedReference".to_owned(),
            0x18 => "nint".to_owned(),
            0x19 => "nuint".to_owned(),
            0x1B => format!("delegate*<{}>", self.parameters()?.join(", ")),
            0x1C => "object".to_owned(),
            0x1D => spelling::array(&self.type_in(metadata)?, 1),
            0x1F | 0x20 => self.bytes.compressed().and_then(|_modifier| self.type_in(metadata))?,
            0x21 => self.bytes.u64().map(|_type_handle| "?".to_owned())?,
            0x3E => SHARED.to_owned(),
            OTHER_MODULE => {
                let other = (self.find_module)(self.bytes.compressed()?);
                self.type_in(other)?
            }
            0x3D | 0x41 | 0x45 => self.type_in(metadata)?,
            _ => return None,
        })
    }
}
