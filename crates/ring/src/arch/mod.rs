//! All that the signal handlers and a capture know of the processor. Registers go by their DWARF numbers.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod isa;

pub use isa::*;

/// One bit for each register.
pub const ALL_REGISTERS: u32 = u32::MAX >> (32 - REGISTERS);
/// Every size of a page is a multiple of this.
pub const SMALLEST_PAGE: u64 = 4096;
