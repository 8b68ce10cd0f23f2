//! Every parser that we wrote, on mutations of real inputs: no panic, hang or runaway allocation.

#![cfg(unix)]
#![allow(unsafe_code)]

#[path = "../scale/mod.rs"]
mod scale;
#[path = "../support/mod.rs"]
mod support;

mod agent;
mod assemblies;
mod choices;
mod coverage;
mod files;
mod harness;
mod images;
mod libraries;
mod mutate;

/// A short program that does a little of everything, and the flags that record all of it.
const SCENARIO: &str = "faults assorted";
const FLAGS: &str = "--live --heap --native-alloc --async --calls Scenarios.*";

/// The same command, with so little memory that a runaway allocation ends it.
fn confined(sandbox: &support::Sandbox, inner: &std::process::Command) -> std::process::Command {
    let mut command = sandbox.command(&["prlimit", "--data=1500000000", "--core=0"]);
    command.arg(inner.get_program()).args(inner.get_args());
    command
}
