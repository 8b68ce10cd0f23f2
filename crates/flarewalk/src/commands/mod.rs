//! One module for each subcommand.

pub mod diff;
pub mod export;
pub mod order;
pub mod record;
pub mod report;
pub mod view;
