//! Splits a command line as the C runtime does. The system's call for it would load the whole shell.

pub fn split(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let (mut word, mut quoted) = (None::<String>, false);
    let mut letters = line.chars().peekable();
    while let Some(letter) = letters.next() {
        if matches!(letter, ' ' | '\t') && !quoted {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match letter {
            // The program's own name has no escapes.
            '\\' if !words.is_empty() => {
                let count = 1 + std::iter::from_fn(|| letters.next_if_eq(&'\\')).count();
                let escaping = letters.peek() == Some(&'"');
                word.push_str(&"\\".repeat(if escaping { count / 2 } else { count }));
                word.extend(letters.next_if(|_| escaping && count % 2 == 1));
            }
            '"' if quoted && letters.next_if_eq(&'"').is_some() => word.push('"'),
            '"' => quoted = !quoted,
            _ => word.push(letter),
        }
    }
    words.extend(word);
    words
}

#[cfg(test)]
mod tests {
    #[test]
    fn quotes_and_backslashes_follow_the_c_runtime() {
        let line = r#""C:\My App\a.exe"  "" a\\b "c d\\" e\"f "g""h" \\\"i"#;
        let words = [r"C:\My App\a.exe", "", r"a\\b", r"c d\", r#"e"f"#, r#"g"h"#, r#"\"i"#];
        assert_eq!(super::split(line), words);
    }
}
