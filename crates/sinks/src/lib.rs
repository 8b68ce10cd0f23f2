//! Where a recording's segments go: to one file, to memory until they are asked for, to a file for
//! each period, or to a server.

mod cadence;
mod file;
mod flight;
mod folder;
mod names;
mod output;
mod periods;
mod private;
pub mod push;
mod reserved;
mod rotation;
mod status;
mod triggers;

pub use file::FileSink;
pub use flight::FlightRecorder;
pub use folder::Folder;
pub use names::program_name;
pub use output::{Delivered, Output};
pub use periods::Periods;
pub use reserved::{Reserved, is_recording};
pub use rotation::Rotation;
pub use status::Status;
pub use triggers::{Trigger, Triggers};
