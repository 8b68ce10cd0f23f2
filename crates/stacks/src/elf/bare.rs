//! Rules for the few kinds of code that come without call frame information, but are plain to read.

use super::image::Image;
use super::rule::Rule;
use crate::arch::instructions::{
    LONGEST_CALL, SIGRETURN, hands_on_first_stack, lazy_plt_frame_size, leaves_context,
    passes_result_on,
};

/// The entry code of the dynamic loader is no longer than this.
const ENTRY_BYTES: u64 = 80;

/// `pc` is the address of an instruction, not of the byte before one.
pub fn rule(image: &Image, pc: u64) -> Rule {
    if let Some(size) = plt_frame_size(image, pc) {
        return Rule::fixed(size);
    }
    let is_root = is_loaders_entry(image, pc) || is_start_context(image, pc);
    if is_root { Rule::Root } else { Rule::Missing }
}

/// Whether the code at a return address hands what a function pointer has returned to another call.
/// If that never returns, this is how musl runs `main` or a thread.
pub fn hands_on_result(image: &Image, pc: u64) -> bool {
    let code = image.loaded(pc.wrapping_sub(LONGEST_CALL as u64), 24).unwrap_or_default();
    code.split_at_checked(LONGEST_CALL)
        .is_some_and(|(before, after)| passes_result_on(before, after, pc))
}

/// Return addresses that no call has left point at the start of a function, so the byte before
/// them belongs to no symbol.
pub fn name_of_return_target(image: &Image, pc: u64) -> Option<&'static str> {
    let names = [
        (is_sigreturn(image, pc), "__restore_rt"),
        (is_start_context(image, pc), "__start_context"),
    ];
    names.into_iter().find_map(|(is_it, name)| is_it.then_some(name))
}

/// The function that was given to `makecontext` returns there.
fn is_start_context(image: &Image, pc: u64) -> bool {
    image.loaded(pc, 11).is_some_and(|code| leaves_context(&code))
}

pub fn is_sigreturn(image: &Image, pc: u64) -> bool {
    image.loaded(pc, SIGRETURN.len() as u64).is_some_and(|code| *code == SIGRETURN)
}

/// A process starts there, and the constructors of its libraries are called from there.
fn is_loaders_entry(image: &Image, pc: u64) -> bool {
    pc.wrapping_sub(image.entry_point) < ENTRY_BYTES
        && image.loaded(image.entry_point, 16).is_some_and(|code| hands_on_first_stack(&code))
}

/// lld describes no PLT.
fn plt_frame_size(image: &Image, pc: u64) -> Option<i32> {
    let within = |name| {
        let section = image.section(name)?;
        pc.checked_sub(section.address).filter(|&offset| offset < section.size)
    };
    match within(".plt") {
        Some(offset) => Some(lazy_plt_frame_size(offset)),
        None => [".plt.sec", ".plt.got", ".iplt"].into_iter().find_map(within).map(|_| 0),
    }
}
