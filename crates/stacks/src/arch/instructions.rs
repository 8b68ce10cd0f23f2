//! What can be read from machine code: the size of a frame, calls and jumps.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

const PAGE: u64 = 4096;
pub const LONGEST_CALL: usize = 8;

/// `mov rax, 15; syscall`, which a signal handler returns to. musl does not describe it.
pub const SIGRETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

fn decode(code: &[u8]) -> impl Iterator<Item = Instruction> {
    Decoder::new(64, code, DecoderOptions::NONE).into_iter()
}

/// Where one instruction leads.
pub struct Flow {
    pub jumps_to: Option<u64>,
    pub falls_through: bool,
    pub next: u64,
}

/// Of each instruction of the code at `address`, up to one that is invalid.
pub fn flow(code: &[u8], address: u64) -> impl Iterator<Item = Flow> {
    let instructions = Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter();
    instructions.take_while(|found| !found.is_invalid()).map(|instruction| {
        let (mnemonic, target) = (instruction.mnemonic(), instruction.near_branch_target());
        Flow {
            jumps_to: (mnemonic != Mnemonic::Call && target != 0).then_some(target),
            falls_through: !matches!(mnemonic, Mnemonic::Jmp | Mnemonic::Ret | Mnemonic::Int3),
            next: instruction.next_ip(),
        }
    })
}

/// One call. Those that differ in neither `target` nor `constant` do the same.
#[derive(Clone, Copy)]
pub struct Call {
    pub end: u64,
    /// Where it goes, or where that is read from. 0 if a register tells.
    pub target: u64,
    /// Its first argument, if that is a constant, as the type of an allocation is.
    pub constant: Option<u64>,
}

/// Those of the code at `address`.
pub fn calls(code: &[u8], address: u64) -> impl Iterator<Item = Call> {
    let first_argument = if cfg!(windows) { Register::RCX } else { Register::RDI };
    let mut constant = None;
    Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter().filter_map(move |it| {
        if it.op0_register() == first_argument {
            constant = (it.op1_kind() == OpKind::Immediate64).then(|| it.immediate64());
        }
        let target = if it.is_ip_rel_memory_operand() {
            it.ip_rel_memory_address()
        } else {
            it.near_branch_target()
        };
        (it.mnemonic() == Mnemonic::Call).then(|| Call {
            end: it.next_ip(),
            target,
            constant: constant.take(),
        })
    })
}

/// The target of each call that `code`, which ends at `address`, could end with. 0 is an indirect one.
pub fn calls_ending_at(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    (2..=code.len()).filter_map(move |length| {
        let (bytes, ip) = (&code[code.len() - length..], address - length as u64);
        let call = Decoder::with_ip(64, bytes, ip, DecoderOptions::NONE).decode();
        (call.mnemonic() == Mnemonic::Call && call.len() == length)
            .then(|| call.near_branch_target())
    })
}

/// At an offset in `.plt`. Lazy binding pushes one word in the entry and another in the header.
pub fn lazy_plt_frame_size(offset: u64) -> i32 {
    match offset {
        0 => 16,
        1..16 => 24,
        _ if offset % 16 >= 11 => 16,
        _ => 8,
    }
}

/// glibc's `clone` ends its description before the system call, which is where the parent of a
/// `posix_spawn` waits.
pub fn returns_at_once(code: &[u8]) -> bool {
    for instruction in decode(code) {
        match instruction.mnemonic() {
            Mnemonic::Ret => return true,
            Mnemonic::Test | Mnemonic::Cmp | Mnemonic::Syscall | Mnemonic::Nop => {}
            Mnemonic::Je | Mnemonic::Jne | Mnemonic::Jl | Mnemonic::Js => {}
            Mnemonic::Mov
                if matches!(instruction.op0_register(), Register::RAX | Register::EAX) => {}
            _ => return false,
        }
    }
    false
}

/// Adds up the pushes and the reservation that follow `mov rbp, rsp`.
pub fn prologue_size(code: &[u8]) -> u64 {
    use Register::{R12, R13, R14, R15, RBX};
    let mut size = 0;
    let mut unsaved = vec![RBX, R12, R13, R14, R15];
    for instruction in decode(code) {
        let register = instruction.op0_register();
        match (instruction.mnemonic(), reservation(&instruction)) {
            (Mnemonic::Push, _) if unsaved.contains(&register) => {
                unsaved.retain(|&other| other != register);
                size += 8;
            }
            // A big frame is reserved a page at a time, to touch the guard page.
            (_, Some(PAGE)) => size += PAGE,
            (_, Some(bytes)) => return size + bytes,
            (Mnemonic::Push | Mnemonic::Call | Mnemonic::Ret, _) => break,
            _ if instruction.op0_kind() == OpKind::NearBranch64 => break,
            _ => {}
        }
    }
    size
}

/// The constant that an instruction takes off rsp.
fn reservation(instruction: &Instruction) -> Option<u64> {
    if instruction.op0_register() != Register::RSP {
        return None;
    }
    let constant = instruction.try_immediate(1).ok()? as i64;
    match instruction.mnemonic() {
        Mnemonic::Sub => constant.try_into().ok(),
        // 128 fits a signed byte only as -128.
        Mnemonic::Add => (-constant).try_into().ok(),
        _ => None,
    }
}

/// Whether a function takes an amount off rsp that its prologue does not tell.
pub fn frame_varies(code: &[u8]) -> bool {
    decode(code).any(|instruction| grows_freely(&instruction))
}

fn grows_freely(instruction: &Instruction) -> bool {
    instruction.op0_register() == Register::RSP
        && match instruction.mnemonic() {
            Mnemonic::Sub => reservation(instruction).is_none_or(|bytes| bytes == PAGE),
            Mnemonic::Mov => instruction.op1_register() != Register::RBP,
            Mnemonic::And => true,
            _ => false,
        }
}

/// `mov rdi, rsp`, perhaps after `endbr64`, with which the dynamic loader begins.
pub fn hands_on_first_stack(code: &[u8]) -> bool {
    matches!(code, [0x48, 0x89, 0xE7, ..] | [0xF3, 0x0F, 0x1E, 0xFA, 0x48, 0x89, 0xE7, ..])
}

/// `mov rsp, rbx` and `mov rdi, [rsp]`, perhaps after `endbr64`: how glibc leaves a coroutine.
pub fn leaves_context(code: &[u8]) -> bool {
    let code = code.strip_prefix(&[0xF3, 0x0F, 0x1E, 0xFA]).unwrap_or(code);
    code.starts_with(&[0x48, 0x89, 0xDC, 0x48, 0x8B, 0x3C, 0x24])
}

/// Whether a function keeps all that its caller passed, as one must that binds a call and then makes it.
pub fn saves_argument_registers(code: &[u8]) -> bool {
    let before_call = decode(code).take_while(|it| it.mnemonic() != Mnemonic::Call);
    let stores = before_call
        .filter(|it| it.memory_base() == Register::RSP && it.op0_kind() == OpKind::Memory);
    let stored: Vec<_> = stores.map(|it| it.op1_register()).collect();
    let last = if cfg!(windows) { Register::XMM3 } else { Register::XMM7 };
    // A variadic function saves them too, but only after a test of how many it was given.
    let has_branch = decode(code)
        .take_while(|it| it.op1_register() != last)
        .any(|it| it.mnemonic() == Mnemonic::Je);
    [Register::XMM0, Register::XMM1, last].iter().all(|it| stored.contains(it)) && !has_branch
}

/// Whether it has the shifts of xorshift32, by which the JIT's probes choose what to count.
pub fn draws_random_bits(code: &[u8]) -> bool {
    let mut shifts = decode(code).filter_map(|it| Some((it.mnemonic(), it.try_immediate(1).ok()?)));
    let wanted = [(Mnemonic::Shl, 13), (Mnemonic::Shr, 17), (Mnemonic::Shl, 5)];
    wanted.into_iter().all(|shift| shifts.any(|found| found == shift))
}

pub fn sets_frame_pointer(code: &[u8]) -> bool {
    decode(code).any(|it| {
        (it.mnemonic(), it.op0_register(), it.op1_register())
            == (Mnemonic::Mov, Register::RBP, Register::RSP)
    })
}

pub fn is_return(code: &[u8]) -> bool {
    code.starts_with(&[0xC3])
}
