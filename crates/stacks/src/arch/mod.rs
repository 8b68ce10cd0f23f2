//! All that unwinding knows of the processor: its registers, its instructions and its unwind conventions.

pub(crate) mod code;
pub(crate) mod epilogue;
pub(crate) mod frameless;
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod isa;
mod registers;
mod step;

pub(crate) use isa::*;
pub use registers::Registers;
pub use step::{StackCopy, Step};

pub(crate) const PUSHED_BY_CALL: i64 = if LINK.is_some() { 0 } else { 8 };
