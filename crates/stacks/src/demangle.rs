//! Turns a linker's name into the one that a programmer wrote.

use cpp_demangle::{DemangleOptions, Symbol};
use flarewalk_recording::Recording;
use msvc_demangler::DemangleFlags;
use std::fmt;
use std::time::{Duration, Instant};

/// What compilers append to the pieces and copies that they make of one function.
const CLONE_MARKS: [&str; 9] = [
    ".cold",
    ".part.",
    ".isra.",
    ".constprop.",
    ".lto_priv.",
    ".llvm.",
    ".localalias",
    ".__uniq.",
    ".specialized.",
];

pub fn demangle(symbol: &[u8]) -> String {
    let symbol = String::from_utf8_lossy(symbol);
    if symbol.starts_with('?') {
        return microsoft(&symbol).unwrap_or_else(|| symbol.into_owned());
    }
    let unversioned = symbol.split('@').next().unwrap_or_default();
    if let Ok(rust) = rustc_demangle::try_demangle(unversioned) {
        return format!("{rust:#}");
    }
    let clone = CLONE_MARKS.iter().filter_map(|mark| unversioned.find(mark)).min();
    let name = &unversioned[..clone.unwrap_or(unversioned.len())];
    // Without the prefix, a C function `f` would be taken for the type `float`.
    name.starts_with("_Z").then(|| cpp(name)).flatten().unwrap_or_else(|| name.to_owned())
}

/// This demangler has no limits of its own. It recurses, which at this length fits a stack of 1 MiB.
/// And it copies what a digit refers back to, which can double all its work so far. So it is tried on
/// ever longer parts of the symbol, a few digits apart, and given up when one of those is slow.
fn microsoft(symbol: &str) -> Option<String> {
    const LONGEST: usize = 1024;
    const FREE_DIGITS: usize = 8;
    const DIGITS_APART: usize = 3;
    const SLOW: Duration = Duration::from_millis(2);
    let is_slow = |part: &str| {
        let began = Instant::now();
        drop(msvc_demangler::parse(part));
        began.elapsed() > SLOW
    };
    let ends =
        symbol.match_indices(|c: char| c.is_ascii_digit()).skip(FREE_DIGITS).step_by(DIGITS_APART);
    // A try can also be slow because the thread lost its core.
    if symbol.len() > LONGEST
        || ends.map(|(at, _)| &symbol[..=at]).any(|part| (0..3).all(|_| is_slow(part)))
    {
        return None;
    }
    let flags = DemangleFlags::NO_ACCESS_SPECIFIERS
        | DemangleFlags::NO_FUNCTION_RETURNS
        | DemangleFlags::NO_MEMBER_TYPE
        | DemangleFlags::NO_MS_KEYWORDS
        | DemangleFlags::NO_THISTYPE
        | DemangleFlags::NO_CLASS_TYPE
        | DemangleFlags::SPACE_AFTER_COMMA;
    msvc_demangler::demangle(symbol, flags)
        .ok()
        .filter(|name| name.len() <= Recording::MAX_NAME_BYTES)
}

fn cpp(symbol: &str) -> Option<String> {
    let (mut name, options) = (Bounded(String::new()), DemangleOptions::new().no_return_type());
    Symbol::new(symbol).ok()?.structured_demangle(&mut name, &options).ok()?;
    Some(name.0)
}

/// A symbol refers back to its own parts, so 200 bytes of nested templates can spell out a gigabyte.
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > Recording::MAX_NAME_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn gives_each_function_one_name() {
        for (symbol, name) in [
            ("f", "f"),
            ("parse.part.0.cold", "parse"),
            ("poll@@GLIBC_2.2.5", "poll"),
            ("_ZN4shop4Cart3addEi.isra.0", "shop::Cart::add(int)"),
            ("_Z5twiceIiET_S0_", "twice<int>(int)"),
            ("_ZN4shop4cart3add17h0123456789abcdefE.llvm.123", "shop::cart::add"),
            ("_RNvCs1234_4shop3add", "shop::add"),
            ("_Znot", "_Znot"),
        ] {
            assert_eq!(demangle(symbol.as_bytes()), name);
        }
    }

    /// Of `f(Tn*)`, where `T0` is `int` and each further type is `P<T, T, T, T>` of the one before.
    fn nested(depth: usize) -> String {
        let repeats = (0..depth - 1).map(|inner| format!("S{inner}_").repeat(3) + "E");
        format!("_Z1fP1PI{}iiiiE{}", "S_I".repeat(depth - 1), String::from_iter(repeats))
    }

    #[test]
    fn microsofts_templates_that_double_at_each_level_stay_mangled() {
        let doubling = |depth| {
            format!("?f@@YAX{}H{}@Z", "U?$P@".repeat(depth), "@@0".repeat(depth - 1) + "@@")
        };
        assert_eq!(demangle(doubling(2).as_bytes()), "f(P<P<int>, P<int> >)");
        assert_eq!(demangle(doubling(40).as_bytes()), doubling(40));
    }

    #[test]
    fn a_name_too_long_to_spell_out_stays_mangled() {
        let inner = ["P<int, int, int, int>"; 4].join(", ");
        assert_eq!(demangle(nested(2).as_bytes()), format!("f(P<{inner} >*)"));
        let spelt = demangle(nested(10).as_bytes());
        assert!(spelt == nested(10), "a name of {} bytes", spelt.len());
    }
}
