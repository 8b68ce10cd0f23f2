//! Names from wherever a toolchain has put them: during a recording, and afterwards.

#[path = "../native_programs/mod.rs"]
mod native_programs;
#[path = "../support/mod.rs"]
mod support;

mod afterwards;
mod toolchains;
