//! All that unwinding knows of x86-64: its registers, its instructions and its unwind conventions.

pub(crate) mod frameless;
pub(crate) mod hijack;
pub(crate) mod instructions;
mod registers;
mod step;
pub(crate) mod unwind_codes;

pub use registers::Registers;
pub use step::{StackCopy, Step};
