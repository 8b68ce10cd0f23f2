//! Which system call glibc has just made.
//!
//! The result has replaced the call's number in `rax`, and a signal's context holds no other copy.
//! So the instructions before the call are read backwards, to the one that loaded the number. Only
//! plain moves are understood. Anything else gives no answer, since a wrong one would do harm.

const RAX: u8 = 0;
const RSP: u8 = 4;
const RBP: u8 = 5;
const RSI: u8 = 6;
const SYSCALL: [u8; 2] = [0x0f, 0x05];
const CODE_BYTES: usize = 48;

/// Where a thread stands, just after a `syscall` instruction.
#[derive(Clone, Copy)]
pub struct Place {
    pub pc: u64,
    pub sp: u64,
    pub bp: u64,
}

/// `read` fills a buffer from an address, or says that it cannot.
pub fn call_number(at: Place, read: impl Fn(u64, &mut [u8]) -> bool) -> Option<u32> {
    let word = |address: u64| {
        let mut bytes = [0; 8];
        read(address, &mut bytes).then(|| u64::from_le_bytes(bytes))
    };
    let code_before = |end: u64| {
        let mut bytes = [0; CODE_BYTES];
        read(end.wrapping_sub(CODE_BYTES as u64), &mut bytes).then_some(bytes)
    };
    let code = code_before(at.pc)?;
    let code = code.strip_suffix(&SYSCALL)?;
    let (value, sp) = if is_shared_routine(code) {
        let back = word(at.sp)?;
        let [caller @ .., 0xe8, a, b, c, d] = code_before(back)? else { return None };
        let entry = back.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
        (at.pc.wrapping_sub(entry) < 64).then_some(())?;
        (origin(&caller, RSI)?, at.sp.wrapping_add(8))
    } else {
        (origin(code, RAX)?, at.sp)
    };
    let low_half = |base: u64, offset| Some(word(base.wrapping_add_signed(offset))? as u32);
    match value {
        Value::Constant(number) => Some(number),
        Value::At(RSP, offset) => low_half(sp, offset),
        Value::At(_, offset) => low_half(at.bp, offset),
        Value::Register(_) => None,
    }
}

/// From glibc 2.41, every call that a thread can be cancelled in goes through one routine, which
/// has no frame and takes the number as its second argument. It ends with `mov [rsp + 8], r11`.
fn is_shared_routine(code: &[u8]) -> bool {
    code.ends_with(&[0x4c, 0x89, 0x5c, 0x24, 0x08])
}

enum Value {
    Constant(u32),
    Register(u8),
    /// In memory, at an offset from `rsp` or `rbp`.
    At(u8, i64),
}

enum Instruction {
    Move(u8, Value),
    Push,
}

/// What a register holds at the end of the code.
fn origin(mut code: &[u8], mut register: u8) -> Option<Value> {
    let mut pushed = 0;
    loop {
        let (rest, instruction) = (2..=6).rev().find_map(|length| {
            let (rest, last) = code.split_at(code.len().checked_sub(length)?);
            // An instruction without its prefix would be another one.
            (is_prefix(last[0]) || !is_prefix(*rest.last()?)).then_some(())?;
            Some((rest, decode(last)?))
        })?;
        code = rest;
        match instruction {
            Instruction::Push => pushed += 8,
            Instruction::Move(RSP | RBP, _) => return None,
            Instruction::Move(to, _) if to != register => {}
            Instruction::Move(_, Value::Register(from)) => register = from,
            Instruction::Move(_, Value::At(RSP, offset)) => {
                return Some(Value::At(RSP, offset + pushed));
            }
            Instruction::Move(_, value) => return Some(value),
        }
    }
}

/// REX, which widens an instruction or gives it the upper eight registers.
fn is_prefix(byte: u8) -> bool {
    byte & 0xf0 == 0x40
}

/// The instruction that these bytes are, all of them.
fn decode(bytes: &[u8]) -> Option<Instruction> {
    let (rex, bytes) = match *bytes {
        [rex, ref rest @ ..] if is_prefix(rex) => (rex, rest),
        _ => (0, bytes),
    };
    let (&opcode, &modrm) = (bytes.first()?, bytes.get(1).unwrap_or(&0));
    let (high_reg, high_rm) = ((rex & 4) << 1, (rex & 1) << 3);
    let (mode, reg, rm) = (modrm >> 6, high_reg | modrm >> 3 & 7, high_rm | modrm & 7);
    let near = |offset: u8| Value::At(rm, offset.cast_signed().into());
    let (to, value) = match (bytes, mode, rm) {
        ([0x50..=0x57], ..) => return Some(Instruction::Push),
        (&[0xb8..=0xbf, a, b, c, d], ..) if rex & 8 == 0 => {
            (high_rm | opcode & 7, Value::Constant(u32::from_le_bytes([a, b, c, d])))
        }
        ([0x31, _], 3, _) if reg == rm => (reg, Value::Constant(0)),
        ([0x89, _], 3, _) => (rm, Value::Register(reg)),
        ([0x63, _], 3, _) => (reg, Value::Register(rm)),
        ([0x8b | 0x63, _, 0x24], 0, RSP) => (reg, near(0)),
        (&[0x8b | 0x63, _, 0x24, offset], 1, RSP) | (&[0x8b | 0x63, _, offset], 1, RBP) => {
            (reg, near(offset))
        }
        _ => return None,
    };
    // This bit would add an index register to an address.
    (rex & 2 == 0).then_some(Instruction::Move(to, value))
}
