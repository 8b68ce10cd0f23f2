//! Names of loaded types and methods, as C# writes them.

mod fsharp;
pub mod signature;
pub mod spelling;
pub(crate) mod written;

use crate::metadata::MAX_DEPTH;
use crate::metadata::{Metadata, split_token, table, token};
use serde::{Deserialize, Serialize};
use signature::{Generics, SignatureReader};

/// What the runtime puts in place of a type argument when one body of code serves many.
pub const SHARED: &str = "System.__Canon";

/// One step of a [`TypeId`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TypePart {
    /// Its type arguments follow.
    Defined {
        module: u64,
        token: u32,
        arguments: u32,
    },
    /// Its element type follows.
    Array {
        rank: u32,
    },
    Unknown,
}

/// One or more types in terms of metadata, flattened in prefix order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TypeId(pub Vec<TypePart>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MethodId {
    pub module: u64,
    pub token: u32,
    /// The type arguments of the declaring type, then those of the method.
    pub arguments: TypeId,
}

/// The metadata of the loaded modules, by the runtime's id for each.
pub trait Modules {
    fn metadata(&self, module: u64) -> Option<&Metadata>;
}

/// The rows of the method that a delegate points to, and of the one that has its code. They differ
/// for an async lambda.
#[derive(Clone, Copy)]
pub struct Lambda {
    pub target: u32,
    pub body: u32,
}

pub struct MethodName {
    /// Up to the parameter list.
    pub path: String,
    pub parameters: Vec<String>,
    /// What this method does for the one whose name it shares, such as a `step` of an async method.
    pub part: Option<&'static str>,
    pub lambda: Option<Lambda>,
}

impl std::fmt::Display for MethodName {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}({})", self.path, self.parameters.join(", "))
    }
}

impl TypeId {
    /// The modules that define the types, with repeats.
    pub fn modules(&self) -> impl Iterator<Item = u64> {
        self.0.iter().filter_map(|part| match *part {
            TypePart::Defined { module, .. } => Some(module),
            _ => None,
        })
    }

    /// The name of each type, or `None` where a module's metadata is missing.
    pub fn names(&self, modules: &impl Modules) -> Vec<Option<String>> {
        let mut parts = self.0.as_slice();
        std::iter::from_fn(|| (!parts.is_empty()).then(|| next_type(&mut parts, modules, 0)))
            .collect()
    }
}

fn next_type(parts: &mut &[TypePart], modules: &impl Modules, depth: usize) -> Option<String> {
    match *parts.split_off_first().filter(|_| depth < MAX_DEPTH)? {
        TypePart::Defined { module, token, arguments } => {
            let arguments = (0..arguments.min(parts.len() as u32))
                .map(|_| next_type(parts, modules, depth + 1));
            let arguments = arguments.map(or_unknown).collect();
            type_name(modules.metadata(module)?, token, arguments)
        }
        TypePart::Array { rank } => {
            Some(spelling::array(&next_type(parts, modules, depth + 1)?, rank))
        }
        TypePart::Unknown => None,
    }
}

fn or_unknown(name: Option<String>) -> String {
    name.unwrap_or_else(|| "?".to_owned())
}

impl MethodId {
    /// The name as its author wrote it.
    pub fn name(&self, modules: &impl Modules) -> Option<MethodName> {
        method_name(modules.metadata(self.module)?, self.token, self.generics(modules)?)
    }

    /// The name that the compiler gave it.
    pub fn compiled_name(&self, modules: &impl Modules) -> Option<MethodName> {
        compiled_name(modules.metadata(self.module)?, self.token, self.generics(modules)?)
    }

    fn generics(&self, modules: &impl Modules) -> Option<Generics> {
        let metadata = modules.metadata(self.module)?;
        let mut of_type: Vec<String> =
            self.arguments.names(modules).into_iter().map(or_unknown).collect();
        let own = metadata.generic_parameters(self.token).len();
        let of_method = of_type.split_off(of_type.len().saturating_sub(own));
        Some(Generics { of_type, of_method })
    }
}

/// Puts a parameter's own name wherever its argument is missing or shared.
fn or_parameters(metadata: &Metadata, owner: u32, mut arguments: Vec<String>) -> Vec<String> {
    let mut parameters = metadata.generic_parameters(owner).into_iter();
    for argument in &mut arguments {
        let parameter = parameters.next();
        if argument == SHARED {
            *argument = parameter.unwrap_or_else(|| "T".to_owned());
        }
    }
    arguments.extend(parameters);
    arguments
}

/// The name of a defined or referenced type.
pub fn type_name(metadata: &Metadata, token: u32, arguments: Vec<String>) -> Option<String> {
    let path = metadata.type_path(token)?;
    Some(spelling::instantiate(
        path.iter().map(String::as_str),
        &or_parameters(metadata, token, arguments),
    ))
}

/// The name of a method that `metadata` defines, as its author wrote it.
pub fn method_name(metadata: &Metadata, method: u32, generics: Generics) -> Option<MethodName> {
    let (table::METHOD_DEF, row) = split_token(method) else { return None };
    written::name(metadata, row, &generics)
        .or_else(|| fsharp::name(metadata, row, &generics))
        .or_else(|| compiled_name(metadata, method, generics))
}

fn compiled_name(metadata: &Metadata, method: u32, generics: Generics) -> Option<MethodName> {
    let (table::METHOD_DEF, row) = split_token(method) else { return None };
    let owner = token(table::TYPE_DEF, metadata.owner_of_method(row));
    let generics = Generics {
        of_type: or_parameters(metadata, owner, generics.of_type),
        of_method: or_parameters(metadata, method, generics.of_method),
    };
    let signature = metadata.blob(table::METHOD_DEF, row, 4)?;
    let mut parameters = SignatureReader::new(signature, Some(metadata), &generics).parameters()?;
    for parameter in metadata.owned_rows(table::METHOD_DEF, row, 5, table::PARAM) {
        let (flags, position) = (
            metadata.cell(table::PARAM, parameter, 0)?,
            metadata.cell(table::PARAM, parameter, 1)?,
        );
        let spelled =
            (position as usize).checked_sub(1).and_then(|index| parameters.get_mut(index));
        if let Some(spelled) = spelled.filter(|spelled| spelled.starts_with("ref ")) {
            spelled.replace_range(..3, ["ref", "in", "out", "ref"][flags as usize & 3]);
        }
    }
    let name = metadata.text(table::METHOD_DEF, row, 3)?;
    Some(MethodName {
        path: member_path(metadata, owner, &name, &generics)?,
        parameters,
        part: None,
        lambda: None,
    })
}

/// `Owner<A>.Name<B>`. A method of `string` reads `System.String.Name`, as in the documentation.
pub fn member_path(
    metadata: &Metadata,
    owner: u32,
    name: &str,
    generics: &Generics,
) -> Option<String> {
    let path = metadata.type_path(owner)?;
    let parts = path.iter().map(String::as_str).chain([""]);
    Some(
        spelling::instantiate(parts, &generics.of_type)
            + name
            + &spelling::angled(&generics.of_method),
    )
}
