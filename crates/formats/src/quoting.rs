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

/// A string for PowerShell. It is all ASCII, since a pipe is read in the console's code page.
pub fn powershell(text: &str) -> String {
    let spell = |unit: u16| match u8::try_from(unit).map(char::from) {
        Ok('\'') => "''".to_owned(),
        Ok(letter @ ' '..='~') => letter.to_string(),
        _ => format!("' + [char]0x{unit:X} + '"),
    };
    format!("'{}'", text.encode_utf16().map(spell).collect::<String>())
}

/// The inside of `set "…"` in a batch file, where `%` starts a variable. The file is read in the
/// console's code page, so a user's folder with other letters in it is left for cmd to fill in.
pub fn batch(text: &str) -> String {
    let quote = |text: &str| text.replace('%', "%%").replace(['"', '\r', '\n'], "");
    match std::env::var("LOCALAPPDATA").ok().filter(|folder| !folder.is_ascii()) {
        Some(folder) => text.split(&folder).map(quote).collect::<Vec<_>>().join("%LOCALAPPDATA%"),
        None => quote(text),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_shells_get_a_path_as_text() {
        let path = r"C:\O'Neil’s $x 100%\é";
        assert_eq!(
            powershell(path),
            r"'C:\O''Neil' + [char]0x2019 + 's $x 100%\' + [char]0xE9 + ''"
        );
        assert_eq!(batch(path), r"C:\O'Neil’s $x 100%%\é");
    }
}
