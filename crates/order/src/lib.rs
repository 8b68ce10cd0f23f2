//! Linker order files from a run of an instrumented program.
//!
//! A [`Capture`] runs the program with the hook. The hook logs each function's first
//! call, as a file and an offset, in shared memory. Those become names here, a list for each file.

mod binary;
mod capture;
mod format;
mod log;
mod order;
#[cfg_attr(unix, path = "os/linux.rs")]
#[cfg_attr(windows, path = "os/windows.rs")]
mod os;

pub use capture::{Capture, End, Limits};
pub use format::Format;
pub use order::{ModuleOrder, Order};
#[cfg(windows)]
pub use os::write_hook;

use os::{KEEP_NAMES, LOAD_HOOK};
use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum OrderError {
    #[error(
        "cannot run {0:?} ({1}); check the name, and write ./NAME for a program in this folder"
    )]
    Launch(PathBuf, io::Error),
    #[error("cannot set up the capture: {0}")]
    Setup(#[from] io::Error),
    #[error("LD_PRELOAD cannot hold the space or colon in {0:?}; set TMPDIR to a plainer path")]
    HookPath(PathBuf),
    #[error(
        "{0:?} is linked statically, so the hook cannot be preloaded; \
         link it without -static for this run, and use the order file for the static build"
    )]
    Static(PathBuf),
    #[error("the functions of {0:?} have no names; {KEEP_NAMES}")]
    Stripped(PathBuf),
    #[error(
        "{0:?} defines __cyg_profile_func_enter or _penter itself, which hides Flarewalk's; \
         link it without that definition"
    )]
    OwnHook(PathBuf),
    #[error(
        "{0:?} ran no instrumented function; \
         compile it, or the library to be ordered, with -finstrument-functions"
    )]
    Uninstrumented(PathBuf),
    #[error("{0:?} did not load the hook; {LOAD_HOOK}")]
    NotLoaded(PathBuf),
    #[error("the capture ended before {0:?} called an instrumented function; give -d more time")]
    TooEarly(PathBuf),
    #[error(
        "no function could be traced to its file; keep the program in place and, on Linux, /proc mounted"
    )]
    Unlocated,
    #[error("{0:?} was replaced or deleted during the run; run again once the build has finished")]
    Changed(PathBuf),
    #[error("cannot read the symbols of {0:?}: {1}")]
    Unreadable(PathBuf, object::Error),
}
