//! Leaves a managed frame, which Windows' ARM64 unwind codes describe.
//!
//! Each code undoes one instruction. A prologue's codes run backwards, and an epilogue's forwards, so
//! in either the codes of the instructions that do not count are the first ones.

use crate::arch::{Registers, StackCopy, Step};
use flarewalk_clr::unwind_info::Arm64Header;

/// The codes describe the epilogues too.
pub const EPILOGUE_BYTES: usize = 0;
const END: u8 = 0xE4;
/// Ends the prologue of a part of a function. That of the whole follows.
const END_OF_PART: u8 = 0xE5;
/// One more pair lies above the pair that the next code names. The JIT saves x29 and x30 so too.
const SAVE_NEXT: u8 = 0xE6;

/// The frame at one place in a function. Offsets count from the bottom of its fixed part.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rule {
    pub(super) size: u64,
    /// Where the caller's x29 and x30 are, unless they are in their registers.
    pub(super) saved: [Option<u64>; 2],
    /// Where x29 points, once it is set.
    pub(super) pointer: Option<u64>,
}

/// Each code, as a number with its first byte highest, and that byte.
fn codes(mut bytes: &[u8]) -> impl Iterator<Item = (u8, u64)> + Clone {
    std::iter::from_fn(move || {
        let len = match *bytes.first()? {
            0xC0..=0xDF | 0xE2 => 2,
            0xE7 => 3,
            0xE0 => 4,
            _ => 1,
        };
        let code = bytes.split_off(..len)?;
        Some((code[0], code.iter().fold(0, |whole, &byte| whole << 8 | u64::from(byte))))
    })
}

impl Rule {
    /// `position` counts from the start of the function.
    pub fn parse(unwind_info: &[u8], position: u32) -> Option<Self> {
        let (header, done) = (Arm64Header::parse(unwind_info)?, position as usize / 4);
        let all = unwind_info.get(header.codes)?;
        let from = |index: usize| codes(all.get(index..).unwrap_or_default());
        let count = |index| from(index).take_while(|it| !matches!(it.0, END | END_OF_PART)).count();
        let listed = unwind_info.get(header.epilogues)?.as_chunks().0.iter().map(|&word| {
            let word = u32::from_le_bytes(word) as usize;
            (word & 0x3_FFFF, word >> 22)
        });
        // The end stands for the return.
        let end = header.instructions as usize;
        let last = header.last_epilogue.map(|index| (end.saturating_sub(count(index) + 1), index));
        let epilogue = listed.chain(last).find_map(|(start, index)| {
            Some((index, done.checked_sub(start).filter(|&done| done <= count(index))?))
        });
        let (index, skipped) = epilogue.unwrap_or((0, count(0).saturating_sub(done)));
        let (mut rule, mut more_pairs) = (Self::default(), 0);
        for (first, code) in from(index).skip(skipped).take_while(|it| it.0 != END) {
            match first {
                SAVE_NEXT => more_pairs += 1,
                _ => rule = rule.undo(first, code, std::mem::take(&mut more_pairs))?,
            }
        }
        Some(rule)
    }

    fn undo(mut self, first: u8, code: u64, more_pairs: u64) -> Option<Self> {
        // A register's number, and how many words up it is or the stack pointer moves.
        let (number, words) = (19 + (code >> 6 & 15), code & 63);
        let (registers, offset, freed) = match first {
            0x00..=0x1F => ([0; 2], 0, 2 * code),
            0x20..=0x3F => ([19, 20], 0, code & 31),
            0x40..=0x7F => ([29, 30], words, 0),
            0x80..=0xBF => ([29, 30], 0, words + 1),
            0xC0..=0xC7 => ([0; 2], 0, 2 * (code & 0x7FF)),
            0xC8..=0xCB => ([number, number + 1], words, 0),
            0xCC..=0xCF => ([number, number + 1], 0, words + 1),
            0xD0..=0xD3 => ([number, 0], words, 0),
            0xD4..=0xD5 => ([19 + (code >> 5 & 15), 0], 0, (code & 31) + 1),
            0xD6..=0xD7 => ([19 + 2 * (code >> 6 & 7), 30], words, 0),
            0xDA..=0xDB => ([0; 2], 0, words + 1),
            0xDE => ([0; 2], 0, (code & 31) + 1),
            0xE0 => ([0; 2], 0, 2 * (code & 0xFF_FFFF)),
            0xE1 => return Some(Self { pointer: Some(self.size), ..self }),
            0xE2 => return Some(Self { pointer: Some(self.size + 8 * (code & 255)), ..self }),
            // Other registers, other instructions, and the signing of the return address.
            0xD8 | 0xD9 | 0xDC | 0xDD | 0xE3 | END_OF_PART | 0xFC => ([0; 2], 0, 0),
            _ => return None,
        };
        let next = (registers[1] + 1..).take(2 * more_pairs as usize).filter(|_| registers[0] != 0);
        for (register, word) in registers.into_iter().chain(next).zip(offset..) {
            if let Some(saved) = self.saved.get_mut(register.wrapping_sub(29) as usize) {
                *saved = Some(self.size + 8 * word);
            }
        }
        Some(Self { size: self.size + 8 * freed, ..self })
    }

    pub fn apply(
        &self,
        registers: &mut Registers,
        stack: &StackCopy,
        _: &dyn Fn(u64) -> bool,
    ) -> Step {
        let bottom = match self.pointer.zip(registers.get(Registers::FP)) {
            Some((offset, pointer)) => pointer.wrapping_sub(offset),
            None if registers.is_sp_exact => registers.sp,
            None => return Step::NoRule,
        };
        let [fp, link] = [0, 1].map(|index| match self.saved[index] {
            Some(offset) => stack.word(bottom.wrapping_add(offset)).ok_or(Step::OutOfStack),
            None => registers.get(Registers::FP + index as u8).ok_or(Step::NoRule),
        });
        link.map_or_else(
            |failure| failure,
            |pc| {
                registers.return_to(pc, bottom.wrapping_add(self.size));
                registers.set(Registers::FP, fp.ok());
                Step::Caller
            },
        )
    }
}

/// [`Rule::parse`] has seen to that.
pub fn leave_epilogue(
    _: &[u8],
    _: impl Fn(u64) -> bool,
    _: &mut Registers,
    _: &StackCopy,
) -> Option<Step> {
    None
}
