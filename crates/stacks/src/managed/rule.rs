//! Leaves a managed frame. On every OS the compilers describe it with Windows x64 unwind codes.
//!
//! The codes describe the prologue alone. An epilogue is known by its instructions.

use crate::unwind::{Registers, StackCopy, Step};
use flarewalk_clr::bytes::Bytes;
use std::ops::Range;

/// rbp, as instructions and unwind codes number it.
const RBP: u8 = 5;
/// How far above the stack pointer a frame is sought that `stackalloc` has moved.
const MAX_STACKALLOC_BYTES: u64 = 1 << 20;

/// The frame at one place in a function. Offsets count from the bottom of its fixed part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rule {
    return_address: u64,
    saved_rbp: Option<u64>,
    /// Where rbp points, in a function whose stack pointer moves.
    rbp: Option<u64>,
}

impl Rule {
    /// `position` counts from the start of the function.
    pub fn parse(unwind_info: &[u8], position: u32) -> Option<Self> {
        let (&[_version, _prologue, count, frame_register], codes) =
            unwind_info.split_first_chunk()?;
        let mut codes = Bytes(codes.get(..2 * usize::from(count))?);
        let mut rule = Self::default();
        while let Some((end, code)) = codes.u8().zip(codes.u8()) {
            let (operation, info) = (code & 15, code >> 4);
            let operand = match (operation, info) {
                (1, 0) | (4 | 8, _) => u64::from(codes.u16()?) * 8,
                (1 | 5 | 9 | 11, _) => codes.u32()?.into(),
                (0 | 2 | 3, _) => 0,
                _ => return None,
            };
            match operation {
                _ if u32::from(end) > position => {}
                0 => {
                    rule.saved_rbp =
                        (info == RBP).then_some(rule.return_address).or(rule.saved_rbp);
                    rule.return_address += 8;
                }
                1 => rule.return_address += operand,
                2 => rule.return_address += u64::from(info) * 8 + 8,
                3 => rule.rbp = Some(u64::from(frame_register >> 4) * 16),
                11 => rule.rbp = Some(operand * 16),
                4 | 5 if info == RBP => rule.saved_rbp = Some(operand),
                _ => {}
            }
        }
        Some(rule)
    }

    pub fn apply(
        &self,
        registers: &mut Registers,
        stack: &StackCopy,
        is_code: &dyn Fn(u64) -> bool,
    ) -> Step {
        let bottom = match (self.rbp, registers.get(Registers::RBP)) {
            (None, _) => registers.sp,
            (Some(offset), Some(rbp)) => rbp.wrapping_sub(offset),
            (Some(offset), None) => {
                self.find_bottom(offset, registers.sp, stack, is_code).unwrap_or(registers.sp)
            }
        };
        let saved_rbp = self.saved_rbp.map(|offset| bottom.wrapping_add(offset));
        leave(registers, stack, bottom.wrapping_add(self.return_address), saved_rbp)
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
        let places = (sp..sp.saturating_add(MAX_STACKALLOC_BYTES)).step_by(8);
        places.map_while(|place| Some((place, stack.word(place)?))).find_map(|(place, rbp)| {
            let bottom = rbp
                .checked_sub(rbp_offset)
                .filter(|bottom| (sp..=place).contains(bottom) && place < rbp)?;
            stack.word(bottom + self.return_address).is_some_and(is_code).then_some(bottom)
        })
    }
}

fn leave(
    registers: &mut Registers,
    stack: &StackCopy,
    return_address: u64,
    saved_rbp: Option<u64>,
) -> Step {
    let Some(pc) = stack.word(return_address) else { return Step::OutOfStack };
    let rbp = saved_rbp.map_or(registers.get(Registers::RBP), |place| stack.word(place));
    *registers = Registers::new(pc, return_address + 8);
    registers.set(Registers::RBP, rbp);
    Step::Caller
}

/// Leaves the frame if `code`, the instructions at the pc, are the rest of an epilogue: some pops,
/// then a return or a tail call.
pub fn leave_epilogue(
    code: &[u8],
    function: &Range<u64>,
    registers: &mut Registers,
    stack: &StackCopy,
) -> Option<Step> {
    let (mut rest, mut sp, mut saved_rbp) = (code, registers.sp, None);
    loop {
        rest = match *rest {
            [pop @ 0x58..=0x5F, ..] => {
                saved_rbp = (pop - 0x58 == RBP).then_some(sp).or(saved_rbp);
                &rest[1..]
            }
            [0x41, 0x58..=0x5F, ..] => &rest[2..],
            [0xC3, ..] => break,
            // An indirect tail call has a REX.W prefix or goes through a cell; a switch has neither.
            [0xFF, 0x25, ..] => break,
            [0x48..=0x4F, 0xFF, operand, ..] if operand >> 3 & 7 == 4 => break,
            [0xE9, a, b, c, d, ..] => {
                let next = registers.pc.wrapping_add((code.len() - rest.len()) as u64 + 5);
                let target = next.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
                (sp != registers.sp || !function.contains(&target)).then_some(())?;
                break;
            }
            _ => return None,
        };
        sp = sp.wrapping_add(8);
    }
    Some(leave(registers, stack, sp, saved_rbp))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `push rbp; push rbx; sub rsp, 0x18`, which end at offsets 1, 2 and 6.
    const PROLOGUE: [u8; 10] = [1, 6, 3, 0, 6, 0x22, 2, 0x30, 1, 0x50];

    #[test]
    fn only_the_finished_part_of_a_prologue_counts() {
        let at = |position| {
            Rule::parse(&PROLOGUE, position).map(|rule| (rule.return_address, rule.saved_rbp))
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
            leave_epilogue(code, &(50..200), &mut registers, &stack)
                .map(|_| (registers.pc, registers.get(Registers::RBP)))
        };
        assert_eq!(caller(&[0x5B, 0x5D, 0xC3]), Some((9, Some(8))));
        assert_eq!(caller(&[0xE9, 0, 1, 0, 0]), Some((7, None)));
        assert_eq!(caller(&[0xE9, 10, 0, 0, 0]), None);
        assert_eq!(caller(&[0xFF, 0xE0]), None);
    }
}
