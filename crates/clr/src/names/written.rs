//! Gives the methods that the C# and Visual Basic compilers make the names of what their author wrote.
//!
//! | The compiler's name | Reads |
//! |---|---|
//! | `Cart.<Checkout>d__4.MoveNext()` | `Cart.Checkout(int)` |
//! | `Cart.<>c.<Total>b__2_0(int)` | `Cart.Total.lambda#1(int)` |
//! | `Cart.<Total>g__Round\|2_1(double)` | `Cart.Total.Round(double)` |
//! | `Program.<Main>$(string[])` | `Program.Main(string[])` |
//! | `Cart.VB$StateMachine_4_Checkout.MoveNext()` | `Cart.Checkout(int)` |
//!
//! A Visual Basic lambda's name does not hold its method's. Only the IL tells that.
//!
//! The compiler's numbers change when any member is added to the type. These count only what
//! would otherwise have the same name, so that two builds can be compared.

use super::{Lambda, MethodName, compiled_name, member_path, or_parameters};
use crate::metadata::{Metadata, table, token};
use crate::signature::Generics;
use crate::spelling::angled;
use std::borrow::Cow;

/// `<Total>b__2_0` has the origin `Total` and the tail `b__2_0`.
fn split(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix('<')?.rsplit_once('>')
}

/// The name of the method that a state machine was made of, with `-` for any `.`.
fn machine_origin(type_name: &str) -> Option<&str> {
    match type_name.strip_prefix("VB$StateMachine_") {
        Some(rest) => rest.split_once('_')?.1.split('`').next(),
        None => {
            split(type_name).filter(|(_, tail)| tail.starts_with('d')).map(|(origin, _)| origin)
        }
    }
}

/// What to call a lambda or a local function, and the compiler's numbers for it.
fn nested_function(tail: &str) -> Option<(&str, &str)> {
    match tail.strip_prefix("b__") {
        Some(numbers) => Some(("lambda", numbers)),
        None => tail.strip_prefix("g__")?.split_once('|'),
    }
}

/// Top-level statements are in `<Main>$`.
fn plain(name: &str) -> &str {
    if name == "<Main>$" { "Main" } else { name }
}

/// As far as an event's text tells: the type that the author wrote, and the path of a method in it.
/// Without metadata there is nothing to count, so a lambda keeps the compiler's numbers.
pub(crate) fn from_text(owner: &str, name: &str) -> Option<(String, String)> {
    let (path, arguments) = owner.split_at(owner.find('[').unwrap_or(owner.len()));
    let (outer, class) = path.rsplit_once('+').unwrap_or(("", path));
    // The type arguments of a generic method are its class's too.
    let arguments = if class.contains('`') { "" } else { arguments };
    if let Some(origin) = machine_origin(class).filter(|_| name == "MoveNext") {
        let (outer, origin) = (format!("{outer}{arguments}"), origin.replace('-', "."));
        return from_text(&outer, &origin).or(Some((outer, origin)));
    }
    let author =
        if class.starts_with("<>c") { format!("{outer}{arguments}") } else { owner.to_owned() };
    let (origin, tail) = split(name)?;
    if name == "<Main>$" {
        return Some((author, plain(name).to_owned()));
    }
    let (label, numbers) = nested_function(tail)?;
    let (member, own) = place(class, numbers);
    let number = if tail.starts_with('b') { format!("#{member}_{own}") } else { String::new() };
    Some((author, format!("{}.{label}{number}", plain(origin))))
}

/// The compiler's number for the enclosing member, which is in a function's name or else in its
/// class's, and for the function.
fn place<'a>(class: &'a str, numbers: &'a str) -> (&'a str, &'a str) {
    numbers.split_once('_').unwrap_or_else(|| {
        let scope = class.trim_start_matches("<>c__DisplayClass");
        (scope.split('_').next().unwrap_or(scope), numbers)
    })
}

pub(super) fn type_name(metadata: &Metadata, row: u32) -> Cow<'_, str> {
    metadata.text(table::TYPE_DEF, row, 1).unwrap_or_default()
}

pub(super) fn name_of(metadata: &Metadata, method: u32) -> Cow<'_, str> {
    metadata.text(table::METHOD_DEF, method, 3).unwrap_or_default()
}

/// `None` for a method that has its name from its author, or that has no better one.
pub(super) fn name(metadata: &Metadata, method: u32, generics: &Generics) -> Option<MethodName> {
    let owner = metadata.owner_of_method(method);
    if machine_origin(&type_name(metadata, owner)).is_none() {
        return function(metadata, method, generics);
    }
    let (origin, overload) = origin_of(metadata, owner)?;
    let origin_token = token(table::METHOD_DEF, origin);
    let mut of_type =
        or_parameters(metadata, token(table::TYPE_DEF, owner), generics.of_type.clone());
    let own = metadata.generic_parameters(origin_token).len();
    let of_method = of_type.split_off(of_type.len().saturating_sub(own));
    let of_origin = Generics { of_type, of_method };
    let whole = function(metadata, origin, &of_origin)
        .or_else(|| compiled_name(metadata, origin_token, of_origin))?;
    let member = name_of(metadata, method);
    if member == "MoveNext" {
        return Some(MethodName { part: Some("step"), ..whole });
    }
    if member.ends_with(".MoveNextAsync") {
        return Some(MethodName { part: Some("next"), ..whole });
    }
    let member = member.replace("<>m__Finally", "finally#");
    Some(MethodName {
        path: format!("{}{}.{member}", whole.path, numbered(overload)),
        ..compiled_name(metadata, token(table::METHOD_DEF, method), generics.clone())?
    })
}

/// The first of several needs no number.
pub(super) fn numbered(index: usize) -> String {
    if index == 0 { String::new() } else { format!("#{}", index + 1) }
}

/// The method that starts a state machine, and which of its overloads that is.
fn origin_of(metadata: &Metadata, machine: u32) -> Option<(u32, usize)> {
    let name = type_name(metadata, machine);
    let origin = machine_origin(&name)?;
    let same = |method: &u32| {
        let dashed = |byte| if byte == b'.' { b'-' } else { byte };
        name_of(metadata, *method).bytes().map(dashed).eq(origin.bytes().map(dashed))
    };
    let overloads: Vec<u32> =
        metadata.methods_of(metadata.enclosing_type(machine)?).filter(same).collect();
    // An attribute such as `AsyncStateMachine` ends with the type's name, and no named arguments.
    let ending = format!("{}\0\0", &name[name.rfind('>').unwrap_or(0)..]);
    let index = overloads.iter().position(|&method| {
        overloads.len() == 1
            || metadata.attribute_values(method).any(|value| value.ends_with(ending.as_bytes()))
    })?;
    Some((overloads[index], index))
}

/// The name of a lambda, a local function or an entry point.
fn function(metadata: &Metadata, method: u32, generics: &Generics) -> Option<MethodName> {
    let name = name_of(metadata, method);
    if name.starts_with("_Lambda$__") {
        let compiled = compiled_name(metadata, token(table::METHOD_DEF, method), generics.clone())?;
        return Some(MethodName { lambda: Some(lambda(metadata, method)), ..compiled });
    }
    let (origin, tail) = split(&name)?;
    let mut compiled = compiled_name(metadata, token(table::METHOD_DEF, method), generics.clone())?;
    let owner = metadata.owner_of_method(method);
    let author = if is_closure(metadata, owner) { metadata.enclosing_type(owner)? } else { owner };
    let author_token = token(table::TYPE_DEF, author);

    // A closure's class has the type parameters of the type, then those of the method.
    let mut of_type =
        or_parameters(metadata, token(table::TYPE_DEF, owner), generics.of_type.clone());
    let inherited = metadata.generic_parameters(author_token).len().min(of_type.len());
    let of_method = of_type.split_off(inherited);
    let path =
        member_path(metadata, author_token, plain(origin), &Generics { of_type, of_method })?;
    if origin == "Main" && matches!(tail, "$" | "") {
        // `<Main>` starts an async `Main`, and waits for it.
        return Some(MethodName { path, part: tail.is_empty().then_some("entry"), ..compiled });
    }
    let (label, _) = nested_function(tail)?;
    let index = rank(metadata, author, method, origin, label)?;
    let number = if tail.starts_with('b') { format!("#{}", index + 1) } else { numbered(index) };
    let own = or_parameters(metadata, token(table::METHOD_DEF, method), generics.of_method.clone());
    // A local function gets its captured variables as further parameters.
    compiled.parameters.retain(|parameter| !parameter.contains("<>c__DisplayClass"));
    let lambda = tail.starts_with('b').then(|| lambda(metadata, method));
    Some(MethodName { path: format!("{path}.{label}{number}{}", angled(&own)), lambda, ..compiled })
}

fn lambda(metadata: &Metadata, target: u32) -> Lambda {
    let name = name_of(metadata, target);
    let is_its_machine = |&row: &u32| machine_origin(&type_name(metadata, row)) == Some(&name);
    let machine = metadata.nested_types(metadata.owner_of_method(target)).find(is_its_machine);
    let mut members = machine.into_iter().flat_map(|row| metadata.methods_of(row));
    Lambda {
        target,
        body: members.find(|&row| name_of(metadata, row) == "MoveNext").unwrap_or(target),
    }
}

fn is_closure(metadata: &Metadata, row: u32) -> bool {
    type_name(metadata, row).starts_with("<>c")
}

/// A function's place among those of a type with the same origin and label.
fn rank(metadata: &Metadata, author: u32, method: u32, origin: &str, label: &str) -> Option<usize> {
    let closures = metadata.nested_types(author).filter(|&row| is_closure(metadata, row));
    let mut alike = Vec::new();
    for owner in closures.chain([author]) {
        for candidate in metadata.methods_of(owner) {
            let name = name_of(metadata, candidate);
            let found = split(&name).filter(|(other, _)| *other == origin);
            let Some((_, numbers)) =
                found.and_then(|(_, tail)| nested_function(tail)).filter(|found| found.0 == label)
            else {
                continue;
            };
            let class = type_name(metadata, owner);
            let (member, own) = place(&class, numbers);
            alike.push((member.parse::<u32>().ok(), own.parse::<u32>().ok(), candidate));
        }
    }
    alike.sort_unstable();
    alike.iter().position(|&(.., candidate)| candidate == method)
}
