//! Flarewalk against real .NET runtimes, with the programs of `tests/targets`, whose answers are known.

#[path = "../support/mod.rs"]
mod support;

mod allocations;
mod as_root;
mod attach;
mod bad_input;
mod calls;
mod children;
mod doctor;
mod endings;
mod environment;
mod exceptions;
mod faults;
mod findings;
mod footprint;
mod gc;
mod harmless;
mod inspect;
mod jit;
mod layouts;
mod locks;
mod names;
mod old_runtime;
mod other_profiler;
mod outputs;
mod real_programs;
mod sampling;
mod source;
mod stacks;
