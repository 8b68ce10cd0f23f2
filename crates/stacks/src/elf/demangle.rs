//! Turns a linker's name into the one that a programmer wrote.

use cpp_demangle::{DemangleOptions, Symbol};
use flarewalk_recording::Recording;
use std::fmt;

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
    let unversioned = symbol.split('@').next().unwrap_or_default();
    if let Ok(rust) = rustc_demangle::try_demangle(unversioned) {
        return format!("{rust:#}");
    }
    let clone = CLONE_MARKS.iter().filter_map(|mark| unversioned.find(mark)).min();
    let name = &unversioned[..clone.unwrap_or(unversioned.len())];
    // Without the prefix, a C function `f` would be taken for the type `float`.
    name.starts_with("_Z").then(|| cpp(name)).flatten().unwrap_or_else(|| name.to_owned())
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
    fn a_name_too_long_to_spell_out_stays_mangled() {
        let inner = ["P<int, int, int, int>"; 4].join(", ");
        assert_eq!(demangle(nested(2).as_bytes()), format!("f(P<{inner} >*)"));
        let spelt = demangle(nested(10).as_bytes());
        assert!(spelt == nested(10), "a name of {} bytes", spelt.len());
    }
}
