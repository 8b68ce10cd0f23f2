//! What differs between operating systems. Both sides offer the same names.

#[cfg(unix)]
mod descendants;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
#[expect(unsafe_code, reason = "std has no console events, jobs, drives or shell")]
mod windows;

#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

use std::process::{Command, Stdio};

/// Opens an address with `$BROWSER`, or else with the desktop's browser. It may return only when
/// the browser ends. An error is a sentence for the user.
pub fn open_browser(url: &str) -> Result<(), String> {
    match variable("BROWSER") {
        Some(browser) => open_with(&browser, url),
        None => open_on_desktop(url),
    }
}

fn open_with(browser: &str, url: &str) -> Result<(), String> {
    let mut command = Command::new(browser);
    // In a group of its own, the browser outlives our Ctrl-C.
    in_new_group(command.arg(url));
    match command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status() {
        Ok(status) if status.success() => Ok(()),
        _ => Err(format!("{browser} could not open a browser; open the address yourself")),
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
