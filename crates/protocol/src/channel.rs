//! A connection that carries whole messages, and with them open files.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub use linux::{Channel, Listener};
#[cfg(windows)]
pub use windows::{Channel, Listener};

const MAX_MESSAGE_BYTES: usize = 64 << 10;
