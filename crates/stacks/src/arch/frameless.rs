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

/// To stop a thread, the runtime replaces a return address with the start of a function of its own,
/// and keeps the real one to itself. The caller is lost, but rbp still leads past it,
/// except on Windows, where frames form no chain.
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
