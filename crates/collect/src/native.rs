//! Sampling from outside, for programs without a .NET runtime.
//
// NATIVE ENGINEER: this file, launch.rs and ptrace/ are yours from here on, and so is the line
// `mod ptrace;` in lib.rs. Implement recorder::Source over subject::Subject (agents/ does the same;
// account.rs, Space::set_libraries and Space::walk do the rest), and add it to the sources in
// launch::start. `options.ptrace` is `--engine ptrace`. Delete this note.

use crate::recorder::Source;
use crate::{Options, Problem, os};

pub(crate) fn attach(
    process: &os::Process,
    _options: &Options,
) -> Result<Box<dyn Source>, Problem> {
    Err(Problem::Refused {
        pid: process.pid,
        reason: "it has no .NET runtime; `flarewalk ps` lists the processes that do".into(),
    })
}
