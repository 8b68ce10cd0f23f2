//! One module for each subcommand.

mod continuous;
pub mod diff;
pub mod doctor;
pub mod env;
pub mod export;
pub mod manual;
pub mod order;
pub mod ps;
pub mod record;
pub mod report;
pub mod save;
pub mod stacks;
pub mod symbols;
pub mod top;
pub mod view;
