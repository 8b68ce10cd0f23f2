//! All that the collector knows of the processor: how Linux lays out registers and makes system calls.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod isa;

pub use isa::*;
