//! Launches or attaches to a program and records it.
//!
//! One thread polls each engine, whose entries a processor turns into records, and hands segments to
//! a [`Sink`]. Whatever comes from a target is untrusted: the collector may run as root beside it.

#[cfg(target_os = "linux")]
mod arch;
mod attach;
pub mod checks;
mod engine;
mod engines;
pub mod environment;
mod gauge;
mod launch;
mod options;
mod os;
mod problem;
mod profilers;
mod recorder;
mod runtime;
mod saving;
mod sink;

pub use engines::eventpipe;
#[cfg(windows)]
pub use engines::native::guard;
pub use flarewalk_protocol::{Allocations, DEFAULT_RATE_HZ, Exceptions, Settings};
pub use launch::Launched;
pub use options::{Options, Target};
pub use os::{DotnetProcess, command_of, dotnet_processes, release_signals, unpack};
pub use problem::Problem;
pub use recorder::{Outcome, record};
pub use saving::save;
pub use sink::{FLUSH_INTERVAL, Progress, Saved, Sink};
