//! A library written in Go moves every handler to the signal stack. The runtime's for stops overflows
//! that, so such a program lives only while no collection finds a thread in managed code. The agent
//! must give no cause for one.

use super::edit_action;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

static WAS_MOVED: AtomicBool = AtomicBool::new(false);

/// Has that handler run on each thread's own stack, until [`undo`]. A signal of a stop can still be on
/// its way when the stop ends.
pub fn take_stops_on_own_stack() {
    WAS_MOVED.fetch_or(set_stack_flag(0), Ordering::Relaxed);
}

pub fn undo() {
    if WAS_MOVED.swap(false, Ordering::Relaxed) {
        set_stack_flag(libc::SA_ONSTACK);
    }
}

/// Returns whether that has changed it.
fn set_stack_flag(flag: c_int) -> bool {
    edit_action(libc::SIGRTMIN(), |it| {
        let flags = it.sa_flags & !libc::SA_ONSTACK | flag;
        std::mem::replace(&mut it.sa_flags, flags) != flags
    })
}

/// Gives this thread a signal stack during `work`, on which even that handler fits.
pub fn with_large_signal_stack<T>(work: impl FnOnce() -> T) -> T {
    struct Stack(Vec<u8>);
    impl Stack {
        fn set(&mut self, ss_flags: c_int) {
            let (ss_sp, ss_size) = (self.0.as_mut_ptr().cast(), self.0.capacity());
            // SAFETY: the memory is used for nothing else, and is taken back before it is freed.
            unsafe {
                libc::sigaltstack(&libc::stack_t { ss_sp, ss_flags, ss_size }, std::ptr::null_mut())
            };
        }
    }
    impl Drop for Stack {
        fn drop(&mut self) {
            self.set(libc::SS_DISABLE);
        }
    }
    let mut stack = Stack(Vec::with_capacity(96 << 10));
    stack.set(0);
    work()
}
