//! All that is particular to one system. Each system's module offers the same names.

#[cfg(target_os = "linux")]
mod linux;
mod stack;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(windows)]
use windows as system;

pub use stack::{OwnStack, Returns, capture_here};
pub use system::*;

#[inline(always)]
pub fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}
