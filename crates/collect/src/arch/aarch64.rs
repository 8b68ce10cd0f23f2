//! ARM64.

use libc::c_long;

/// The DWARF number of each register that a perf sample holds, in the kernel's order.
pub const PERF_REGISTERS: std::ops::RangeInclusive<usize> = 0..=PC;
pub const PC: usize = 32;
pub const PERF_REGISTER_MASK: u64 = (2 << PC) - 1;
/// As a seccomp filter sees it.
pub const AUDIT_ARCH: u32 = 0xC000_00B7;
/// The calls that the C library makes for these functions.
pub const POLL: (c_long, &str) = (libc::SYS_ppoll, "ppoll");
pub const UNLINK: (c_long, &str) = (libc::SYS_unlinkat, "unlinkat");
pub const READLINK: (c_long, &str) = (libc::SYS_readlinkat, "readlinkat");
/// Below a thread's stack.
pub const LEAST_GLIBC_GUARD_BYTES: u64 = 64 << 10;
/// Whether ptrace can stop a running thread without harm. A stop can cut a system call short. By
/// then its result has replaced its first argument, so it can be neither repeated nor completed.
pub const CAN_STOP: bool = false;
