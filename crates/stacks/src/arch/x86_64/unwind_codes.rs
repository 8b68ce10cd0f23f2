//! Leaves a frame that Windows x64 unwind codes describe: a managed one on any OS, or a native one
//! on Windows.
//!
//! The codes describe the prologue alone. An epilogue is known by its instructions.

use crate::arch::{Registers, StackCopy, Step};
use flarewalk_clr::bytes::Bytes;

/// The DWARF number of each register, by its number in instructions and unwind codes.
const REGISTERS: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
/// Native code on Windows may find its frame by any register that calls preserve. Elsewhere only
/// rbp is worth the time.
const ALL_REGISTERS: bool = cfg!(windows);
/// No epilogue is longer: it pops eight registers at most, and jumps.
pub const EPILOGUE_BYTES: usize = 24;
/// How far above the stack pointer a frame is sought that `stackalloc` has moved.
const MAX_STACKALLOC_BYTES: u64 = 1 << 20;

/// The frame at one place in a function. Offsets count from the bottom of its fixed part.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rule {
    return_address: u64,
    /// Where the caller's registers are.
    saved: Vec<(u8, u64)>,
    /// The frame pointer and where it points, in a function whose stack pointer moves.
    pointer: Option<(u8, u64)>,
    /// The system made the frame, and put the interrupted stack pointer above the pc.
    machine_frame: bool,
}

impl Rule {
    /// `position` counts from the start of the function.
    pub fn parse(unwind_info: &[u8], position: u32) -> Option<Self> {
        Self::default().and(unwind_info, position)
    }

    /// Adds the codes of an earlier part of the prologue, such as those that the last are chained to.
    pub fn and(mut self, unwind_info: &[u8], position: u32) -> Option<Self> {
        let (&[_version, _prologue, count, frame], codes) = unwind_info.split_first_chunk()?;
        let mut codes = Bytes(codes.get(..2 * usize::from(count))?);
        // A move's offset counts from where the stack pointer was when the frame pointer was set.
        let (mut moves, mut base) = (Vec::new(), self.return_address);
        while let Some((end, code)) = codes.u8().zip(codes.u8()) {
            let (operation, info) = (code & 15, code >> 4);
            let operand = match (operation, info) {
                (1, 0) | (4 | 8, _) => u64::from(codes.u16()?) * 8,
                (1 | 5 | 9 | 11, _) => codes.u32()?.into(),
                (0 | 2 | 3 | 6 | 10, _) => 0,
                _ => return None,
            };
            match operation {
                _ if u32::from(end) > position => {}
                0 => {
                    self.save(info, self.return_address);
                    self.return_address += 8;
                }
                1 => self.return_address += operand,
                2 => self.return_address += u64::from(info) * 8 + 8,
                3 | 11 => {
                    let offset = if operation == 3 { (frame >> 4).into() } else { operand };
                    base = self.return_address;
                    self.pointer = Some((REGISTERS[usize::from(frame & 15)], base + offset * 16));
                }
                4 | 5 => moves.push((info, operand)),
                10 => {
                    self.return_address += u64::from(info) * 8;
                    self.machine_frame = true;
                }
                _ => {}
            }
        }
        moves.into_iter().for_each(|(register, offset)| self.save(register, base + offset));
        Some(self)
    }

    /// The same frame, with one more word below its return address.
    #[cfg(windows)]
    pub fn one_word_larger(self) -> Self {
        Self { return_address: self.return_address + 8, ..self }
    }

    fn save(&mut self, register: u8, offset: u64) {
        let register = REGISTERS[usize::from(register)];
        if ALL_REGISTERS || register == Registers::FP {
            self.saved.push((register, offset));
        }
    }

    pub fn apply(
        &self,
        registers: &mut Registers,
        stack: &StackCopy,
        is_code: &dyn Fn(u64) -> bool,
    ) -> Step {
        let bottom = match self.pointer.map(|(register, offset)| (registers.get(register), offset))
        {
            None => registers.sp,
            Some((Some(pointer), offset)) => pointer.wrapping_sub(offset),
            Some((None, offset)) => {
                self.find_bottom(offset, registers.sp, stack, is_code).unwrap_or(registers.sp)
            }
        };
        self.leave(bottom, registers, stack)
    }

    fn leave(&self, bottom: u64, registers: &mut Registers, stack: &StackCopy) -> Step {
        let top = bottom.wrapping_add(self.return_address);
        let sp =
            if self.machine_frame { stack.word(top.wrapping_add(24)) } else { top.checked_add(8) };
        let Some((pc, sp)) = stack.word(top).zip(sp) else { return Step::OutOfStack };
        if !ALL_REGISTERS {
            let rbp = registers.get(Registers::FP);
            *registers = Registers::new(pc, sp);
            registers.set(Registers::FP, rbp);
        }
        for &(register, offset) in &self.saved {
            registers.set(register, stack.word(bottom.wrapping_add(offset)));
        }
        (registers.pc, registers.sp) = (pc, sp);
        if self.machine_frame { Step::Interrupted } else { Step::Caller }
    }

    /// A blocked thread comes without rbp. But a method that calls native code keeps a copy of it
    /// in its own fixed frame, for the GC: a word that points just above itself.
    fn find_bottom(
        &self,
        rbp_offset: u64,
        sp: u64,
        stack: &StackCopy,
        is_code: &dyn Fn(u64) -> bool,
    ) -> Option<u64> {
        let resolved = (sp..sp.saturating_add(MAX_STACKALLOC_BYTES)).step_by(8);
        resolved.map_while(|place| Some((place, stack.word(place)?))).find_map(|(place, rbp)| {
            let bottom = rbp
                .checked_sub(rbp_offset)
                .filter(|bottom| (sp..=place).contains(bottom) && place < rbp)?;
            stack
                .word(bottom.checked_add(self.return_address)?)
                .is_some_and(is_code)
                .then_some(bottom)
        })
    }
}

/// Leaves the frame if `code`, the instructions at the pc, are the rest of an epilogue: some pops,
/// then a return or a tail call. `keeps_frame` tells a jump within the function from a tail call.
pub fn leave_epilogue(
    code: &[u8],
    keeps_frame: impl Fn(u64) -> bool,
    registers: &mut Registers,
    stack: &StackCopy,
) -> Option<Step> {
    let (mut rest, mut rule) = (code, Rule::default());
    loop {
        let leaves = |len: usize, distance: i32| {
            let next = registers.pc.wrapping_add((code.len() - rest.len() + len) as u64);
            rule.return_address > 0 || !keeps_frame(next.wrapping_add_signed(distance.into()))
        };
        let (popped, len) = match *rest {
            [pop @ 0x58..=0x5F, ..] => (pop - 0x58, 1),
            [0x41, pop @ 0x58..=0x5F, ..] => (pop - 0x58 + 8, 2),
            [0xC2 | 0xC3, ..] | [0xF2 | 0xF3, 0xC3, ..] => break,
            // An indirect tail call has a REX.W prefix or goes through a cell; a switch has neither.
            [0xFF, 0x25, ..] => break,
            [0x48..=0x4F, 0xFF, operand, ..] if operand >> 3 & 7 == 4 => break,
            [0xE9, a, b, c, d, ..] if leaves(5, i32::from_le_bytes([a, b, c, d])) => break,
            [0xEB, distance, ..] if leaves(2, distance.cast_signed().into()) => break,
            _ => return None,
        };
        rule.save(popped, rule.return_address);
        rule.return_address += 8;
        rest = &rest[len..];
    }
    Some(rule.leave(registers.sp, registers, stack))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `push rbp; push rbx; sub rsp, 0x18`, which end at offsets 1, 2 and 6.
    const PROLOGUE: [u8; 10] = [1, 6, 3, 0, 6, 0x22, 2, 0x30, 1, 0x50];

    #[test]
    fn only_the_finished_part_of_a_prologue_counts() {
        let at = |position| {
            Rule::parse(&PROLOGUE, position).map(|rule| {
                (
                    rule.return_address,
                    rule.saved.iter().find(|saved| saved.0 == Registers::FP).map(|saved| saved.1),
                )
            })
        };
        assert_eq!(at(0), Some((0, None)));
        assert_eq!(at(2), Some((16, Some(8))));
        assert_eq!(at(40), Some((40, Some(32))));
    }

    #[test]
    fn a_jump_within_the_function_is_no_epilogue() {
        let bytes = [7u64, 8, 9].map(u64::to_le_bytes);
        let stack = StackCopy { start: 800, bytes: bytes.as_flattened() };
        let caller = |code: &[u8]| {
            let mut registers = Registers::new(100, 800);
            leave_epilogue(code, |target| (50..200).contains(&target), &mut registers, &stack)
                .map(|_| (registers.pc, registers.get(Registers::FP)))
        };
        assert_eq!(caller(&[0x5B, 0x5D, 0xC3]), Some((9, Some(8))));
        assert_eq!(caller(&[0xE9, 0, 1, 0, 0]), Some((7, None)));
        assert_eq!(caller(&[0xE9, 10, 0, 0, 0]), None);
        assert_eq!(caller(&[0xFF, 0xE0]), None);
    }

    /// Leaves a frame on a stack at 800 whose words are 100, 101 and so on.
    fn leave(rule: Option<Rule>, rbp: u64) -> (Step, u64, u64, Option<u64>) {
        let bytes: Vec<u8> = (100u64..140).flat_map(u64::to_le_bytes).collect();
        let mut registers = Registers::new(1, 800);
        registers.set(Registers::FP, Some(rbp));
        let step =
            rule.unwrap()
                .apply(&mut registers, &StackCopy { start: 800, bytes: &bytes }, &|_| false);
        (step, registers.pc, registers.sp, registers.get(Registers::FP))
    }

    #[test]
    fn what_is_allocated_after_the_frame_pointer_is_set_does_not_count() {
        // push rbp; mov rbp, rsp; sub rsp, 0x20
        let info = [1, 8, 3, 5, 8, 0x32, 4, 0x03, 1, 0x50];
        assert_eq!(leave(Rule::parse(&info, 20), 880), (Step::Caller, 111, 896, Some(110)));
    }

    #[test]
    fn chained_codes_add_to_those_of_the_function() {
        // This part has moved rbp to [rsp + 0x30], in a function that did `sub rsp, 0x28`.
        let (part, function) = ([0x21, 5, 2, 0, 5, 0x54, 6, 0], [1, 4, 1, 0, 4, 0x42]);
        let at = |position| {
            leave(Rule::parse(&part, position).and_then(|rule| rule.and(&function, u32::MAX)), 7)
        };
        assert_eq!(at(0), (Step::Caller, 105, 848, Some(7)));
        assert_eq!(at(5), (Step::Caller, 105, 848, Some(106)));
    }

    #[test]
    fn a_machine_frame_holds_the_stack_pointer() {
        let info = [2, 4, 4, 0, 1, 0x16, 0, 0x06, 4, 0x12, 0, 0x1A];
        assert_eq!(leave(Rule::parse(&info, 9), 7), (Step::Interrupted, 103, 106, Some(7)));
    }
}
