//! Tells from a thread's pc whether it is in the kernel, and whether it went there to wait.

use flarewalk_ring::os::read_own_memory;
use std::ffi::CStr;
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};

const STUB_BYTES: u64 = 32;
const WAITS: [&CStr; 9] = [
    c"NtDelayExecution",
    c"NtRemoveIoCompletion",
    c"NtRemoveIoCompletionEx",
    c"NtSignalAndWaitForSingleObject",
    c"NtWaitForAlertByThreadId",
    c"NtWaitForKeyedEvent",
    c"NtWaitForMultipleObjects",
    c"NtWaitForSingleObject",
    c"NtWaitForWorkViaWorkerFactory",
];

/// The stub of every system call tests a flag at one fixed address.
pub fn follows_system_call(pc: u64) -> bool {
    let mut stub = [0; STUB_BYTES as usize];
    read_own_memory(pc.wrapping_sub(STUB_BYTES), &mut stub);
    stub.windows(4).any(|bytes| bytes == 0x7FFE_0308u32.to_le_bytes())
}

/// The stubs of the calls that do nothing but wait.
pub struct Waits(Vec<u64>);

impl Waits {
    pub fn find() -> Self {
        // SAFETY: both names end with a zero, and ntdll is always loaded.
        let find = |name: &CStr| unsafe {
            GetProcAddress(GetModuleHandleA(c"ntdll.dll".as_ptr().cast()), name.as_ptr().cast())
        };
        Self(WAITS.into_iter().filter_map(find).map(|stub| stub as usize as u64).collect())
    }

    pub fn contain(&self, pc: u64) -> bool {
        self.0.iter().any(|&stub| pc.wrapping_sub(stub) < STUB_BYTES)
    }
}
