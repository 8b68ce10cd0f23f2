//! Rules for the few kinds of code that come without call frame information, but are plain to read.

use super::image::Image;
use super::rule::Rule;
use crate::arch::instructions::{SIGRETURN, lazy_plt_frame_size, returns_at_once};

/// `pc` is the address of an instruction, not of the byte before one.
pub fn rule(image: &Image, pc: u64) -> Rule {
    if let Some(size) = plt_frame_size(image, pc) {
        return Rule::fixed(size);
    }
    match image.loaded(pc, 32) {
        _ if is_sigreturn(image, pc) => Rule::signal_frame(),
        Some(code) if returns_at_once(&code) => Rule::fixed(8),
        _ => Rule::Missing,
    }
}

pub fn is_sigreturn(image: &Image, pc: u64) -> bool {
    image.loaded(pc, SIGRETURN.len() as u64).is_some_and(|code| *code == SIGRETURN)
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
