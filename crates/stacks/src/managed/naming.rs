//! Makes the frame of a managed method, with what only its IL tells of it.

use super::modules::Assemblies;
use crate::deed::Deed;
use flarewalk_clr::metadata::{MAX_DEPTH, Metadata, split_token, table, token};
use flarewalk_clr::names::{MethodName, Modules, method_name};
use flarewalk_clr::signature::Generics;
use flarewalk_recording::{Frame, FrameKind};

const BASIC_LAMBDA: &str = "_Lambda$__";

impl Assemblies {
    /// The frame of the method with this token, of which `name` may be an instantiation.
    pub fn frame(&self, module: u64, method: u32, name: MethodName) -> Frame {
        let body = name.lambda.and_then(|lambda| self.body(module, lambda.body));
        let name = self.spelled(module, name);
        let plain = || method_name(self.metadata(module)?, method, Generics::default());
        let definition =
            name.contains('<').then(plain).flatten().map(|it| self.spelled(module, it));
        let scope = self.metadata(module).and_then(|metadata| scope_parts(metadata, method));
        let (namespace_parts, type_parts) = scope.unwrap_or_default();
        Frame {
            namespace_parts,
            type_parts,
            definition: definition.filter(|definition| *definition != name),
            name,
            module: self.record(module),
            kind: FrameKind::Managed.into(),
            fingerprint: body.map_or(0, |body| body.fingerprint()),
        }
    }

    fn spelled(&self, module: u64, mut name: MethodName) -> String {
        let lambda = name.lambda.filter(|_| name.path.contains(BASIC_LAMBDA));
        if let Some(path) = lambda.and_then(|lambda| self.basic_lambda(module, lambda.target)) {
            name.path = path;
        }
        name.to_string()
    }

    /// The path of a Visual Basic lambda. Its method is the one that points to it or to a sibling.
    fn basic_lambda(&self, module: u64, target: u32) -> Option<String> {
        let metadata = self.metadata(module)?;
        let (member, _) = basic_numbers(metadata, target)?;
        let owner = metadata.owner_of_method(target);
        let is_closure = metadata.text(table::TYPE_DEF, owner, 1)?.starts_with("_Closure$__");
        let author = if is_closure { metadata.enclosing_type(owner)? } else { owner };
        let types = metadata.nested_types(author).chain([author]);
        let methods: Vec<_> = types.flat_map(|row| metadata.methods_of(row)).collect();
        let numbered = methods.iter().filter_map(|&row| Some((basic_numbers(metadata, row)?, row)));
        let mut siblings: Vec<_> = numbered.filter(|((other, _), _)| *other == member).collect();
        siblings.sort_unstable();
        let is_origin = |&&row: &&u32| {
            basic_numbers(metadata, row).is_none()
                && self
                    .body(module, row)
                    .is_some_and(|body| siblings.iter().any(|it| body.points_to(it.1)))
        };
        let mut names = methods.iter().filter(is_origin);
        let origin = names.find_map(|&row| {
            method_name(metadata, token(table::METHOD_DEF, row), Generics::default())
                .filter(|name| name.lambda.is_none())
        })?;
        Some(format!(
            "{}.lambda#{}",
            origin.path,
            siblings.iter().position(|it| it.1 == target)? + 1
        ))
    }

    /// What a caller does to reach a method.
    pub fn deed_of_calling(&self, module: u64, method: u32) -> Option<Deed> {
        let (table::METHOD_DEF, row) = split_token(method) else { return None };
        Some(match &*self.metadata(module)?.text(table::METHOD_DEF, row, 3)? {
            "Invoke" => Deed::CallsDelegate,
            name => Deed::calls(name),
        })
    }

    /// Whether it is the body of an async method, all of which the compiler wraps in a `try`.
    pub fn is_async_body(&self, module: u64, method: u32) -> bool {
        let (Some(metadata), (table::METHOD_DEF, row)) =
            (self.metadata(module), split_token(method))
        else {
            return false;
        };
        let name = |row| metadata.text(table::METHOD_DEF, row, 3).unwrap_or_default();
        let mut members = metadata.methods_of(metadata.owner_of_method(row));
        name(row) == "MoveNext" && members.any(|row| name(row).ends_with("SetStateMachine"))
    }
}

/// How many dotted parts a method's namespace has, and the type in which its author wrote it.
fn scope_parts(metadata: &Metadata, method: u32) -> Option<(u32, u32)> {
    let (table::METHOD_DEF, row) = split_token(method) else { return None };
    let owner = Some(metadata.owner_of_method(row));
    let types: Vec<_> =
        std::iter::successors(owner, |&row| metadata.enclosing_type(row)).take(MAX_DEPTH).collect();
    let is_generated = |&&row: &&u32| {
        let name = metadata.text(table::TYPE_DEF, row, 1).unwrap_or_default();
        name.starts_with('<') || name.contains(['$', '@'])
    };
    let namespace = metadata.text(table::TYPE_DEF, *types.last()?, 2)?;
    let written = types.iter().skip_while(is_generated).count().max(1);
    Some((namespace.split_terminator('.').count() as u32, written as u32))
}

/// The compiler's numbers for a lambda's method and for the lambda. `_Lambda$__2-0` has both, and
/// `_Lambda$__0` has the first in its class's name, such as `_Closure$__2-1`.
fn basic_numbers(metadata: &Metadata, method: u32) -> Option<(u32, u32)> {
    let name = metadata.text(table::METHOD_DEF, method, 3)?;
    let numbers = name.strip_prefix(BASIC_LAMBDA)?;
    let class = metadata.text(table::TYPE_DEF, metadata.owner_of_method(method), 1)?;
    let in_class = || Some((class.strip_prefix("_Closure$__")?.split('-').next()?, numbers));
    let (member, own) = numbers.split_once('-').or_else(in_class)?;
    member.parse().ok().zip(own.parse().ok())
}
