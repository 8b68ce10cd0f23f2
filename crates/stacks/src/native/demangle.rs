//! Turns a linker's name into the one that a programmer wrote.

use cpp_demangle::DemangleOptions;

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
    let cpp = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    cpp.and_then(|cpp| cpp.demangle(&DemangleOptions::new().no_return_type()).ok())
        .unwrap_or_else(|| name.to_owned())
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
}
