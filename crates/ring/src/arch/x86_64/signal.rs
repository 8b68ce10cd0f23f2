//! The registers that the kernel saves for a signal handler, and restores after it.

use super::{Place, REGISTERS};
use libc::*;

pub struct Interrupted<'a>(&'a mut [greg_t; 23]);

impl Interrupted<'_> {
    /// # Safety
    /// `context` is the third argument of a handler that is running.
    pub unsafe fn of(context: *mut c_void) -> Self {
        // SAFETY: as the caller promises.
        Self(unsafe { &mut (*context.cast::<ucontext_t>()).uc_mcontext.gregs })
    }

    fn get(&self, name: c_int) -> u64 {
        self.0[name as usize].cast_unsigned()
    }

    pub fn pc(&self) -> u64 {
        self.get(REG_RIP)
    }

    pub fn place(&self) -> Place {
        Place { pc: self.pc(), sp: self.get(REG_RSP), bp: self.get(REG_RBP) }
    }

    pub fn registers(&self) -> [u64; REGISTERS] {
        let names = [
            REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
            REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
        ];
        names.map(|name| self.get(name))
    }

    /// If a system call has just returned, its result and its arguments.
    pub fn returned(&self) -> Option<(i64, [u64; 6])> {
        let arguments =
            [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9].map(|name| self.get(name));
        (self.get(REG_RCX) == self.get(REG_RIP)).then_some((self.0[REG_RAX as usize], arguments))
    }

    /// Goes back to the `syscall` instruction, with the arguments still in their registers.
    pub fn repeat_call(&mut self, number: i64) {
        self.0[REG_RIP as usize] -= 2;
        self.0[REG_RAX as usize] = number;
    }
}

/// The body of a naked handler that calls `$first`, and jumps to the handler which that returns.
macro_rules! chain_handler {
    ($first:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "push rdi; .cfi_adjust_cfa_offset 8",
            "push rsi; .cfi_adjust_cfa_offset 8",
            "push rdx; .cfi_adjust_cfa_offset 8",
            "call {first}",
            "pop rdx; .cfi_adjust_cfa_offset -8",
            "pop rsi; .cfi_adjust_cfa_offset -8",
            "pop rdi; .cfi_adjust_cfa_offset -8",
            "jmp rax",
            ".cfi_endproc",
            first = sym $first,
        )
    };
}

pub(crate) use chain_handler;
