//! Gives the methods that the F# compiler makes the names of what their author wrote.
//!
//! | The compiler's name | Reads |
//! |---|---|
//! | `Cart.total@17-1.Invoke(double)` | `Cart.total.lambda#2(double)` |
//! | `Cart.charge@21.MoveNext()`, or `GenerateNext` for a sequence | `Cart.charge(double)` |
//! | `Cart.grow@35(int)` | `Cart.grow(int)` |
//! | `<StartupCode$Shop>.$Cart.main@()` | `Cart.main()` |
//!
//! The number after `@` is a line, which changes with any edit above it.

use super::written::{name_of, numbered, type_name};
use super::{Lambda, MethodName, compiled_name, member_path, or_parameters};
use crate::metadata::{Metadata, table, token};
use crate::signature::Generics;

const STEPS: [&str; 2] = ["MoveNext", "GenerateNext"];

/// `total@17-1` has the origin `total`, and comes at line 17, after `total@17`.
fn split(name: &str) -> Option<(&str, [u32; 2])> {
    let (origin, place) = name.rsplit_once('@')?;
    let (line, repeat) = place.split_once('-').unwrap_or((place, "0"));
    let line = if line.is_empty() { 0 } else { line.trim_end_matches(['T', 'D']).parse().ok()? };
    // A debug build names the stages of a pipe so.
    Some((origin.split(" at line ").next()?, [line, repeat.parse().ok()?]))
}

/// The place of `row` among those of `rows` that have its origin.
fn rank(rows: impl Iterator<Item = (u32, String)>, row: u32, origin: &str) -> Option<usize> {
    let alike = |(row, name): (u32, String)| {
        split(&name).filter(|found| found.0 == origin).map(|(_, place)| (place, row))
    };
    let mut alike: Vec<_> = rows.filter_map(alike).collect();
    alike.sort_unstable();
    alike.iter().position(|&(_, other)| other == row)
}

/// Code at the top of a file, or in no module, is in a class such as `<StartupCode$Shop>.$Cart`.
fn without_startup_code(path: String) -> String {
    match path.strip_prefix("<StartupCode$").and_then(|rest| rest.split_once(">.$")) {
        Some((_, rest)) => rest.to_owned(),
        None => path,
    }
}

/// `None` for a method that has its name from its author.
pub(super) fn name(metadata: &Metadata, method: u32, generics: &Generics) -> Option<MethodName> {
    let (owner, member) = (metadata.owner_of_method(method), name_of(metadata, method));
    let class = type_name(metadata, owner);
    let compiled = || compiled_name(metadata, token(table::METHOD_DEF, method), generics.clone());
    let Some((origin, _)) = split(&class) else {
        let (origin, _) = split(&member)?;
        let siblings = metadata.methods_of(owner).map(|row| (row, name_of(metadata, row).into()));
        let (name, compiled) =
            (origin.to_owned() + &numbered(rank(siblings, method, origin)?), compiled()?);
        let path = without_startup_code(compiled.path.replacen(&*member, &name, 1));
        return Some(MethodName { path, ..compiled });
    };
    let author = metadata.enclosing_type(owner)?;
    let of_method =
        or_parameters(metadata, token(table::TYPE_DEF, owner), generics.of_type.clone());
    let of_origin = Generics { of_type: Vec::new(), of_method };
    let path = member_path(metadata, token(table::TYPE_DEF, author), origin, &of_origin)?;
    let path = without_startup_code(path);
    if STEPS.contains(&&*member) {
        let whole = sole_method(metadata, author, origin)
            .and_then(|row| compiled_name(metadata, token(table::METHOD_DEF, row), of_origin));
        let whole = whole
            .or_else(|| Some(MethodName { path, parameters: vec!["…".into()], ..compiled()? }))?;
        return Some(MethodName { part: Some("step"), ..whole });
    }
    let is_machine =
        |row| metadata.methods_of(row).any(|row| STEPS.contains(&&*name_of(metadata, row)));
    if is_machine(owner) {
        return Some(MethodName { path: format!("{path}.{member}"), ..compiled()? });
    }
    let siblings = metadata.nested_types(author).map(|row| (row, type_name(metadata, row).into()));
    let siblings = siblings
        .filter(|(row, name): &(u32, String)| name.starts_with(origin) && !is_machine(*row));
    let path = format!("{path}.lambda#{}", rank(siblings, owner, origin)? + 1);
    let lambda = (member == "Invoke").then_some(Lambda { target: method, body: method });
    let path = if lambda.is_some() { path } else { format!("{path}.{member}") };
    Some(MethodName { path, lambda, ..compiled()? })
}

/// The one method of this name in a module or its types. What a member makes lies in the module.
fn sole_method(metadata: &Metadata, module: u32, name: &str) -> Option<u32> {
    let types =
        metadata.nested_types(module).filter(|&row| !type_name(metadata, row).contains('@'));
    let methods = types.chain([module]).flat_map(|row| metadata.methods_of(row));
    let mut named = methods.filter(|&row| name_of(metadata, row) == name);
    named.next().filter(|_| named.next().is_none())
}
