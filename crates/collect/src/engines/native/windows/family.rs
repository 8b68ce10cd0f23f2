//! Finds the processes that a target starts.
//!
//! A launched command is put in a job, which lists them at once and counts the time of any that is
//! missed. A job cannot be left again, so after an attach the system's list is searched instead.

#![allow(unsafe_code)]

use flarewalk_windows::own;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use windows_sys::Win32::System::Diagnostics::ToolHelp::*;
use windows_sys::Win32::System::JobObjects::*;
use windows_sys::Win32::System::Threading::{OpenProcess, PROCESS_SET_QUOTA, PROCESS_TERMINATE};

const MOST_MEMBERS: usize = 4096;

/// It has no limits, a child may leave it, and its members outlive it.
pub struct Job(OwnedHandle);

impl Job {
    pub fn around(pid: u32) -> io::Result<Self> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_BREAKAWAY_OK;
        let (class, len) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the handle is owned at once, and the buffer has the type and size of its class.
        let job = unsafe {
            let job = own(CreateJobObjectW(null(), null()))?;
            SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), len);
            Self(job)
        };
        job.add(pid).map(|()| job)
    }

    pub fn add(&self, pid: u32) -> io::Result<()> {
        // SAFETY: the handle is owned at once, and both are open.
        let added = unsafe {
            let process = own(OpenProcess(PROCESS_SET_QUOTA | PROCESS_TERMINATE, 0, pid))?;
            AssignProcessToJobObject(self.0.as_raw_handle(), process.as_raw_handle())
        };
        if added != 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    fn ask(&self, class: JOBOBJECTINFOCLASS, words: &mut [u64]) {
        let (out, len) = (words.as_mut_ptr().cast(), size_of_val(words) as u32);
        // SAFETY: the handle is open, and the buffer has the size that is given.
        unsafe { QueryInformationJobObject(self.0.as_raw_handle(), class, out, len, null_mut()) };
    }

    pub fn members(&self) -> Vec<u32> {
        // Two counts, of which the second is of the ids that follow.
        let mut words = [0; 1 + MOST_MEMBERS];
        self.ask(JobObjectBasicProcessIdList, &mut words);
        words[1..].iter().take((words[0] >> 32) as usize).map(|&id| id as u32).collect()
    }

    /// Of all that were ever in it.
    pub fn cpu_us(&self) -> u64 {
        let mut words = [0; size_of::<JOBOBJECT_BASIC_ACCOUNTING_INFORMATION>() / 8];
        self.ask(JobObjectBasicAccountingInformation, &mut words);
        (words[0] + words[1]) / 10
    }
}

/// The id of every process, with that of the one that started it, which may be another's by now.
pub fn parentage() -> Vec<(u32, u32)> {
    let size = size_of::<PROCESSENTRY32W>() as u32;
    let (mut pairs, mut entry) =
        (Vec::new(), PROCESSENTRY32W { dwSize: size, ..Default::default() });
    // SAFETY: the snapshot is owned at once, and the entry has its size set.
    unsafe {
        let Ok(snapshot) = own(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0)) else {
            return pairs;
        };
        let mut more = Process32FirstW(snapshot.as_raw_handle(), &mut entry);
        while more != 0 {
            pairs.push((entry.th32ProcessID, entry.th32ParentProcessID));
            more = Process32NextW(snapshot.as_raw_handle(), &mut entry);
        }
    }
    pairs
}
