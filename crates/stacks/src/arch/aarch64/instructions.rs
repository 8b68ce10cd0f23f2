//! What can be read from machine code: the size of a frame, calls and jumps.
//!
//! Instructions are all one word, and only a few kinds matter, so they are matched by their bits.

use crate::arch::code::{Call, Effect, Flow, Next};

pub const LONGEST_CALL: usize = 4;
/// `mov x8, 139; svc 0`, which a signal handler returns to.
pub const SIGRETURN: [u8; 8] = [0x68, 0x11, 0x80, 0xD2, 0x01, 0, 0, 0xD4];

const FP: u32 = 29;
const LINK: u32 = 30;
const SP: u32 = 31;

#[derive(Clone, Copy)]
struct Instruction {
    word: u32,
    address: u64,
}

fn decode(code: &[u8], address: u64) -> impl Iterator<Item = Instruction> + Clone {
    code.as_chunks().0.iter().zip(0u64..).map(move |(&word, index)| Instruction {
        word: u32::from_le_bytes(word),
        address: address.wrapping_add(4 * index),
    })
}

impl Instruction {
    fn is(self, mask: u32, bits: u32) -> bool {
        self.word & mask == bits
    }

    fn field(self, lowest: u32, width: u32) -> u32 {
        self.word >> lowest & ((1 << width) - 1)
    }

    fn signed(self, lowest: u32, width: u32) -> i64 {
        (self.word.cast_signed() << (32 - lowest - width) >> (32 - width)).into()
    }

    fn relative(self, lowest: u32, width: u32) -> u64 {
        self.address.wrapping_add_signed(4 * self.signed(lowest, width))
    }

    /// The register that it sets or moves, and the one that it counts from.
    fn registers(self) -> (u32, u32) {
        (self.field(0, 5), self.field(5, 5))
    }

    fn next(self) -> Next {
        match () {
            _ if self.is(0xFC00_0000, 0x1400_0000) => Next::Jump(self.relative(0, 26)),
            _ if self.callee().is_some() => Next::Call,
            _ if self.is(0xFF00_0000, 0x5400_0000) || self.is(0x7E00_0000, 0x3400_0000) => {
                Next::Branch(self.relative(5, 19))
            }
            _ if self.is(0x7E00_0000, 0x3600_0000) => Next::Branch(self.relative(5, 14)),
            // `ret`, with or without a check of the signature, and the `br x17` of a PLT.
            _ if matches!(self.word, 0xD65F_03C0 | 0xD65F_0BFF | 0xD65F_0FFF | 0xD61F_0220) => {
                Next::Return
            }
            _ if self.is(0xFEFF_F000, 0xD61F_0000) => Next::Indirect,
            // Any other jump to a register, `brk` and `udf`.
            _ if self.is(0xFE00_0000, 0xD600_0000) || self.is(0xFFE0_0000, 0xD420_0000) => {
                Next::Nowhere
            }
            _ if self.word >> 16 == 0 => Next::Nowhere,
            _ => Next::On,
        }
    }

    /// 0 if a register tells.
    fn callee(self) -> Option<u64> {
        let direct = self.is(0xFC00_0000, 0x9400_0000).then(|| self.relative(0, 26));
        direct.or(self.is(0xFEFF_F000, 0xD63F_0000).then_some(0))
    }

    /// What an `add` or a `sub` of a constant adds.
    fn addend(self) -> Option<i64> {
        let amount = i64::from(self.field(10, 12)) << (12 * self.field(22, 1));
        self.is(0xBF80_0000, 0x9100_0000).then_some(if self.field(30, 1) == 1 {
            -amount
        } else {
            amount
        })
    }

    /// That of an `adrp`.
    fn page(self) -> Option<u64> {
        let pages = self.signed(5, 19) << 2 | i64::from(self.field(29, 2));
        self.is(0x9F00_0000, 0x9000_0000)
            .then(|| (self.address & !0xFFF).wrapping_add_signed(pages << 12))
    }

    /// That of an `ldr` of a word from a register plus a constant.
    fn load_offset(self) -> Option<u64> {
        self.is(0xFFC0_0000, 0xF940_0000).then(|| 8 * u64::from(self.field(10, 12)))
    }

    /// For a load or a store of one register or of a pair, at a constant offset.
    fn transfer(self) -> Option<Effect> {
        let (first, is_vector) = (self.field(0, 5), self.field(26, 1) == 1);
        let (size, is_pair) = (self.field(30, 2), self.is(0x3A00_0000, 0x2800_0000));
        // Mode 1 moves the pointer afterwards, and 3 before.
        let (mode, offset) = match () {
            _ if is_pair => {
                let scale = if is_vector { 2 + size } else { 2 + size / 2 };
                (self.field(23, 2), self.signed(15, 7) << scale)
            }
            _ if self.is(0x3B20_0000, 0x3800_0000) => (self.field(10, 2), self.signed(12, 9)),
            _ if self.is(0x3B00_0000, 0x3900_0000) => (0, i64::from(self.field(10, 12)) << size),
            _ => return None,
        };
        let (adds_before, at, adds_after) = match mode {
            1 => (0, 0, offset),
            3 => (offset, 0, 0),
            _ => (0, offset, 0),
        };
        let is_word =
            !is_vector && if is_pair { size == 2 } else { size == 3 && self.field(23, 1) == 0 };
        let places = [FP, LINK].map(|register| {
            let second = (is_pair && self.field(10, 5) == register).then_some(at + 8);
            (first == register).then_some(at).or(second).filter(|_| is_word)
        });
        let (loads, stores) =
            if self.field(22, 1) == 1 { (places, [None; 2]) } else { ([None; 2], places) };
        Some(Effect { adds_before, adds_after, loads, stores, ..Effect::default() })
    }
}

/// That of the instruction with which `code`, at `address`, starts.
pub fn effect(code: &[u8], address: u64) -> Effect {
    let it = decode(code, address).next().unwrap_or(Instruction { word: 0, address });
    let none = Effect::default();
    // An `add`, a `sub` or an `and` that can have the stack pointer for its result.
    let computes = it.is(0xBFE0_0000, 0x8B20_0000) || it.is(0xFF80_0000, 0x9200_0000);
    let effect = match (it.registers(), it.addend()) {
        ((SP, from @ (SP | FP)), Some(bytes)) => {
            Effect { leaves: from == FP, adds_before: bytes, ..none }
        }
        ((FP, SP), frames @ Some(_)) => Effect { frames, ..none },
        ((SP, _), addend) if addend.is_some() || computes => Effect { loses_sp: true, ..none },
        ((_, SP), None) => it.transfer().unwrap_or(none),
        _ => none,
    };
    Effect { len: 4, next: it.next(), ..effect }
}

/// Whether the code around a return address makes an indirect call and passes its result to another.
pub fn passes_result_on(before: &[u8], after: &[u8], address: u64) -> bool {
    const WIDEN_RESULT: u32 = 0x9340_7C00;
    let next = decode(after, address).find(|it| it.word != WIDEN_RESULT);
    calls_ending_at(before, address).any(|target| target == 0)
        && next.is_some_and(|it| it.callee() > Some(0))
}

/// The word that an entry of a PLT jumps through.
pub fn plt_slot(entry: &[u8], address: u64) -> Option<u64> {
    let mut instructions = decode(entry, address);
    Some(
        instructions.find_map(Instruction::page)?.wrapping_add(instructions.next()?.load_offset()?),
    )
}

/// Of each instruction of the code at `address`.
pub fn flow(code: &[u8], address: u64) -> impl Iterator<Item = Flow> {
    decode(code, address).map(|it| {
        let (jumps_to, falls_through) = match it.next() {
            Next::On | Next::Call => (None, true),
            Next::Branch(target) => (Some(target), true),
            Next::Jump(target) => (Some(target), false),
            Next::Return | Next::Indirect | Next::Nowhere => (None, false),
        };
        Flow { jumps_to, falls_through, next: it.address.wrapping_add(4) }
    })
}

/// Those of the code at `address`. An address takes several instructions to build, so this follows the registers.
pub fn calls(code: &[u8], address: u64) -> impl Iterator<Item = Call> {
    // A constant, or the constant that a register was loaded from.
    let mut values = [None::<u64>; 32];
    decode(code, address).filter_map(move |it| {
        let (to, from) = (it.registers().0 as usize, it.registers().1 as usize);
        if let Some(direct) = it.callee() {
            let known = std::mem::take(&mut values);
            let target = if direct == 0 { known[from].unwrap_or(0) } else { direct };
            let constant = known[0].filter(|&value| value >> 32 != 0);
            return Some(Call { end: it.address.wrapping_add(4), target, constant });
        }
        let shift = 16 * it.field(21, 2);
        let part = u64::from(it.field(5, 16)) << shift;
        let added = it.addend().or(it.load_offset().map(u64::cast_signed));
        values[to] = match added {
            Some(added) => values[from].map(|value| value.wrapping_add_signed(added)),
            _ if it.is(0xFF80_0000, 0xD280_0000) => Some(part),
            _ if it.is(0xFF80_0000, 0xF280_0000) => {
                values[to].map(|old| old & !(0xFFFF << shift) | part)
            }
            _ => it.page(),
        };
        None
    })
}

/// The target of the call that `code`, which ends at `address`, ends with. 0 is an indirect one.
pub fn calls_ending_at(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    let last = &code[code.len().saturating_sub(4)..];
    decode(last, address.wrapping_sub(4)).filter_map(Instruction::callee)
}

/// At an offset in `.plt`, whose header stores a pair of registers.
pub fn lazy_plt_frame_size(offset: u64) -> i32 {
    if (4..32).contains(&offset) { 16 } else { 0 }
}

/// A frame whose size is fixed is measured by its epilogue, so nothing is known of the others.
pub fn prologue_size(_code: &[u8]) -> u64 {
    0
}

pub fn frame_varies(_code: &[u8]) -> bool {
    true
}

/// `mov x0, sp` or `mov x29, 0`, with which the dynamic loader and a program begin.
pub fn hands_on_first_stack(code: &[u8]) -> bool {
    decode(code, 0).any(|it| matches!(it.word, 0x9100_03E0 | 0xD280_001D))
}

/// Here glibc describes the start of a coroutine.
pub fn leaves_context(_code: &[u8]) -> bool {
    false
}

/// Whether a function keeps all that its caller passed, as one must that binds a call and then makes it.
pub fn saves_argument_registers(code: &[u8]) -> bool {
    let straight = decode(code, 0).take_while(|it| it.next() == Next::On);
    // `stp` of two whole vector registers.
    let stores = |first| {
        straight.clone().any(|it| it.is(0xFFC0_0000, 0xAD00_0000) && it.registers() == (first, SP))
    };
    [0, 2, 4, 6].into_iter().all(stores)
}

/// Whether it has the shifts of xorshift32, by which the JIT's probes choose what to count.
pub fn draws_random_bits(code: &[u8]) -> bool {
    let eors = decode(code, 0).filter(|it| it.is(0xFF20_0000, 0x4A00_0000));
    let mut shifts = eors.map(|it| (it.field(22, 2), it.field(10, 6)));
    [(0, 13), (1, 17), (0, 5)].into_iter().all(|shift| shifts.any(|found| found == shift))
}

pub fn sets_frame_pointer(code: &[u8]) -> bool {
    decode(code, 0).any(|it| it.registers() == (FP, SP) && it.addend().is_some())
}

pub fn is_return(code: &[u8]) -> bool {
    decode(code, 0).next().is_some_and(|it| it.next() == Next::Return)
}
