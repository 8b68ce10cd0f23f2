//! Rules for the few kinds of code that come without call frame information, but are plain to read.

use super::image::Image;
use super::rule::Rule;
use crate::arch::instructions::{
    SIGRETURN, hands_on_first_stack, lazy_plt_frame_size, leaves_context, returns_at_once,
};

/// The entry code of the dynamic loader is no longer than this.
const ENTRY_BYTES: u64 = 80;

/// `pc` is the address of an instruction, not of the byte before one.
pub fn rule(image: &Image, pc: u64) -> Rule {
    if let Some(size) = plt_frame_size(image, pc) {
        return Rule::fixed(size);
    }
    match image.loaded(pc, 32) {
        _ if is_sigreturn(image, pc) => Rule::signal_frame(),
        _ if is_loaders_entry(image, pc) || is_start_context(image, pc) => Rule::Root,
        Some(code) if returns_at_once(&code) => Rule::fixed(8),
        _ => Rule::Missing,
    }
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

fn is_sigreturn(image: &Image, pc: u64) -> bool {
    image.loaded(pc, SIGRETURN.len() as u64).is_some_and(|code| *code == SIGRETURN)
}

/// A process starts there, and the constructors of its libraries are called from there.
fn is_loaders_entry(image: &Image, pc: u64) -> bool {
    pc.wrapping_sub(image.entry_point) < ENTRY_BYTES
        && image.loaded(image.entry_point, 8).is_some_and(|code| hands_on_first_stack(&code))
}

/// lld describes no PLT.
fn plt_frame_size(image: &Image, pc: u64) -> Option<i32> {
    let within = |name| {
        let section = image.section(name)?;
        pc.checked_sub(section.address).filter(|&offset| offset < section.size)
    };
    match within(".plt") {
        Some(offset) => Some(lazy_plt_frame_size(offset)),
        None => [".plt.sec", ".plt.got", ".iplt"].into_iter().find_map(within).map(|_| 8),
    }
}
