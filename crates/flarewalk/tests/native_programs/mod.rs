//! Builds the programs in `tests/targets/native`.

#![allow(dead_code, reason = "each test binary uses a part")]

use crate::support::{Launch, Running, Sandbox};

pub const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/targets/native");

/// The flags for perf events, and for ptrace.
pub const ENGINES: [&str; 2] = ["", "--engine ptrace"];

/// Runs each line in a new sandbox, with the sources that it names.
pub fn build(lines: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for line in lines.lines() {
        let is_source = |word: &str| [".c", ".cpp", ".rs"].iter().any(|end| word.ends_with(end));
        let place =
            |word| if is_source(word) { format!("{SOURCES}/{word}") } else { word.to_owned() };
        sandbox.run(&line.split_whitespace().map(place).collect::<Vec<_>>()).success();
    }
    sandbox
}

/// Starts, unprofiled, a program with one spinning thread and one that answers each line.
pub fn serve() -> (Sandbox, Running) {
    let sandbox = build("gcc -O2 -pthread -o bystander bystander.c");
    let mut target = sandbox.command(&["./bystander", "serve"]).start();
    target.ready();
    (sandbox, target)
}
