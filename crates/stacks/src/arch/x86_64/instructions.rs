//! What can be read from machine code: the size of a frame, calls and jumps.

use crate::arch::code::{Call, Effect, Flow, Next};
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

const PAGE: u64 = 4096;
pub const LONGEST_CALL: usize = 8;

/// `mov rax, 15; syscall`, which a signal handler returns to. musl does not describe it.
pub const SIGRETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

fn decode(code: &[u8]) -> impl Iterator<Item = Instruction> {
    Decoder::new(64, code, DecoderOptions::NONE).into_iter()
}

/// That of the instruction with which `code`, at `address`, starts.
pub fn effect(code: &[u8], address: u64) -> Effect {
    use Register::{RBP, RSP};
    let it = Decoder::with_ip(64, code, address, DecoderOptions::NONE).decode();
    let (to, from, target) = (it.op0_register(), it.op1_register(), it.near_branch_target());
    let (mut effect, top) = (Effect { len: it.len() as u64, ..Effect::default() }, [Some(0), None]);
    let constant = it.try_immediate(1).ok().map(u64::cast_signed);
    let offset = Some(it.memory_displacement64().cast_signed())
        .filter(|_| it.memory_index() == Register::None);
    match (it.mnemonic(), to, constant, offset) {
        (Mnemonic::Push, RBP, ..) => (effect.adds_before, effect.stores) = (-8, top),
        (Mnemonic::Push | Mnemonic::Pushfq, ..) => effect.adds_before = -8,
        (Mnemonic::Pop, RBP, ..) => (effect.loads, effect.adds_after) = (top, 8),
        (Mnemonic::Pop | Mnemonic::Popfq, ..) if to != RSP => effect.adds_after = 8,
        (Mnemonic::Leave, ..) => (effect.leaves, effect.loads, effect.adds_after) = (true, top, 8),
        (Mnemonic::Add, RSP, Some(bytes), _) => effect.adds_before = bytes,
        (Mnemonic::Sub, RSP, Some(bytes), _) => effect.adds_before = -bytes,
        (Mnemonic::Mov, RSP, ..) if from == RBP => effect.leaves = true,
        (Mnemonic::Mov, RBP, ..) if from == RSP => effect.frames = Some(0),
        (Mnemonic::Lea, RSP, _, Some(bytes)) if matches!(it.memory_base(), RSP | RBP) => {
            (effect.leaves, effect.adds_before) = (it.memory_base() == RBP, bytes);
        }
        (Mnemonic::Cmp | Mnemonic::Test, ..) => {}
        (_, RSP, ..) => effect.loses_sp = true,
        (Mnemonic::Call, ..) => effect.next = Next::Call,
        (Mnemonic::Ret, ..) if it.op_count() == 0 => effect.next = Next::Return,
        (Mnemonic::Jmp, ..) if target != 0 => effect.next = Next::Jump(target),
        (Mnemonic::Jmp, ..) if it.is_ip_rel_memory_operand() => effect.next = Next::Return,
        (Mnemonic::Jmp, ..) => effect.next = Next::Indirect,
        (
            Mnemonic::INVALID | Mnemonic::Ret | Mnemonic::Hlt | Mnemonic::Ud2 | Mnemonic::Int3,
            ..,
        ) => {
            effect.next = Next::Nowhere;
        }
        _ if target != 0 => effect.next = Next::Branch(target),
        _ => {}
    }
    effect
}

/// Whether the code around a return address makes an indirect call and passes its result to another.
pub fn passes_result_on(before: &[u8], after: &[u8], address: u64) -> bool {
    let mut next = decode(after);
    calls_ending_at(before, address).any(|target| target == 0)
        && next.next().is_some_and(|it| {
            matches!(it.op0_register(), Register::RDI | Register::EDI)
                && matches!(it.op1_register(), Register::RAX | Register::EAX)
        })
        && next.next().is_some_and(|it| it.mnemonic() == Mnemonic::Call)
}

/// The word that an entry of a PLT jumps through.
pub fn plt_slot(entry: &[u8], address: u64) -> Option<u64> {
    let mut instructions = Decoder::with_ip(64, entry, address, DecoderOptions::NONE).into_iter();
    let jump =
        instructions.find(|it| it.mnemonic() == Mnemonic::Jmp && it.is_ip_rel_memory_operand());
    jump.map(|jump| jump.ip_rel_memory_address())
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
        0 => 8,
        1..16 => 16,
        _ if offset % 16 >= 11 => 8,
        _ => 0,
    }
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
