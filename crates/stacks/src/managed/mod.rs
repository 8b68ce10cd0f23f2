//! Managed code: the modules that define it, its precompiled form, and how to unwind it.

mod modules;
mod native_format;
mod ready_to_run;
mod rule;

pub use modules::Assemblies;
pub use rule::{Rule, leave_epilogue};
