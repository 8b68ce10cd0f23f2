//! Leaves the frames that no unwind data describes.

use super::{Registers, StackCopy, Step};

/// A stub pushes at most this many words before it jumps on.
const STUB_WORDS: u64 = 3;

/// The runtime's stubs have no frame and make no call, so the return address is at the top.
pub fn leave_stub(
    registers: &mut Registers,
    stack: &StackCopy,
    is_code: &dyn Fn(u64) -> bool,
) -> Step {
    let mut words = (0..STUB_WORDS).map(|index| registers.sp.wrapping_add(8 * index));
    let Some((place, pc)) =
        words.find_map(|place| Some((place, stack.word(place).filter(|&word| is_code(word))?)))
    else {
        return Step::NoRule;
    };
    registers.return_to(pc, place + 8);
    Step::Caller
}

/// Leaves the nearest frame that has set rbp. On Windows, frames form no chain.
pub fn leave_by_frame_pointer(registers: &mut Registers, stack: &StackCopy) -> Step {
    let frame = registers.get(Registers::FP).filter(|&frame| frame >= registers.sp && cfg!(unix));
    let Some((frame, saved, pc)) =
        frame.and_then(|frame| Some((frame, stack.word(frame)?, stack.word(frame + 8)?)))
    else {
        return Step::NoRule;
    };
    *registers = Registers::new(pc, frame + 16);
    registers.set(Registers::FP, Some(saved));
    Step::Caller
}

/// Leaves a function that has no unwind data. `framed` tells whether it has set rbp, if that is known.
/// Returns too whether rbp was used.
pub fn leave_undescribed(
    exact: bool,
    framed: Option<bool>,
    registers: &mut Registers,
    stack: &StackCopy,
    is_code: &dyn Fn(u64) -> bool,
) -> (Step, bool) {
    // A library's start-up code and a leaf on Windows have as small a frame as a stub.
    let top = stack.word(registers.sp);
    let is_small =
        framed.map_or(top.is_some_and(is_code) || top == registers.get(Registers::FP), |it| !it);
    if exact && is_small && leave_stub(registers, stack, is_code) == Step::Caller {
        return (Step::Caller, false);
    }
    match leave_by_frame_pointer(registers, stack) {
        Step::NoRule if exact => (leave_stub(registers, stack, is_code), false),
        step => (step, step == Step::Caller),
    }
}
