//! Respells the names in the runtime's events as C# writes them.
//!
//! Events name types as reflection or IL does: ``Shop.Cart`1+Line[System.Int64]``, or
//! ``class Shop.Cart`1<int64>``. This serves where there is no metadata to read.

use crate::metadata::MAX_DEPTH;

/// C#'s keyword for a type, given its full name or its name in IL.
pub fn keyword(name: &str) -> Option<&'static str> {
    Some(match name {
        "System.Void" => "void",
        "System.Boolean" => "bool",
        "System.Char" | "wchar" => "char",
        "System.SByte" | "int8" => "sbyte",
        "System.Byte" | "uint8" => "byte",
        "System.Int16" | "int16" => "short",
        "System.UInt16" | "uint16" => "ushort",
        "System.Int32" | "int32" => "int",
        "System.UInt32" | "uint32" => "uint",
        "System.Int64" | "int64" => "long",
        "System.UInt64" | "uint64" => "ulong",
        "System.Single" | "float32" => "float",
        "System.Double" | "float64" => "double",
        "System.Decimal" => "decimal",
        "System.IntPtr" => "nint",
        "System.UIntPtr" => "nuint",
        "System.String" => "string",
        "System.Object" => "object",
        _ => return None,
    })
}

/// Joins the parts of a nested name, outermost first, giving each its share of the type arguments.
pub(crate) fn instantiate<'a>(
    parts: impl IntoIterator<Item = &'a str>,
    mut arguments: &[String],
) -> String {
    let mut spelled = Vec::new();
    for part in parts {
        let arity = part
            .rsplit_once('`')
            .and_then(|(name, arity)| Some((name, arity.parse::<usize>().ok()?)));
        spelled.push(match arity {
            Some((name, arity)) => {
                let own = arguments.split_off(..arity.min(arguments.len())).unwrap_or_default();
                format!("{name}{}", angled(own))
            }
            None => part.to_owned(),
        });
    }
    let name = spelled.join(".") + &angled(arguments);
    match name.strip_prefix("System.Nullable<").and_then(|rest| rest.strip_suffix('>')) {
        Some(inner) => format!("{inner}?"),
        None => keyword(&name).map_or(name, str::to_owned),
    }
}

pub(crate) fn angled(arguments: &[String]) -> String {
    if arguments.is_empty() { String::new() } else { format!("<{}>", arguments.join(", ")) }
}

/// An array type. C# writes the outer rank first: an array of `int[,]` is `int[][,]`.
pub(crate) fn array(element: &str, rank: u32) -> String {
    let (base, ranks) = element.split_at(element.trim_end_matches(['[', ',', ']']).len());
    format!("{base}[{}]{ranks}", ",".repeat(rank.clamp(1, 32) as usize - 1))
}

pub fn type_name(text: &str) -> String {
    respell(text, 0)
}

/// A field that the compiler made for a property, a parameter or a local variable goes by that.
pub fn field(name: &str) -> &str {
    match name.strip_prefix('<').and_then(|rest| rest.split_once('>')) {
        Some(("", "4__this")) => "this",
        Some((written, _)) if !written.is_empty() => written,
        _ => name,
    }
}

/// A method, from the three texts of a method event. The signature reads `void  (int32,bool)`.
pub fn method(owner: &str, name: &str, signature: &str) -> String {
    let list =
        signature.split_once("  (").and_then(|(_, rest)| rest.strip_suffix(')')).unwrap_or("");
    let mut parameters: Vec<String> = split(list).map(type_name).collect();
    let written = crate::names::written::from_text(owner, name);
    if written.is_some() {
        parameters.retain(|parameter| !parameter.contains("<>c__DisplayClass"));
        // A state machine does not tell the parameters of the method that it was made of.
        parameters.extend((name == "MoveNext").then(|| "…".to_owned()));
    }
    let (owner, name) = written.as_ref().map_or((owner, name), |(owner, name)| (owner, name));
    let owner =
        if matches!(owner, "" | "dynamicClass") { String::new() } else { owner_name(owner) + "." };
    format!("{owner}{name}({})", parameters.join(", "))
}

/// A method from one text, such as `void [Shop] Shop.Cart::Add(int32)[Optimized]`.
pub fn qualified_method(text: &str) -> String {
    let Some((head, rest)) = text.split_once("::") else { return text.to_owned() };
    let owner = head.rsplit_once("] ").map_or(head, |(_, owner)| owner);
    let (name, list) = rest.split_once('(').unwrap_or((rest, ""));
    let list = list.rsplit_once(')').map_or(list, |(list, _)| list);
    method(owner, name, &format!("  ({list})"))
}

/// Methods of `string` are listed under `System.String`, as the documentation does.
fn owner_name(text: &str) -> String {
    if keyword(text).is_some() { text.to_owned() } else { type_name(text) }
}

fn respell(text: &str, depth: usize) -> String {
    let mut text = text.trim();
    for prefix in ["value class ", "valuetype ", "class "] {
        text = text.strip_prefix(prefix).unwrap_or(text);
    }
    if depth > MAX_DEPTH {
        return "…".to_owned();
    } else if let Some(target) = text.strip_suffix('&') {
        return format!("ref {}", respell(target, depth + 1));
    } else if let Some(target) = text.strip_suffix('*') {
        return respell(target, depth + 1) + "*";
    } else if let Some(size) = text.strip_prefix("unsigned int") {
        return respell(&format!("uint{size}"), depth + 1);
    }
    let mut arguments = Vec::new();
    if let Some((head, list)) = last_group(text) {
        if list.bytes().all(|byte| matches!(byte, b',' | b'*' | b'0' | b'.')) {
            return array(&respell(head, depth + 1), list.matches(',').count() as u32 + 1);
        } else if head.contains('`') {
            arguments = split(list).map(|argument| respell(argument, depth + 1)).collect();
            text = head;
        }
    }
    match text {
        "System.__Canon" => "T".to_owned(),
        // A dynamic method's signature holds a type by its address, which differs from run to run.
        _ if text.starts_with("pMT: ") => "?".to_owned(),
        _ if text.starts_with('!') => format!("T{}", text.trim_start_matches('!')),
        _ => instantiate(text.split(['+', '/']), &arguments),
    }
}

/// Splits `head[list]` or `head<list>`.
fn last_group(text: &str) -> Option<(&str, &str)> {
    text.ends_with([']', '>']).then_some(())?;
    let mut depth = 0;
    let open = text.rfind(|letter| {
        depth += nesting(letter);
        depth == 0
    })?;
    Some((&text[..open], &text[open + 1..text.len() - 1]))
}

fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let items = list.split(move |letter| {
        depth += nesting(letter);
        letter == ',' && depth == 0
    });
    items.filter(|item| !item.is_empty())
}

fn nesting(letter: char) -> i32 {
    match letter {
        '[' | '<' | '(' => 1,
        ']' | '>' | ')' => -1,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_read_as_csharp() {
        for (text, expected) in [
            ("System.Byte[]", "byte[]"),
            ("System.Int32[,][]", "int[][,]"),
            ("Shop.Cart`1+Line[System.Int64]", "Shop.Cart<long>.Line"),
            (
                "A.Map`2+Entry[System.String,A.List`1[System.__Canon]][]",
                "A.Map<string, A.List<T>>.Entry[]",
            ),
            ("value class System.Nullable`1<int32>", "int?"),
            ("Program+<>c__DisplayClass0_0", "Program.<>c__DisplayClass0_0"),
        ] {
            assert_eq!(type_name(text), expected);
        }
    }

    #[test]
    fn what_the_compiler_made_names_its_origin() {
        for (owner, name, expected) in [
            ("Shop.Cart`1+<Pay>d__4[System.Int64]", "MoveNext", "Shop.Cart<long>.Pay(…)"),
            ("Shop.Cart+<>c__DisplayClass2_0", "<Total>b__1", "Shop.Cart.Total.lambda#2_1()"),
            ("Shop.Cart+<>c+<<Total>b__2_0>d", "MoveNext", "Shop.Cart.Total.lambda#2_0(…)"),
            ("Program", "<<Main>$>g__Sum|0_0", "Program.Main.Sum()"),
            ("Program+<<Main>$>d__0", "MoveNext", "Program.Main(…)"),
            ("Shop.Cart+<>c", ".cctor", "Shop.Cart.<>c..cctor()"),
        ] {
            assert_eq!(method(owner, name, "void  ()"), expected);
        }
    }

    #[test]
    fn methods_read_as_csharp() {
        let signature = "instance void  (int32&,class A.Map`2<int64,class System.String>)";
        assert_eq!(
            method("Shop.Cart", "Add", signature),
            "Shop.Cart.Add(ref int, A.Map<long, string>)"
        );
        assert_eq!(method("dynamicClass", "Made", "int32  ()"), "Made()");
        assert_eq!(method("", "Rule", "int32  (pMT: 0x7f8d9c0228a0,int32)"), "Rule(?, int)");
        assert_eq!(
            qualified_method("void [Shop] Shop.Cart::Add(int32)[Optimized]"),
            "Shop.Cart.Add(int)"
        );
    }
}
