//! The return addresses in the calling thread's stack.

use flarewalk_windows::Context;
use std::ops::Range;
use std::ptr::null_mut;
use windows_sys::Win32::System::Diagnostics::Debug::*;

/// There is no chain of frame pointers, so nothing less than a walk tells two stacks of one depth apart.
pub use walk_frames as glance_at_frames;

/// Visits the place and the value of each return address, with the unwinder that exceptions use.
/// The runtime tells it of the JIT's code.
///
/// # Safety
/// `live` is in the used part of the calling thread's stack.
#[inline(always)]
pub unsafe fn walk_frames(live: Range<u64>, mut visit: impl FnMut(u64, u64)) {
    let Context(context) = &mut Context::default();
    // SAFETY: the context is aligned, and every frame that is unwound is a live one of this thread.
    unsafe {
        RtlCaptureContext(context);
        while live.contains(&context.Rsp) {
            let (pc, sp, mut base) = (context.Rip, context.Rsp, 0);
            let function = RtlLookupFunctionEntry(pc, &mut base, null_mut());
            if function.is_null() {
                return;
            }
            let (data, frame) = (&mut null_mut(), &mut 0);
            RtlVirtualUnwind(
                UNW_FLAG_NHANDLER,
                base,
                pc,
                function,
                context,
                data,
                frame,
                null_mut(),
            );
            if context.Rsp <= sp {
                return;
            }
            visit(context.Rsp - 8, context.Rip);
        }
    }
}
