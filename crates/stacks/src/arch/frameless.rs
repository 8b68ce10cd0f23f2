//! Leaves the frames that no unwind data describes.

use super::{LINK, Registers, StackCopy, Step};
use flarewalk_ring::arch::code_address;

/// A stub pushes at most this many words before it jumps on.
const STUB_WORDS: u64 = 3;
/// How far above the stack pointer the nearest frame record is sought.
const RECORD_WORDS: u64 = 1024;

/// The runtime's stubs have no frame and make no call, so the return address is where the call put it.
pub fn leave_stub(
    registers: &mut Registers,
    stack: &StackCopy,
    is_code: &dyn Fn(u64) -> bool,
) -> Step {
    if let Some(link) = LINK {
        let Some(pc) = registers.get(link).filter(|&pc| is_code(code_address(pc))) else {
            return Step::NoRule;
        };
        registers.return_to(pc, registers.sp);
        return Step::Caller;
    }
    let mut words = (0..STUB_WORDS).map(|index| registers.sp.wrapping_add(8 * index));
    let Some((place, pc)) =
        words.find_map(|place| Some((place, stack.word(place).filter(|&word| is_code(word))?)))
    else {
        return Step::NoRule;
    };
    registers.return_to(pc, place + 8);
    Step::Caller
}

/// Leaves the nearest frame that has set the frame pointer. On Windows, frames form no chain.
pub fn leave_by_frame_pointer(registers: &mut Registers, stack: &StackCopy) -> Step {
    let frame = registers.get(Registers::FP).filter(|&frame| frame >= registers.sp && cfg!(unix));
    let Some((frame, saved, pc)) =
        frame.and_then(|frame| Some((frame, stack.word(frame)?, stack.code_address(frame + 8)?)))
    else {
        return Step::NoRule;
    };
    *registers = Registers::new(pc, frame + 16);
    // Where the function itself saves the return address, it may do so anywhere in its frame.
    registers.is_sp_exact = LINK.is_none();
    registers.set(Registers::FP, Some(saved));
    Step::Caller
}

/// A blocked thread comes without its link register, so a leaf has lost its caller. The record of
/// that caller's frame is the first pair of words that leads on to another.
fn nearest_record(sp: u64, stack: &StackCopy, is_code: &dyn Fn(u64) -> bool) -> Option<u64> {
    let returns = |record: u64| stack.code_address(record.wrapping_add(8)).is_some_and(is_code);
    let leads_on =
        |record: u64| stack.word(record).is_some_and(|next| next > record && returns(next));
    (0..RECORD_WORDS)
        .map(|index| sp.wrapping_add(8 * index))
        .find(|&at| leads_on(at) && returns(at))
}

/// Leaves a function that has no unwind data. `framed` tells whether it has set the frame pointer, if that is known.
/// Returns too whether the frame pointer was used.
pub fn leave_undescribed(
    exact: bool,
    framed: Option<bool>,
    registers: &mut Registers,
    stack: &StackCopy,
    is_code: &dyn Fn(u64) -> bool,
) -> (Step, bool) {
    // A library's start-up code and a leaf on Windows have as small a frame as a stub.
    let top = stack.word(registers.sp).filter(|_| LINK.is_none());
    let is_small =
        framed.map_or(top.is_some_and(is_code) || top == registers.get(Registers::FP), |it| !it);
    if exact && is_small && leave_stub(registers, stack, is_code) == Step::Caller {
        return (Step::Caller, false);
    }
    if LINK.is_some() && registers.get(Registers::FP).is_none() {
        registers.set(Registers::FP, nearest_record(registers.sp, stack, is_code));
    }
    match leave_by_frame_pointer(registers, stack) {
        Step::NoRule if exact => (leave_stub(registers, stack, is_code), false),
        step => (step, step == Step::Caller),
    }
}
