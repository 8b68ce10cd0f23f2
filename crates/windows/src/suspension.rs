//! Copies the registers and the stack of another thread, which stands still for the copy alone.
//!
//! The thread may hold any lock, the heap's among them. So between suspending and resuming it there
//! are only system calls, which write to memory that was set aside before.

use crate::Process;
use flarewalk_ring::os::{read_own_memory, stack_bytes};
use flarewalk_ring::{Capture, RED_ZONE, Source};
use std::ops::Range;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use windows_sys::Win32::System::Diagnostics::Debug::*;
use windows_sys::Win32::System::Memory::{MEMORY_BASIC_INFORMATION, PAGE_READWRITE, VirtualQuery};
use windows_sys::Win32::System::Threading::{ResumeThread, SuspendThread};

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn RtlAcquirePebLock();
    fn RtlReleasePebLock();
}

#[derive(Default)]
#[repr(C, align(16))]
pub struct Context(pub CONTEXT);

impl Context {
    /// One that may or may not lie at an address of this process. Touching a stack's guard page would disarm it, so
    /// only plain memory is read.
    pub fn read(address: u64) -> Option<Self> {
        let (mut bytes, mut region) = ([0; size_of::<Self>()], MEMORY_BASIC_INFORMATION::default());
        // SAFETY: it takes any address, and the buffer has the size that is given.
        unsafe { VirtualQuery(address as *const _, &mut region, size_of_val(&region)) };
        let room = (region.BaseAddress.addr() + region.RegionSize).saturating_sub(address as usize);
        (region.Protect == PAGE_READWRITE && room >= bytes.len()).then_some(())?;
        // SAFETY: a context is made of integers alone.
        (read_own_memory(address, &mut bytes) > 0)
            .then(|| unsafe { std::mem::transmute::<[u8; _], Self>(bytes) })
    }
}

pub struct Copied<'a> {
    pub capture: Capture,
    /// From the capture's start of stack up.
    pub stack: &'a mut [u8],
    /// The addresses that were read, which are the end of `stack`.
    pub read: Range<u64>,
}

/// `thread` is not the calling one, and `teb` is the address of its environment block.
/// `room` holds the largest stack that is copied.
/// `meanwhile` gets the stack's length while the thread stands still, and keeps to the same rule.
pub(crate) fn copy<'a>(
    process: &Process,
    thread: &OwnedHandle,
    teb: u64,
    room: &'a mut [u8],
    meanwhile: impl FnOnce(usize),
) -> Option<Copied<'a>> {
    let (thread, is_own) = (thread.as_raw_handle(), process.id == std::process::id());
    let Context(context) = &mut Context::default();
    context.ContextFlags = CONTEXT_CONTROL_AMD64 | CONTEXT_INTEGER_AMD64;
    // SAFETY: the handle is open, the context is aligned, and both holds are undone at once.
    unsafe {
        // `ExitProcess` takes this lock before it kills the other threads. Without it, the exiting
        // thread could be left suspended for good by a sampler that has been killed.
        is_own.then(|| RtlAcquirePebLock());
        let mut copied = None;
        if SuspendThread(thread) != u32::MAX {
            // Suspending is only a request. This call waits until it has been met.
            if GetThreadContext(thread, context) != 0 {
                meanwhile(copied.insert(copy_suspended(process, context, teb, room)).stack.len());
            }
            ResumeThread(thread);
        }
        is_own.then(|| RtlReleasePebLock());
        copied
    }
}

pub fn capture_of(process: &Process, saved: &CONTEXT) -> Capture {
    let CONTEXT { Rax, Rdx, Rcx, Rbx, Rsi, Rdi, Rbp, Rsp, .. } = *saved;
    let CONTEXT { R8, R9, R10, R11, R12, R13, R14, R15, .. } = *saved;
    let mut capture = Capture {
        pc: saved.Rip,
        registers: [Rax, Rdx, Rcx, Rbx, Rsi, Rdi, Rbp, Rsp, R8, R9, R10, R11, R12, R13, R14, R15],
        known: flarewalk_ring::arch::ALL_REGISTERS,
        source: Source::CpuTimer,
        ..Capture::default()
    };
    if !process.read(capture.pc, &mut capture.code) {
        let to_page_end = (4096 - capture.pc as usize % 4096).min(capture.code.len());
        process.read(capture.pc, &mut capture.code[..to_page_end]);
    }
    capture
}

fn copy_suspended<'a>(
    process: &Process,
    saved: &CONTEXT,
    teb: u64,
    room: &'a mut [u8],
) -> Copied<'a> {
    let capture = capture_of(process, saved);
    let mut bounds = [[0; 8]; 2];
    process.read(teb + 8, bounds.as_flattened_mut());
    let [top, lowest_touched] = bounds.map(u64::from_le_bytes);

    let (start, len) = (capture.stack_start(), stack_bytes(&capture, &(0..top)).min(room.len()));
    // There is no red zone here, and the page below those that were touched is the guard page.
    let unread = (RED_ZONE.max(lowest_touched.saturating_sub(start)) as usize).min(len);
    room[..unread].fill(0);
    let from = start + unread as u64;
    let read = if process.read(from, &mut room[unread..len]) { len - unread } else { 0 };
    Copied { capture, stack: &mut room[..unread + read], read: from..from + read as u64 }
}
