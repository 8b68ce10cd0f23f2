//! What the tests that run real programs share. `docs/development.md` says how to run them.

// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports)]

mod dotnet;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
mod process;
mod profile;
mod sandbox;

pub use dotnet::{
    Dotnet, each_runtime, each_runtime_alone, runtimes, target, variable, with_one_runtime,
};
pub use os::{LATE_LOOK_US, STRETCH, exit};
pub use process::{Finished, Launch, Running, eventually};
pub use profile::Profile;
pub use sandbox::{FLAREWALK, Recorded, Sandbox, binary};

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
