//! A second process, which resumes the thread that the collector holds if the collector is killed.
//!
//! Windows does not do that itself. The two share one word, with the ids of that process and thread.
//! The guard waits for the end of its input, which comes however the collector ends.

#![allow(unsafe_code)]

use flarewalk_windows::{Section, own};
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use windows_sys::Win32::System::Threading::*;

pub struct Guard {
    word: Section,
    /// It has the pipe.
    _process: Child,
}

fn held(word: &Section) -> &AtomicU64 {
    // SAFETY: the section is aligned, has room for this, and is used for nothing else.
    unsafe { word.memory().cast().as_ref() }
}

impl Guard {
    pub fn start() -> io::Result<Self> {
        let word = Section::create(None, size_of::<AtomicU64>())?;
        let spawn = |flags| {
            let mut command = Command::new(std::env::current_exe()?);
            command.arg("guard").stdin(Stdio::piped()).stderr(Stdio::null());
            command.stdout(word.handle().try_clone_to_owned()?);
            command.creation_flags(DETACHED_PROCESS | flags).spawn()
        };
        // Where it may, it leaves the collector's job, which would take it along.
        let process = spawn(CREATE_BREAKAWAY_FROM_JOB).or_else(|_| spawn(0))?;
        Ok(Self { word, _process: process })
    }

    /// `work` may suspend the thread.
    pub fn cover<T>(&self, pid: u32, thread: u32, work: impl FnOnce() -> T) -> T {
        held(&self.word).store(u64::from(pid) << 32 | u64::from(thread), SeqCst);
        let result = work();
        held(&self.word).store(0, SeqCst);
        result
    }
}

/// What the program must run when it is started as `PROGRAM guard`.
pub fn guard() -> io::Result<()> {
    let handle = io::stdout().as_handle().try_clone_to_owned()?;
    let word = Section::map(handle, size_of::<AtomicU64>())?;
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    let ids = held(&word).load(SeqCst);
    if ids != 0 {
        const ACCESS: u32 = THREAD_SUSPEND_RESUME | THREAD_QUERY_LIMITED_INFORMATION;
        // This turns on the right that an administrator needs for another account's threads.
        let process = flarewalk_windows::Process::open((ids >> 32) as u32)?;
        // SAFETY: the handle is owned at once. Resuming a thread that runs does nothing.
        unsafe {
            let thread = own(OpenThread(ACCESS, 0, ids as u32))?;
            if GetProcessIdOfThread(thread.as_raw_handle()) == process.id {
                ResumeThread(thread.as_raw_handle());
            }
        }
    }
    Ok(())
}
