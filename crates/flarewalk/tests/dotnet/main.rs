//! Flarewalk against real .NET runtimes, with the programs of `tests/targets`, whose answers are known.

#[path = "../scale/mod.rs"]
mod scale;
#[path = "../support/mod.rs"]
mod support;

mod allocations;
mod attach;
mod awaits;
mod bad_input;
mod calls;
mod doctor;
mod endings;
mod environment;
mod exceptions;
mod filters;
mod findings;
mod gc;
mod heap;
mod inspect;
mod jit;
mod locks;
#[cfg(unix)]
mod memory;
mod names;
mod old_runtime;
mod outputs;
mod sampling;
mod saving;
mod source;
mod stacks;
mod storms;

#[cfg(unix)]
mod application;
#[cfg(unix)]
mod as_root;
#[cfg(unix)]
mod children;
#[cfg(unix)]
mod faults;
#[cfg(unix)]
mod footprint;
#[cfg(unix)]
mod harmless;
#[cfg(unix)]
mod languages;
#[cfg(unix)]
mod layouts;

#[cfg(unix)]
mod other_profiler;
#[cfg(unix)]
mod readable;
#[cfg(unix)]
mod real_programs;
#[cfg(unix)]
mod requests;

#[cfg(windows)]
mod framework;
#[cfg(windows)]
mod imports;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
mod windows_native;
