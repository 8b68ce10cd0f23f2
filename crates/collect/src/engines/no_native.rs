//! Programs without a .NET runtime are sampled with perf events or ptrace, which Windows lacks.

use crate::engine::Engine;
use crate::os::Process;
use crate::problem::Check;
use crate::{Options, Problem};

pub(crate) fn ptrace_exists() -> Result<(), Problem> {
    Err(Problem::NoPtrace)
}

pub(crate) fn checks(_pid: u32) -> Vec<Check> {
    vec![Check { topic: "runtime", result: Err(Problem::NotDotnet), optional: false }]
}

pub(crate) fn attach(process: &Process, _: &Options) -> Result<Box<dyn Engine>, Problem> {
    Err(process.obstacle().unwrap_or(Problem::NotDotnet))
}

pub(crate) fn follow(
    _pid: u32,
    _: &Options,
    _: Option<Blocks>,
) -> Result<Box<dyn Engine>, Problem> {
    Err(Problem::NoPtrace)
}

pub(crate) fn prepare() {}

pub(crate) enum Blocks {}

impl Blocks {
    pub fn open(_: &Options) -> Result<Option<Self>, Problem> {
        Ok(None)
    }

    pub fn variables(&self) -> Vec<(std::ffi::OsString, std::ffi::OsString)> {
        match *self {}
    }
}
