//! Where a recording's segments go: to one file, to memory until they are asked for, to a file for
//! each period, or to a server.

mod file;
mod flight;
mod folder;
mod names;
mod output;
mod periods;
mod private;
pub mod push;
mod reserved;
mod status;

pub use file::FileSink;
pub use flight::FlightRecorder;
pub use folder::{Folder, recordings_in};
pub use names::program_name;
pub use output::{Delivered, Output};
pub use periods::Periods;
pub use reserved::{Reserved, is_recording};
pub use status::Status;
