//! Managed code: the modules that define it, its precompiled form, and how to unwind it.

mod bounds;
mod il;
mod image;
mod inlining;
mod lines;
mod modules;
mod native_format;
mod pdb;
mod ready_to_run;
mod rule;

pub use modules::Assemblies;
pub use rule::{Rule, leave_epilogue};
