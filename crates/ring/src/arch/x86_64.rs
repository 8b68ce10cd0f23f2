//! x86-64.

pub const REGISTERS: usize = 16;
pub const FRAME_POINTER: usize = 6;
pub const STACK_POINTER: usize = 7;
pub const FIRST_ARGUMENT: usize = 5;
/// Leaf functions and epilogues keep live data this far below the stack pointer.
pub const RED_ZONE: u64 = 128;
/// How far before the pc a capture's instructions start.
pub const CODE_BEFORE_PC: u64 = 0;

pub fn page_bytes() -> u64 {
    4096
}

/// A return address as the processor would jump to it.
#[inline]
pub fn code_address(word: u64) -> u64 {
    word
}

/// `syscall` leaves the address of the next instruction in `rcx`.
pub fn follows_system_call(capture: &crate::Capture) -> bool {
    capture.registers[2] == capture.pc
}

/// Good only while the function that it is inlined into has not returned.
#[inline(always)]
pub fn capture_here() -> crate::Capture {
    let (pc, sp, frame_pointer): (u64, u64, u64);
    // SAFETY: this only reads registers.
    unsafe {
        core::arch::asm!("lea {}, [rip]", "mov {}, rsp", "mov {}, rbp", out(reg) pc, out(reg) sp, out(reg) frame_pointer, options(nomem, preserves_flags))
    };
    let mut capture = crate::Capture::at(pc, sp);
    capture.set(FRAME_POINTER, frame_pointer);
    capture
}

/// The pc and the registers that the kernel saves for a signal handler.
#[cfg(target_os = "linux")]
pub(crate) fn interrupted(saved: &libc::mcontext_t) -> (u64, [u64; REGISTERS]) {
    use libc::*;
    let get = |name: c_int| saved.gregs[name as usize].cast_unsigned();
    let names = [
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
        REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
    ];
    (get(REG_RIP), names.map(get))
}

/// Calls `work` with the first two arguments, on the stack that ends at `top`.
///
/// # Safety
/// `work` is a C function that takes them. The stack is aligned, unused and large enough for it.
#[cfg(target_os = "linux")]
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn call_on_stack(
    _: *mut (),
    _: *mut (),
    work: *const (),
    top: *mut u8,
) {
    core::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp; .cfi_adjust_cfa_offset 8; .cfi_rel_offset rbp, 0",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "mov rsp, rcx",
        "call rdx",
        "leave; .cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
