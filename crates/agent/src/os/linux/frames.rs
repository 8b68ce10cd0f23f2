//! The bounds of the calling thread's stack.

use flarewalk_ring::linux;
use std::cell::OnceCell;
use std::ops::Range;

thread_local! {
    static BOUNDS: OnceCell<(u32, Range<u64>)> = const { OnceCell::new() };
}

/// The thread's id, and the addresses of its stack.
pub fn own_stack() -> (u32, Range<u64>) {
    let find = || {
        let thread = linux::current_thread();
        (thread, linux::own_stack(thread))
    };
    BOUNDS.with(|cell| cell.get_or_init(find).clone())
}
