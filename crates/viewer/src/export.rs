//! The viewer, the query engine and a recording as one HTML file.

use crate::Opening;
use crate::page::{BODY, ENGINE, HEAD, SCRIPT, STYLE};
use base64::prelude::{BASE64_STANDARD, Engine};
use flarewalk_recording::Recording;
use std::io::{self, Write};

const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline' 'wasm-unsafe-eval'; \
                      style-src 'unsafe-inline'; img-src data:";

/// Writes a page that needs no server and no network.
pub fn write_html(
    recording: &Recording,
    name: &str,
    opening: &Opening,
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, r#"{HEAD}<meta http-equiv="Content-Security-Policy" content="{POLICY}">"#)?;
    write!(out, "<style>{STYLE}</style>{BODY}")?;
    let about = serde_json::json!({ "name": name, "fragment": opening.fragment() });
    Elements { class: "about", out }.write_all(about.to_string().as_bytes())?;
    Elements { class: "engine", out }.write_all(ENGINE)?;
    recording.write(Elements { class: "recording", out })?;
    writeln!(out, "<script>{SCRIPT}</script>")?;
    out.flush()
}

/// Makes an element of each write, since a browser's strings are limited. In base 64, nothing that
/// the recording holds can be taken for markup.
struct Elements<'a, W> {
    class: &'static str,
    out: &'a mut W,
}

impl<W: Write> Write for Elements<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (class, text) = (self.class, BASE64_STANDARD.encode(bytes));
        writeln!(self.out, r#"<script type="text/plain" class="{class}">{text}</script>"#)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use flarewalk_recording::{Builder, FrameKind};

    #[test]
    fn no_name_appears_in_the_markup() {
        let (mut builder, mut html) = (Builder::default(), Vec::new());
        builder.frame("</script><script>alert(1)</script><!--", None, FrameKind::Managed);
        super::write_html(
            &builder.finish().unwrap(),
            "</script>alert(1)",
            &Default::default(),
            &mut html,
        )
        .unwrap();
        assert!(!String::from_utf8(html).unwrap().contains("alert(1)"));
    }

    #[test]
    fn the_engine_is_small_enough_to_commit() {
        assert!(super::ENGINE.starts_with(b"\0asm") && super::ENGINE.len() < 1_500_000);
    }
}
