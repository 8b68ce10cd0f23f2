//! What to record, and how.

use flarewalk_protocol::Settings;
use std::ffi::OsString;
use std::time::Duration;

pub enum Target {
    /// A program and its arguments.
    Launch(Vec<OsString>),
    Attach(u32),
    /// The next program that starts with the variables of [`environment::resident`].
    /// On Windows it may also run under the account that is named.
    Wait {
        account: Option<String>,
    },
}

pub struct Options {
    pub settings: Settings,
    /// Sample from outside, even a program that has a .NET runtime.
    pub ptrace: bool,
    /// Nothing is kept of this first stretch. The duration counts from its end.
    pub delay: Duration,
    pub duration: Option<Duration>,
    pub withhold_messages: bool,
    /// Store the text of source files.
    pub embed_source: bool,
    /// The agent's shared library.
    pub agent: &'static [u8],
    /// The library that a native program preloads for `--native-alloc`.
    pub malloc_hook: &'static [u8],
}
