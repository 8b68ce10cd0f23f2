//! All that is particular to one system. Each system's module offers the same names.

#[cfg(target_os = "linux")]
mod linux;

#[cfg(target_os = "linux")]
pub use linux::*;
