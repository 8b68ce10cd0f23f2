//! What the tests that run real programs share. `docs/development.md` says how to run them.

// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports)]

mod dotnet;
mod gcdump;
mod go;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
mod process;
mod profile;
mod sandbox;

pub use dotnet::{
    Dotnet, each_runtime, each_runtime_alone, runtimes, target, variable, with_one_runtime,
};
pub use gcdump::gcdump;
pub use go::go;
pub use os::exit;
pub use process::{Finished, Launch, Running, eventually};
pub use profile::Profile;
pub use sandbox::{FLAREWALK, Recorded, Sandbox, binary};

/// Each allowance that is made for Wine goes through this, so that none applies on Windows itself.
pub fn under_wine() -> bool {
    cfg!(windows) && std::env::var_os("WINEPREFIX").is_some()
}

/// What one stretch of work can lose to its neighbour or gain from it. A sample gets the CPU time
/// since the last, and under Wine both a poll and the clock can be late by some ticks of 10 ms.
pub fn late_poll_us() -> u64 {
    if under_wine() { 50_000 } else { 0 }
}

/// `Work.Stretch` in the scenarios.
pub fn stretch() -> u64 {
    if under_wine() { 5 } else { 1 }
}

/// Asserts that a figure is within a fraction of the truth.
#[track_caller]
pub fn assert_near(what: &str, measured: u64, truth: u64, tolerance: f64) {
    let error = (measured as f64 - truth as f64) / truth as f64;
    assert!(
        error.abs() <= tolerance,
        "{what} reads {measured}, which is {:+.1}% from {truth}; {:.0}% is allowed",
        error * 100.0,
        tolerance * 100.0
    );
}

/// Asserts that `part` is at least a fraction of a `whole` that is not zero.
#[track_caller]
pub fn assert_share(what: &str, part: u64, whole: u64, least: f64) {
    assert!(
        whole > 0 && part as f64 >= least * whole as f64,
        "{what}: {part} of {whole}, which is under {:.0}%",
        least * 100.0
    );
}

/// Asserts that a text holds a phrase, in any case.
#[track_caller]
pub fn assert_says(text: &str, phrase: &str) {
    assert!(text.to_lowercase().contains(&phrase.to_lowercase()), "no {phrase:?} in:\n{text}");
}
