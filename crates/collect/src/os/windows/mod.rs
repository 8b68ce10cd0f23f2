//! All that is particular to Windows.

#![allow(unsafe_code)]

mod child;
mod command_line;
mod diagnostics_pipe;
mod framework;
mod process;
mod shared_ring;
mod signals;

pub(crate) use child::{exit_code, is_crash, spawn};
pub(crate) use diagnostics_pipe::RuntimeStream;
pub(crate) use process::Process;
pub use process::command_of;
pub(crate) use shared_ring::SharedRing;
pub use signals::release_signals;
pub(crate) use signals::{Heard, Signals};

use crate::problem::Check;
use flarewalk_stacks::{AddressSpace, ImageCache, Locator, Memory};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// Windows has no low limit on open files.
pub(crate) fn raise_file_limit() {}

/// A service must not load a library that an administrator's unelevated programs could replace.
pub(crate) fn data_folder() -> Option<PathBuf> {
    let programs =
        std::env::var_os("ProgramW6432").filter(|_| flarewalk_protocol::is_elevated())?;
    Some(Path::new(&programs).join("Flarewalk"))
}

/// Where to listen, under a name that is unique in a folder of this user's. All users' pipes are
/// in one place, so the folder becomes part of the name.
pub(crate) fn socket_path(folder: &Path, name: &str) -> PathBuf {
    let folder = crc32fast::hash(folder.as_os_str().as_encoded_bytes());
    format!(r"\\.\pipe\flarewalk-{folder:08x}-{name}").into()
}

/// The code of a process. Its agent hands over nothing, since the collector can open it.
pub(crate) fn space(
    pid: u32,
    _: Option<File>,
    images: ImageCache,
    locator: Option<Locator>,
) -> AddressSpace {
    let memory = flarewalk_windows::Process::open(pid).ok();
    let read = memory.map(|memory| -> Memory { Rc::new(move |at, out| memory.read(at, out)) });
    AddressSpace::with_memory(pid, read, images, locator)
}

/// The CPU time of this process.
pub(crate) fn own_cpu_ns() -> u64 {
    flarewalk_windows::Process::current().cpu_ns()
}

pub(crate) fn optional_checks() -> Vec<Check> {
    Vec::new()
}

pub(crate) fn terms(_pid: u32) -> Result<flarewalk_protocol::Terms, crate::Problem> {
    Ok(Default::default())
}

pub(crate) fn agent_limits(_pid: u32) -> Vec<Check> {
    Vec::new()
}

/// Here the agent takes its samples without signals.
pub(crate) struct Pacer;

impl Pacer {
    pub fn new(_pid: u32, _rate_hz: u32) -> Self {
        Self
    }

    pub fn pace(&mut self, _heard: Option<impl Iterator<Item = u32>>) {}
}

pub(crate) fn spare_address_space(_: &mut std::process::Command) {}

pub(crate) fn survives_attach(_pid: u32) -> Result<bool, crate::Problem> {
    Ok(true)
}

/// Windows does not get its resident memory sorted into parts.
pub(crate) fn footprint(
    _: u32,
    _: Option<Memory>,
    _: &[std::ops::Range<u64>],
) -> Option<flarewalk_recording::Footprint> {
    None
}
