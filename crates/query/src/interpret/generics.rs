//! Gives the instantiations of a generic method one frame.
//!
//! A frame tells its definition's name. Where it does not, as in an old or an imported recording,
//! names that differ only as their type arguments do are taken for one method.

use crate::Pattern;
use flarewalk_recording::{Frame, FrameId, FrameKind, ModuleId, Recording};
use rustc_hash::FxHashMap;

/// Names are compared with no more overloads than this, and have no more type arguments.
const MAX_OVERLOADS: usize = 32;
const MAX_ARGUMENTS: usize = 32;

pub fn merge(recording: &mut Recording, patterns: &[Pattern]) {
    let names = definitions(&recording.frames);
    let frames = &mut recording.frames;
    let mut ids: FxHashMap<_, FrameId> = FxHashMap::default();
    // Two frames can have one name: recorders differ in what else they tell, and offsets get names afterwards.
    for (id, frame) in (0..).zip(&*frames).filter(|(_, frame)| frame.module.is_some()) {
        ids.entry((frame.module, frame.name.clone())).or_insert(id);
    }
    let merged = (0..).zip(names).map(|(id, name): (FrameId, _)| {
        let frame = frames[id as usize].clone();
        let is_named =
            |name: &String| patterns.iter().any(|it| it.matches(&frame.name) && !it.matches(name));
        let Some(name) = name.filter(|name| !is_named(name)) else {
            return ids.get(&(frame.module, frame.name)).copied().unwrap_or(id);
        };
        *ids.entry((frame.module, name.clone())).or_insert_with(|| {
            frames.push(Frame { name, definition: None, ..frame });
            frames.len() as FrameId - 1
        })
    });
    let merged: Vec<_> = merged.collect();
    let catchers = recording.exceptions.iter_mut().filter_map(|throw| throw.catcher.as_mut());
    for frame in recording.stacks[1..].iter_mut().map(|entry| &mut entry.frame).chain(catchers) {
        *frame = merged[*frame as usize];
    }
}

/// For each frame of generic code, the name that it shares.
fn definitions(frames: &[Frame]) -> Vec<Option<String>> {
    let mut names: Vec<_> = frames.iter().map(|frame| frame.definition.clone()).collect();
    let mut families = FxHashMap::<(ModuleId, Vec<&str>), Vec<Method>>::default();
    let defined =
        frames.iter().filter_map(|frame| Some((frame, frame.definition.as_deref()?, None)));
    let others = frames.iter().enumerate().filter(|(_, frame)| frame.definition.is_none());
    for (frame, text, id) in
        defined.chain(others.map(|(id, frame)| (frame, &*frame.name, Some(id))))
    {
        let module = frame.module.filter(|_| frame.kind() == FrameKind::Managed);
        let Some((module, name)) = module.and_then(|module| Some((module, Name::parse(text)?)))
        else {
            continue;
        };
        let family = families.entry((module, name.between.clone())).or_default();
        let is_it = |method: &&mut Method| match id {
            Some(_) => method.first.becomes(&name) || name.becomes(&method.first),
            None => method.first.text == text,
        };
        let has_room = family.len() < MAX_OVERLOADS;
        match family.iter_mut().find(is_it) {
            Some(method) => method.members.extend(id.map(|id| (id, name))),
            None if has_room => {
                let members = Vec::from_iter(id.map(|id| (id, name.clone())));
                family.push(Method { first: name, is_defined: id.is_none(), members });
            }
            None => {}
        }
    }
    for method in
        families.into_values().flatten().filter(|it| it.is_defined || it.members.len() > 1)
    {
        let name = method.name();
        method.members.iter().for_each(|(id, _)| names[*id] = Some(name.clone()));
    }
    names
}

struct Method<'a> {
    first: Name<'a>,
    is_defined: bool,
    members: Vec<(usize, Name<'a>)>,
}

impl Method<'_> {
    /// Shared code has its type parameters' names already. Any others are made up.
    fn name(&self) -> String {
        let first = &self.first;
        if self.is_defined {
            return first.text.to_owned();
        }
        let members = || self.members.iter().map(|(_, name)| name);
        let parameter = |at: usize| {
            let told = members().map(|name| name.arguments[at]).find(|it| is_type_parameter(it));
            let number =
                if first.arguments.len() > 1 { (at + 1).to_string() } else { String::new() };
            told.map_or(format!("T{number}"), str::to_owned)
        };
        let arguments: Vec<_> = (0..first.arguments.len()).map(parameter).collect();
        let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
        let parameters = first.parameters.iter().enumerate().map(|(at, &text)| {
            let varies = members().any(|name| name.parameters[at] != text);
            if varies { substitute(text, &first.arguments, &arguments) } else { text.to_owned() }
        });
        let path = first
            .between
            .iter()
            .zip(arguments.iter().chain(&[""]))
            .flat_map(|(one, other)| [*one, other]);
        format!(
            "{}({}){}",
            path.collect::<String>(),
            parameters.collect::<Vec<_>>().join(", "),
            first.ending
        )
    }
}

/// By .NET's custom, such as `T` and `TKey`.
fn is_type_parameter(text: &str) -> bool {
    let rest = text.strip_prefix('T').filter(|rest| rest.chars().all(char::is_alphanumeric));
    rest.is_some_and(|rest| !rest.starts_with(char::is_lowercase))
}

#[derive(Clone)]
struct Name<'a> {
    text: &'a str,
    /// The path before, between and after its type arguments.
    between: Vec<&'a str>,
    arguments: Vec<&'a str>,
    parameters: Vec<&'a str>,
    ending: &'a str,
}

impl<'a> Name<'a> {
    /// `None` without type arguments. A bracket after a dot starts a name of the compiler's.
    fn parse(text: &'a str) -> Option<Self> {
        let (mut between, mut arguments, mut parameters) = (Vec::new(), Vec::new(), Vec::new());
        let (mut depth, mut from, mut list) = (0u32, 0, None);
        for (at, letter) in text.bytes().enumerate() {
            match (letter, depth, list) {
                (b'<', 0, _) if at > 0 && !text[..at].ends_with('.') => {
                    between.push(&text[from..=at]);
                    (from, list) = (at + 1, Some(b'>'));
                }
                (b'(', 0, _) => {
                    between.push(&text[from..at]);
                    (from, list) = (at + 1, Some(b')'));
                }
                (b',', 1, Some(b'>')) => {
                    arguments.push(&text[from..at]);
                    between.push(", ");
                    from = at + 1 + usize::from(text[at..].starts_with(", "));
                }
                (b'>', 1, Some(b'>')) => {
                    arguments.push(&text[from..at]);
                    (from, list) = (at, None);
                }
                (b',' | b')', 1, Some(b')')) => {
                    parameters.push(text[from..at].trim_start());
                    from = at + 1;
                    if letter == b')' {
                        let is_generic = (1..=MAX_ARGUMENTS).contains(&arguments.len());
                        return is_generic.then(|| Self {
                            text,
                            between,
                            arguments,
                            parameters,
                            ending: &text[from..],
                        });
                    }
                }
                _ => {}
            }
            depth = (depth + u32::from(b"<[(".contains(&letter)))
                .saturating_sub(b">])".contains(&letter).into());
        }
        None
    }

    /// Whether the other's type arguments explain all in which its parameters differ.
    fn becomes(&self, other: &Self) -> bool {
        let explains = |(ours, theirs): (&&str, &&str)| {
            ours == theirs || substitute(ours, &self.arguments, &other.arguments) == *theirs
        };
        (self.ending, self.arguments.len(), self.parameters.len())
            == (other.ending, other.arguments.len(), other.parameters.len())
            && self.parameters.iter().zip(&other.parameters).all(explains)
    }
}

/// Replaces whole types.
fn substitute(mut text: &str, old: &[&str], new: &[&str]) -> String {
    let is_in_word = |letter: char| letter.is_alphanumeric() || "._".contains(letter);
    let mut result = String::new();
    while let Some(letter) = text.chars().next() {
        let starts = |old: &&str| {
            !old.is_empty()
                && text.strip_prefix(old).is_some_and(|rest| !rest.starts_with(is_in_word))
        };
        match old.iter().position(starts).filter(|_| !result.ends_with(is_in_word)) {
            Some(at) => (_, text) = (result.push_str(new[at]), &text[old[at].len()..]),
            None => (_, text) = (result.push(letter), &text[letter.len_utf8()..]),
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(names: &[&str]) -> Vec<String> {
        let frame =
            |name: &&str| Frame { name: (*name).into(), module: Some(0), ..Frame::default() };
        let frames: Vec<_> = names.iter().map(frame).collect();
        definitions(&frames)
            .into_iter()
            .zip(frames)
            .map(|(name, frame)| name.unwrap_or(frame.name))
            .collect()
    }

    #[test]
    fn names_alone_tell_instantiations_from_overloads() {
        let heavy = [
            "W.Heavy<int>(int, int)",
            "W.Heavy<double>(int, double)",
            "W.Heavy<TItem>(int, TItem)",
        ];
        assert_eq!(merged(&heavy), ["W.Heavy<TItem>(int, TItem)"; 3]);
        let maps = ["Map<int, A.B<long>>.Add(A.B<long>[])", "Map<byte, int[,]>.Add(int[,][])"];
        assert_eq!(merged(&maps), ["Map<T1, T2>.Add(T2[])"; 2]);
        let apart =
            ["W.Put<int>(int)", "W.Put<long>(string)", "W.<>c.Run()", "W.<Run>d__1.Dispose()"];
        assert_eq!(merged(&apart), apart);
    }
}
