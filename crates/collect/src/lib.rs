//! Launches or attaches to a program and records it.
//!
//! One thread owns the [`Builder`](flarewalk_recording::Builder) and polls each source of stacks.
//! A source keeps a `Subject` for each process, which holds its code and its threads' accounts.
//! Whatever comes from a target is untrusted: the collector may run as root beside it.

mod account;
mod agents;
mod attach;
pub mod checks;
pub mod environment;
pub mod eventpipe;
mod launch;
mod ledger;
#[cfg(target_os = "linux")]
mod native;
mod os;
mod problem;
mod recorder;
mod subject;
#[cfg(target_os = "linux")]
mod tracer;
pub mod unpack;

pub use flarewalk_protocol::{Allocations, DEFAULT_RATE_HZ, Settings};
pub use launch::Launched;
pub use os::{DotnetProcess, command_of, dotnet_processes, release_signals};
pub use problem::Problem;
pub use recorder::{Outcome, Progress, Sink, record};

#[cfg(windows)]
use os::native;
use std::ffi::OsString;
use std::time::Duration;

pub enum Target {
    /// A program and its arguments.
    Launch(Vec<OsString>),
    Attach(u32),
    /// The next program that starts with the variables of [`environment::resident`].
    Wait,
}

pub struct Options {
    pub settings: Settings,
    /// Sample from outside, even a program that has a .NET runtime.
    pub ptrace: bool,
    pub duration: Option<Duration>,
    pub withhold_messages: bool,
    /// Store the text of source files.
    pub embed_source: bool,
    /// The agent's shared library.
    pub agent: &'static [u8],
}
