//! Managed code: the modules that define it, its precompiled form, and its lines.

mod bounds;
mod composite;
mod culprit;
mod flow;
mod il;
mod inlining;
mod lines;
mod members;
mod modules;
mod naming;
mod native_format;
mod origins;
pub mod pdb;
mod ready_to_run;

pub use flow::complete;
pub use modules::Assemblies;
