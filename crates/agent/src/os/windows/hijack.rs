//! Undoes, in the copy of a thread, what the runtime did to stop it for the GC.
//!
//! It makes a method return to a function of its own, or it moves the pc to one. Frames form no chain
//! here, so a walk would end there. But the runtime's record of the thread keeps what was replaced.
//! Offsets differ between versions, so every word is tried, and only a proven match is believed.

use super::read_memory;
use crate::os::RECORD_WORDS;
use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::image::{HEADER_BYTES, Headers};
use flarewalk_ring::Capture;
use flarewalk_ring::os::read_own_memory;
use flarewalk_windows::{Context, Copied, Process, capture_of, optional_function};
use std::ptr::null;
use std::sync::OnceLock;
use windows_sys::Win32::System::LibraryLoader::GetModuleHandleW;
use windows_sys::w;

/// Where each of the runtime's starts, and the system's target, in order.
static RUNTIME_FUNCTIONS: OnceLock<Vec<u64>> = OnceLock::new();

pub struct ThreadRecord([[u8; 8]; RECORD_WORDS]);

impl ThreadRecord {
    /// One system call, so it may be made while the thread is suspended.
    pub fn read(address: u64) -> Option<Self> {
        let mut words = [[0; 8]; RECORD_WORDS];
        (read_own_memory(address, words.as_flattened_mut()) > 0).then_some(Self(words))
    }

    /// `copied` is from the same suspension as this record.
    pub fn restore(&self, copied: &mut Copied) {
        self.restore_return_address(copied.capture.stack_start(), copied.stack);
        if starts_runtime_function(copied.capture.pc) {
            self.restore_pc(&mut copied.capture);
        }
    }

    /// The record points to the context that the thread had, which differs in nothing but the pc.
    fn restore_pc(&self, capture: &mut Capture) {
        let words = self.0.into_iter().map(u64::from_le_bytes);
        let pointers = words.filter(|&word| word > 0xFFFF && word.is_multiple_of(16));
        let mut saved = pointers
            .filter_map(Context::read)
            .map(|context| capture_of(&Process::current(), &context.0));
        if let Some(saved) = saved.find(|saved| saved.registers == capture.registers) {
            *capture = saved;
        }
    }

    /// The record has the real address, and in the next word the place that it was taken from.
    fn restore_return_address(&self, start: u64, stack: &mut [u8]) {
        for &[real, place] in self.0.array_windows() {
            let offset = u64::from_le_bytes(place).wrapping_sub(start) as usize;
            // The pair outlives the hijack, but a return address never starts a function.
            if let Some(word) = stack.get_mut(offset..).and_then(<[u8]>::first_chunk_mut)
                && starts_runtime_function(u64::from_le_bytes(*word))
            {
                *word = real;
            }
        }
    }
}

/// Call it while holding no lock, since it takes the loader's. A thread that ends holds that one
/// while it waits for the poll of it, so a poll must not ask the loader anything.
pub fn prepare() {
    RUNTIME_FUNCTIONS.get_or_init(|| {
        let mut starts = runtime_functions().unwrap_or_default();
        starts.extend(shadow_stack_target());
        starts.sort_unstable();
        starts
    });
}

/// Under CET's shadow stacks, a method can be made to return only to this function of the system's.
fn shadow_stack_target() -> Option<u64> {
    let ask = optional_function("ntdll.dll", c"RtlGetReturnAddressHijackTarget")?;
    // SAFETY: it takes nothing, and returns an address.
    Some(unsafe { ask() } as u64).filter(|&target| target != 0)
}

fn runtime_functions() -> Option<Vec<u64>> {
    // SAFETY: each name is null or ends with a zero.
    let base = |name| unsafe { GetModuleHandleW(name) } as u64;
    // A single-file app has the runtime in its own executable.
    let base =
        [w!("coreclr.dll"), w!("clr.dll"), null()].map(base).into_iter().find(|&base| base != 0)?;
    let table = Headers::parse(&read_memory(base, HEADER_BYTES)?)?.directory(Headers::EXCEPTIONS);
    let entries = read_memory(base + u64::from(table.start), table.len())?;
    entries.chunks_exact(12).map(|entry| Some(base + u64::from(Bytes(entry).u32()?))).collect()
}

fn starts_runtime_function(address: u64) -> bool {
    RUNTIME_FUNCTIONS.get().is_some_and(|starts| starts.binary_search(&address).is_ok())
}
