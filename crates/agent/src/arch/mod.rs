//! All that the agent knows of the processor: registers, the layout of frames, and the JIT's conventions.

#[cfg_attr(unix, path = "linux_frames.rs")]
#[cfg_attr(windows, path = "x86_64/windows_frames.rs")]
mod frames;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod isa;

pub use flarewalk_ring::arch::capture_here;
pub use frames::*;
pub(crate) use isa::*;
