//! Knows the one function of the .NET runtime whose unwind data is wrong.
//!
//! To stop a thread for the GC, the runtime makes a method return into `OnHijackTripThread`, and the
//! thread waits there. The function's first push makes room for the real return address. The runtime
//! ships with no symbols, so the function is known by its first instructions.

/// `push rax`, then each register that a call preserves. Its unwind data counts the room as part of
/// the frame, and so looks for the return address one word too high.
pub const ELF_PROLOGUE: Option<&[u8]> = Some(b"\x50\x55\x53\x41\x57\x41\x56\x41\x55\x41\x54");
/// `mov rdx, rsp; push rax; push rdx`. Its unwind data leaves out the second push, and so looks one
/// word too low.
#[cfg(windows)]
pub const PE_PROLOGUE: &[u8] = b"\x48\x8b\xd4\x50\x52";
