//! Rules for the few kinds of code that come without call frame information, but are plain to read.

use super::image::Image;
use super::rule::Rule;
use iced_x86::{Decoder, DecoderOptions, Mnemonic, Register};

/// `mov rax, 15; syscall`, which a signal handler returns to. musl does not describe it.
const SIGRETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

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

/// lld describes no PLT. Lazy binding pushes one word in the entry and another in the header.
fn plt_frame_size(image: &Image, pc: u64) -> Option<i32> {
    let within = |name| {
        let section = image.section(name)?;
        pc.checked_sub(section.address).filter(|&offset| offset < section.size)
    };
    match within(".plt") {
        Some(0) => Some(16),
        Some(1..16) => Some(24),
        Some(offset) if offset % 16 >= 11 => Some(16),
        Some(_) => Some(8),
        None => [".plt.sec", ".plt.got", ".iplt"].into_iter().find_map(within).map(|_| 8),
    }
}

/// glibc's `clone` ends its description before the system call, which is where the parent of a
/// `posix_spawn` waits.
fn returns_at_once(code: &[u8]) -> bool {
    for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
        match instruction.mnemonic() {
            Mnemonic::Ret => return true,
            Mnemonic::Test | Mnemonic::Cmp | Mnemonic::Syscall | Mnemonic::Nop => {}
            Mnemonic::Je | Mnemonic::Jne | Mnemonic::Jl | Mnemonic::Js => {}
            Mnemonic::Mov
                if matches!(instruction.op0_register(), Register::RAX | Register::EAX) => {}
            _ => return false,
        }
    }
    false
}
