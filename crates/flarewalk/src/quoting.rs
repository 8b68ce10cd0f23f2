//! Quotes text for the programs that will read it.

/// One word for the shells of this system. A Windows file name cannot hold a double quote.
pub fn word(text: &str) -> String {
    let plain = |letter: char| letter.is_alphanumeric() || r"_-./:+\".contains(letter);
    match cfg!(windows) {
        true if !text.is_empty() && text.chars().all(plain) => text.to_owned(),
        true => format!("\"{text}\""),
        false => shell(text),
    }
}

/// A literal string for PowerShell, which takes curly quotes for straight ones.
pub fn powershell(text: &str) -> String {
    let doubled = |text: String, quote: char| text.replace(quote, &format!("{quote}{quote}"));
    format!("'{}'", "'‘’‚‛".chars().fold(text.to_owned(), doubled))
}

/// The inside of `set "…"` in a batch file, where `%` starts a variable.
pub fn batch(text: &str) -> String {
    text.replace('%', "%%").replace(['"', '\r', '\n'], "")
}

/// One word for a POSIX shell.
pub fn shell(text: &str) -> String {
    let plain = |letter: char| letter.is_alphanumeric() || "_-./:,+@=".contains(letter);
    if !text.is_empty() && text.chars().all(plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// The inside of a double-quoted string in a systemd unit, where `%` starts a specifier.
pub fn systemd(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('%', "%%")
}

/// The inside of a double-quoted string in a Dockerfile, where `$` starts a variable.
pub fn dockerfile(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$").replace('\n', " ")
}
