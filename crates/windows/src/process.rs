//! Reads a process: its memory, and from that its command line, environment and modules.

use crate::{clock, own};
use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::image::HEADER_BYTES;
use flarewalk_protocol::{Library, Message};
use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::ptr::null_mut;
use std::sync::Once;
use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::{FILETIME, HANDLE, WAIT_TIMEOUT};
use windows_sys::Win32::Security::*;
use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::*;

/// Places in the process's environment block, and in the records that it leads to.
const LOADER: u64 = 0x18;
const MODULES: u64 = 0x10;
const MODULE_BASE: u64 = 0x30;
const MODULE_PATH: u64 = 0x48;
const PARAMETERS: u64 = 0x20;
const COMMAND_LINE: u64 = 0x70;
const ENVIRONMENT: u64 = 0x80;
const MAX_ENVIRONMENT_BYTES: usize = 1 << 20;
const MAX_MODULES: usize = 8192;

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn NtGetNextThread(_: HANDLE, _: HANDLE, _: u32, _: u32, _: u32, next: *mut HANDLE) -> i32;
}

pub struct Process {
    pub id: u32,
    /// While it is open, no other process can get the id.
    handle: OwnedHandle,
}

impl Process {
    pub fn current() -> Self {
        // SAFETY: the handle stands for this process, and closing it does nothing.
        let handle = unsafe { OwnedHandle::from_raw_handle(GetCurrentProcess()) };
        Self { id: std::process::id(), handle }
    }

    pub fn open(pid: u32) -> io::Result<Self> {
        static PRIVILEGE: Once = Once::new();
        PRIVILEGE.call_once(use_debug_privilege);
        let access = PROCESS_QUERY_INFORMATION | PROCESS_VM_READ | PROCESS_SYNCHRONIZE;
        // SAFETY: the new handle is owned at once. Windows ignores the low bits of an id.
        unsafe {
            let process = own(OpenProcess(access, 0, pid))?;
            let same = GetProcessId(process.as_raw_handle()) == pid;
            same.then_some(Self { id: pid, handle: process }).ok_or(io::ErrorKind::NotFound.into())
        }
    }

    pub(crate) fn handle(&self) -> HANDLE {
        self.handle.as_raw_handle()
    }

    /// The documented way is a snapshot of every thread in the system, which takes milliseconds.
    pub fn threads(&self) -> Vec<u32> {
        let next = |before: HANDLE| {
            let (access, mut next) = (THREAD_QUERY_LIMITED_INFORMATION, null_mut());
            // SAFETY: `before` is null or open, and the new handle is owned at once.
            unsafe {
                (NtGetNextThread(self.handle(), before, access, 0, 0, &mut next) >= 0)
                    .then(|| OwnedHandle::from_raw_handle(next))
            }
        };
        let threads = std::iter::successors(next(null_mut()), |last| next(last.as_raw_handle()));
        // SAFETY: the handle is open.
        threads.map(|thread| unsafe { GetThreadId(thread.as_raw_handle()) }).collect()
    }

    pub fn cpu_ns(&self) -> u64 {
        clock::process_cpu_ns(self.handle()).unwrap_or(0)
    }

    pub fn reading(&self) -> Message<'static> {
        let mut memory = PROCESS_MEMORY_COUNTERS::default();
        // SAFETY: the handle is open, and the buffer has the size that is given.
        unsafe { K32GetProcessMemoryInfo(self.handle(), &mut memory, size_of_val(&memory) as u32) };
        let resident_bytes = memory.WorkingSetSize as u64;
        Message::Reading { sampling_ns: 0, cpu_ns: self.cpu_ns(), resident_bytes }
    }

    /// When it was created, in units of 100 ns since 1601.
    pub fn birth(&self) -> u64 {
        let [mut start, mut end, mut kernel, mut user] = [FILETIME::default(); 4];
        // SAFETY: the handle is open, and each time is written to a local.
        unsafe { GetProcessTimes(self.handle(), &mut start, &mut end, &mut kernel, &mut user) };
        u64::from(start.dwHighDateTime) << 32 | u64::from(start.dwLowDateTime)
    }

    /// A process keeps its id for as long as anyone holds a handle to it.
    pub fn is_alive(&self) -> bool {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.handle(), 0) == WAIT_TIMEOUT }
    }

    pub fn is_32_bit(&self) -> bool {
        let mut answer = 0;
        // SAFETY: the handle is open, and `answer` is valid for writes.
        unsafe { IsWow64Process(self.handle(), &mut answer) != 0 && answer != 0 }
    }

    /// All or nothing. It must not be aimed below the used part of a stack: a read disarms the guard page there.
    pub fn read(&self, address: u64, out: &mut [u8]) -> bool {
        let (from, to) = (address as *const _, out.as_mut_ptr().cast());
        // SAFETY: the kernel writes only to `out`, and checks the address that it reads.
        unsafe { ReadProcessMemory(self.handle(), from, to, out.len(), null_mut()) != 0 }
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
            NtQueryInformationProcess(self.handle(), ProcessBasicInformation, out, len, null_mut())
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

    /// The loader's records. `None` if it has none yet, or if the list changes under the walk.
    fn module_records(&self) -> Option<Vec<u64>> {
        let (head, mut records) = (self.field(LOADER, MODULES)?, Vec::new());
        let mut record = self.word(head)?;
        while record != head && records.len() < MAX_MODULES {
            records.push(record);
            record = self.word(record)?;
        }
        Some(records).filter(|records| !records.is_empty())
    }

    fn module(&self, record: u64) -> Option<(u64, String)> {
        self.word(record.wrapping_add(MODULE_BASE)).zip(self.text(record.wrapping_add(MODULE_PATH)))
    }

    /// Their paths. The system's call for one path walks the whole list, which would make `ps` slow.
    pub fn modules(&self) -> Option<Vec<String>> {
        Some(self.module_records()?.into_iter().filter_map(|it| Some(self.module(it)?.1)).collect())
    }

    /// The base and the path of the one that was loaded last.
    pub fn newest_module(&self) -> Option<(u64, String)> {
        self.module(self.word(self.field(LOADER, MODULES + 8)?)?)
    }

    /// The program comes first.
    pub fn libraries(&self) -> Option<Vec<Library>> {
        let describe = |record| {
            let ((base, path), mut headers) = (self.module(record)?, [0; HEADER_BYTES]);
            self.read(base, &mut headers).then(|| describe_library(base, path, &headers))?
        };
        Some(self.module_records()?.into_iter().filter_map(describe).collect())
    }
}

pub fn describe_library(base: u64, path: String, headers: &[u8]) -> Option<Library> {
    let signature = Bytes::at(headers, 0x3C)?.u32()? as usize;
    let time_stamp = Bytes::at(headers, signature + 8)?.u32()?;
    let size = Bytes::at(headers, signature + 80)?.u32()?;
    Some(Library {
        path,
        bias: base,
        start: base,
        end: base + u64::from(size),
        build_id: [time_stamp, size].map(u32::to_le_bytes).concat(),
    })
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
