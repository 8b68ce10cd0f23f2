//! x86-64.

use flarewalk_ring::Capture;
use libc::{c_long, user_regs_struct};

/// The DWARF number of each register that a perf sample holds, in the kernel's order.
pub const PERF_REGISTERS: [usize; 17] = [0, 3, 2, 1, 4, 5, 6, 7, PC, 8, 9, 10, 11, 12, 13, 14, 15];
pub const PC: usize = 16;
pub const PERF_REGISTER_MASK: u64 = 0xFF_01FF;
/// As a seccomp filter sees it.
pub const AUDIT_ARCH: u32 = 0xC000_003E;
/// The calls that the C library makes for these functions.
pub const POLL: (c_long, &str) = (libc::SYS_poll, "poll");
pub const UNLINK: (c_long, &str) = (libc::SYS_unlink, "unlink");
pub const READLINK: (c_long, &str) = (libc::SYS_readlink, "readlink");
/// Below a thread's stack. It is never less than a page.
pub const LEAST_GLIBC_GUARD_BYTES: u64 = 0;
/// Whether ptrace can stop a running thread without harm.
pub const CAN_STOP: bool = true;
const SYSCALL_BYTES: u64 = 2;

/// Those of a thread that ptrace has stopped.
#[derive(Clone, Copy)]
pub struct Registers(pub user_regs_struct);

impl Registers {
    pub fn capture(&self) -> Capture {
        let r = &self.0;
        let registers = [
            r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11,
            r.r12, r.r13, r.r14, r.r15,
        ];
        Capture {
            pc: r.rip,
            registers,
            known: flarewalk_ring::arch::ALL_REGISTERS,
            ..Capture::default()
        }
    }

    /// The system call that the thread is in. Negative if there is none.
    pub fn call(&self) -> c_long {
        self.0.orig_rax as c_long
    }

    pub fn arguments(&self) -> [u64; 6] {
        let r = &self.0;
        [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9]
    }

    pub fn result(&self) -> i64 {
        self.0.rax as i64
    }

    pub fn with_result(self, result: i64) -> Self {
        Self(user_regs_struct { rax: result as u64, ..self.0 })
    }

    /// Back at the instruction of the call that has just returned, to make another.
    pub fn calling(self, call: c_long, [rdi, rsi, rdx, r10, r8, r9]: [u64; 6]) -> Self {
        let (rip, rax) = (self.0.rip - SYSCALL_BYTES, call as u64);
        Self(user_regs_struct {
            rip,
            rax,
            orig_rax: u64::MAX,
            rdi,
            rsi,
            rdx,
            r10,
            r8,
            r9,
            ..self.0
        })
    }
}
