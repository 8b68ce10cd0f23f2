//! The namespace and the type within a method's name.

use flarewalk_recording::{Frame, FrameKind};

/// The parts of a name up to its parameters, each with the `.` or `::` that follows it, and the rest.
pub fn split_name(name: &str) -> (Vec<&str>, &str) {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0u32);
    let mut end = name.len();
    for (at, letter) in name.char_indices() {
        match letter {
            '(' if depth == 0 && at > start && !name[start..].starts_with("operator()") => {
                end = at;
                break;
            }
            '<' | '[' | '(' | '{' => depth += 1,
            '>' | ']' | ')' | '}' => depth = depth.saturating_sub(1),
            // The name of a constructor starts with a dot.
            '.' | ':'
                if depth == 0 && at > start && (letter == '.' || name[..at].ends_with(':')) =>
            {
                parts.push(&name[start..=at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    parts.push(&name[start..end]);
    (parts, &name[end..])
}

/// A frame's namespace, and its type with that. `None` for a function that is in neither.
pub(crate) fn scopes(frame: &Frame) -> Option<[&str; 2]> {
    let is_scoped = frame.kind() == FrameKind::Managed || frame.name.contains("::");
    let (parts, _) = Some(split_name(&frame.name)).filter(|it| is_scoped && it.0.len() > 1)?;
    let counts = match frame.type_parts as usize {
        // A name alone does not tell a nested type from a namespace.
        0 => {
            let method =
                parts.iter().position(|it| it.contains('#')).map_or(parts.len(), |at| at.max(2))
                    - 1;
            [method - 1, method]
        }
        own => [frame.namespace_parts as usize, own.saturating_add(frame.namespace_parts as usize)],
    };
    Some(counts.map(|count| {
        let len = parts[..count.min(parts.len() - 1)].iter().map(|part| part.len()).sum();
        frame.name[..len].trim_end_matches(['.', ':'])
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_metadata_tells_nested_types_and_a_bare_name_is_guessed_at() {
        let of = |name: &str, namespace_parts, type_parts| {
            let frame =
                Frame { name: name.into(), namespace_parts, type_parts, ..Frame::default() };
            scopes(&frame).map(|it| it.join(" "))
        };
        assert_eq!(
            of("A.B.Cart.Line<X.Y>.Sum.Round(C.D)", 2, 2).unwrap(),
            "A.B A.B.Cart.Line<X.Y>"
        );
        assert_eq!(of("Program.Main(string[])", 0, 1).unwrap(), " Program");
        assert_eq!(of("A.Cart..ctor()", 0, 0).unwrap(), "A A.Cart");
        assert_eq!(of("A.Cart.Sum.lambda#1(int)", 0, 0).unwrap(), "A A.Cart");
        assert_eq!(of("std::vector<a::b>::push_back(int)", 0, 0).unwrap(), "std std::vector<a::b>");
        assert_eq!(of("lambda_method1(A.B)", 0, 0), None);
    }
}
