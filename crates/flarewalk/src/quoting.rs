//! Quotes text for the programs that will read it.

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
