//! The terminal while `top` has it.

use crossterm::style::{Attribute, Print, SetAttribute};
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, queue};
use flarewalk_formats::printable;
use std::io::{self, Write};
use unicode_width::UnicodeWidthChar;

pub struct Line {
    pub text: String,
    pub is_heading: bool,
}

/// Dropping it puts the terminal back as it was.
pub struct Screen {
    /// Columns and rows at the last drawing.
    size: (u16, u16),
}

impl Screen {
    pub fn take() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self { size: size() };
        execute!(io::stdout(), EnterAlternateScreen, cursor::Hide)?;
        Ok(screen)
    }

    pub fn is_resized(&self) -> bool {
        self.size != size()
    }

    /// What has been typed, without waiting. An error means that the terminal is gone.
    #[cfg(unix)]
    pub fn keys(&self) -> io::Result<Vec<u8>> {
        use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
        use std::os::fd::AsFd;

        let stdin = io::stdin();
        if poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO)? == 0 {
            return Ok(Vec::new());
        }
        let mut keys = [0; 64];
        match nix::unistd::read(&stdin, &mut keys)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            count => Ok(keys[..count].to_vec()),
        }
    }

    /// What has been typed, without waiting, in the bytes that a Unix terminal would send.
    #[cfg(windows)]
    pub fn keys(&self) -> io::Result<Vec<u8>> {
        use crossterm::event::{self, KeyModifiers};
        let mut keys = Vec::new();
        while event::poll(std::time::Duration::ZERO)? {
            if let Some(key) = event::read()?.as_key_press_event()
                && let Some(byte) = key.code.as_char().and_then(|c| u8::try_from(c).ok())
            {
                let control = key.modifiers.contains(KeyModifiers::CONTROL);
                keys.push(if control { byte & 0x1f } else { byte });
            }
        }
        Ok(keys)
    }

    /// Shows the lines that `lines` gives for this many rows.
    pub fn draw(&mut self, lines: impl FnOnce(usize) -> Vec<Line>) -> io::Result<()> {
        self.size = size();
        let (columns, rows) = self.size;
        let (mut lines, mut frame) = (lines(rows.into()).into_iter(), Vec::new());
        for row in 0..rows {
            queue!(frame, cursor::MoveTo(0, row), Clear(ClearType::UntilNewLine))?;
            let Some(Line { text, is_heading }) = lines.next() else { continue };
            let style = if is_heading { Attribute::Bold } else { Attribute::Reset };
            let text = fitted(&printable(&text), columns.into());
            queue!(frame, SetAttribute(style), Print(text), SetAttribute(Attribute::Reset))?;
        }
        io::stdout().write_all(&frame)?;
        io::stdout().flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), cursor::Show, LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}

/// A serial line or a new container's terminal may have no size.
fn size() -> (u16, u16) {
    #[cfg(unix)]
    let size = terminal::window_size().map(|size| (size.columns, size.rows));
    #[cfg(windows)]
    let size = terminal::size();
    size.ok().filter(|&(columns, rows)| columns > 0 && rows > 0).unwrap_or((80, 24))
}

fn fitted(text: &str, columns: usize) -> String {
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < columns
    };
    let start: String = text.chars().take_while(fits).collect();
    if start.len() < text.len() { start + "…" } else { start }
}
