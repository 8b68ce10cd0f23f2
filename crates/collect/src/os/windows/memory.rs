//! Reads another process: its memory, and from that its command line, environment and modules.

use super::own;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null_mut;
use std::sync::Once;
use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::WAIT_TIMEOUT;
use windows_sys::Win32::Security::*;
use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;

use windows_sys::Win32::System::Threading::*;

/// Places in the process's environment block, and in the records that it leads to.
const LOADER: u64 = 0x18;
const MODULES: u64 = 0x10;
const MODULE_PATH: u64 = 0x48;
const PARAMETERS: u64 = 0x20;
const COMMAND_LINE: u64 = 0x70;
const ENVIRONMENT: u64 = 0x80;
const MAX_ENVIRONMENT_BYTES: usize = 1 << 20;
const MAX_MODULES: usize = 8192;

pub struct Memory(OwnedHandle);

impl Memory {
    pub fn open(pid: u32) -> io::Result<Self> {
        static PRIVILEGE: Once = Once::new();
        PRIVILEGE.call_once(use_debug_privilege);
        let access = PROCESS_QUERY_INFORMATION | PROCESS_VM_READ | PROCESS_SYNCHRONIZE;
        // SAFETY: the new handle is owned at once. Windows ignores the low bits of an id.
        unsafe {
            let process = own(OpenProcess(access, 0, pid))?;
            let same = GetProcessId(process.as_raw_handle()) == pid;
            same.then_some(Self(process)).ok_or(io::ErrorKind::NotFound.into())
        }
    }

    /// A process keeps its id for as long as anyone holds a handle to it.
    pub fn is_alive(&self) -> bool {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.0.as_raw_handle(), 0) == WAIT_TIMEOUT }
    }

    pub fn is_32_bit(&self) -> bool {
        let mut answer = 0;
        // SAFETY: the handle is open, and `answer` is valid for writes.
        unsafe { IsWow64Process(self.0.as_raw_handle(), &mut answer) != 0 && answer != 0 }
    }

    pub fn read(&self, address: u64, out: &mut [u8]) -> bool {
        let (from, to) = (address as *const _, out.as_mut_ptr().cast());
        // SAFETY: the kernel writes only to `out`, and checks the address that it reads.
        unsafe { ReadProcessMemory(self.0.as_raw_handle(), from, to, out.len(), null_mut()) != 0 }
    }

    fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).then(|| u64::from_le_bytes(bytes))
    }

    fn units(&self, address: u64, len: usize) -> Option<Vec<u16>> {
        let mut bytes = vec![0; len];
        self.read(address, &mut bytes).then_some(())?;
        Some(bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).collect())
    }

    /// A `UNICODE_STRING`.
    fn text(&self, address: u64) -> Option<String> {
        let (len, units) = (self.word(address)? as u16, self.word(address.wrapping_add(8))?);
        Some(String::from_utf16_lossy(&self.units(units, len.into())?))
    }

    /// The address of a field of a record that the environment block points to.
    fn field(&self, record: u64, offset: u64) -> Option<u64> {
        let mut basics = PROCESS_BASIC_INFORMATION::default();
        let (out, len) = ((&raw mut basics).cast(), size_of_val(&basics) as u32);
        // SAFETY: the handle is open, and the buffer has the type and size of its class.
        unsafe {
            NtQueryInformationProcess(
                self.0.as_raw_handle(),
                ProcessBasicInformation,
                out,
                len,
                null_mut(),
            )
        };
        Some(self.word(basics.PebBaseAddress as u64 + record)?.wrapping_add(offset))
    }

    pub fn command_line(&self) -> Option<String> {
        self.text(self.field(PARAMETERS, COMMAND_LINE)?)
    }

    /// Entries with a zero between them. It is read a page at a time, up to the two zeros at its end.
    pub fn environment(&self) -> Option<String> {
        let (start, mut units) = (self.word(self.field(PARAMETERS, ENVIRONMENT)?)?, Vec::new());
        while 2 * units.len() < MAX_ENVIRONMENT_BYTES {
            let address = start.wrapping_add(2 * units.len() as u64);
            let searched = units.len().saturating_sub(1);
            units.extend(self.units(address, 4096 - (address & 4094) as usize)?);
            if let Some(end) = units[searched..].windows(2).position(|pair| pair == [0, 0]) {
                return Some(String::from_utf16_lossy(&units[..searched + end]));
            }
        }
        None
    }

    /// Their paths. The system's call for one path walks the whole list, which would make `ps` slow.
    pub fn modules(&self) -> Option<Vec<String>> {
        let head = self.field(LOADER, MODULES)?;
        let entries = std::iter::successors(self.word(head), |&entry| self.word(entry));
        let entries = entries.take_while(|&entry| entry != head).take(MAX_MODULES);
        Some(entries.filter_map(|entry| self.text(entry.wrapping_add(MODULE_PATH))).collect())
    }
}

/// An administrator has the right to open other users' processes, but it starts out switched off.
fn use_debug_privilege() {
    let mut wanted = TOKEN_PRIVILEGES { PrivilegeCount: 1, ..Default::default() };
    wanted.Privileges[0].Attributes = SE_PRIVILEGE_ENABLED;
    let mut token = null_mut();
    // SAFETY: every pointer is to a local, and the token's handle is owned at once.
    unsafe {
        LookupPrivilegeValueW(null_mut(), SE_DEBUG_NAME, &mut wanted.Privileges[0].Luid);
        OpenProcessToken(GetCurrentProcess(), TOKEN_ADJUST_PRIVILEGES, &mut token);
        if let Ok(token) = own(token) {
            AdjustTokenPrivileges(token.as_raw_handle(), 0, &wanted, 0, null_mut(), null_mut());
        }
    }
}
