//! Shortens names to the width of the terminal. The method is the last part to go.

use flarewalk_query::split_name;
use std::io::{self, IsTerminal};
use std::sync::LazyLock;
use unicode_width::UnicodeWidthStr;

/// For a file or a pipe.
const DEFAULT_COLUMNS: usize = 160;
/// Less than this would tell nothing, so a line runs over instead.
const LEAST_ROOM: usize = 40;

static COLUMNS: LazyLock<usize> = LazyLock::new(|| {
    let asked = std::env::var("COLUMNS").ok().and_then(|text| text.parse().ok());
    let size = || io::stdout().is_terminal().then(crossterm::terminal::size)?.ok();
    match asked.or_else(|| size().map(|(columns, _)| columns.into()).filter(|&it| it > 0)) {
        Some(0) => usize::MAX,
        columns => columns.unwrap_or(DEFAULT_COLUMNS),
    }
});

/// A name for the rest of a line that has `used` columns. What follows two spaces in it is kept.
pub fn to_line(text: &str, used: usize) -> String {
    let (indent, text) = text.split_at(text.len() - text.trim_start().len());
    let (name, ending) = text.split_at(text.find("  ").unwrap_or(text.len()));
    let room = COLUMNS.saturating_sub(used + indent.len() + ending.width());
    format!("{indent}{}{ending}", to_room(name, room.max(LEAST_ROOM)))
}

pub fn to_room(name: &str, room: usize) -> String {
    if name.width() <= room {
        return name.to_owned();
    }
    let (parts, rest) = split_name(name);
    let plain = |part: &&str| match part.find('<') {
        Some(at @ 1..) => format!("{}{}", &part[..at], unqualified(&part[at..])),
        _ => part.to_string(),
    };
    let bare = |part: &&str| match part.find('<').zip(part.rfind('>')) {
        Some((open @ 1.., close)) if close > open + 2 => {
            format!("{}…{}", &part[..=open], &part[close..])
        }
        _ => part.to_string(),
    };
    let (plain, bare): (Vec<_>, Vec<_>) = parts.iter().map(|it| (plain(it), bare(it))).unzip();
    let short = if rest.len() > 2 { "(…)" } else { rest };
    let whole =
        [plain.concat() + &unqualified(rest), plain.concat() + short, bare.concat() + short];
    let endings = (1..bare.len()).map(|from| format!("…{}{short}", bare[from..].concat()));
    let mut forms = whole.into_iter().chain(endings.skip(bare.len().saturating_sub(room)));
    forms.find(|form| form.width() <= room).unwrap_or_else(|| {
        let mut method: String =
            bare.last().into_iter().flat_map(|it| it.chars()).take(room).collect();
        while method.width() >= room && method.pop().is_some() {}
        method + "…"
    })
}

/// Types without their namespaces.
fn unqualified(types: &str) -> String {
    let is_in_name = |letter: char| letter.is_alphanumeric() || "_.:".contains(letter);
    let words = types.split_inclusive(|letter| !is_in_name(letter));
    // A type that is nested in a generic one keeps its dot.
    words
        .map(|word| {
            word.rsplit(['.', ':']).next().filter(|_| !word.starts_with('.')).unwrap_or(word)
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_method_is_the_last_to_go() {
        let name = "Shop.Orders.Cart<Shop.Item>.Add(System.Func<Shop.Item, int>, int)";
        let forms = [
            name,
            "Shop.Orders.Cart<Item>.Add(Func<Item, int>, int)",
            "Shop.Orders.Cart<Item>.Add(…)",
            "Shop.Orders.Cart<…>.Add(…)",
            "…Orders.Cart<…>.Add(…)",
            "…Cart<…>.Add(…)",
            "…Add(…)",
            "Ad…",
        ];
        assert_eq!(forms.map(|form| to_room(name, form.width())), forms);
    }
}
