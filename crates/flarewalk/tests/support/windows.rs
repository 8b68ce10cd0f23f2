//! The support's Windows half.

#![allow(unsafe_code)]

use super::{Launch, Running, runtimes};
use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle, RawHandle};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

pub const HOSTS_VARIABLE: &str = "FLAREWALK_TEST_WINDOWS_DOTNETS";
pub const TEMP_VARIABLES: &[&str] = &["TMP", "TEMP"];
pub const HEARING_CTRL_C: &[&str] = &[];

/// How a .NET program exits.
pub mod exit {
    pub const CTRL_C: i32 = 0xC000_013A_u32 as i32;
    pub const UNHANDLED: i32 = 0xE043_4352_u32 as i32;
}

#[link(name = "kernel32")]
unsafe extern "system" {
    fn CreateJobObjectW(attributes: usize, name: usize) -> RawHandle;
    fn AssignProcessToJobObject(job: RawHandle, process: RawHandle) -> i32;
    fn TerminateJobObject(job: RawHandle, exit_code: u32) -> i32;
    fn SetConsoleCtrlHandler(handler: usize, add: i32) -> i32;
}

/// A process and its descendants: a job, on a hidden console of its own.
pub struct Group(OwnedHandle);

impl Group {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        const CREATE_NO_WINDOW: u32 = 0x0800_0000;
        // SAFETY: there is no handler. This only keeps children from inheriting that a CI service
        // ignores Ctrl-C.
        unsafe { SetConsoleCtrlHandler(0, 0) };
        // SAFETY: both pointers may be null, and the handle is checked before it is owned.
        let job = unsafe {
            let job = CreateJobObjectW(0, 0);
            assert!(!job.is_null(), "{}", io::Error::last_os_error());
            OwnedHandle::from_raw_handle(job)
        };
        let child = command.creation_flags(CREATE_NO_WINDOW).spawn()?;
        // SAFETY: both handles are open. It fails only for a child that has ended already.
        unsafe { AssignProcessToJobObject(job.as_raw_handle(), child.as_raw_handle()) };
        Ok((child, Self(job)))
    }

    pub fn kill(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
    }
}

impl Running {
    /// Interrupts every process on this one's console.
    #[track_caller]
    pub fn press_ctrl_c(&self) {
        let line = runtimes().last().unwrap().app("Terminal");
        let mut terminal = Command::new(&line[0]);
        terminal.args([&line[1], "ctrl-c", &self.pid().to_string()]).run().success();
    }
}

pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap()
}

pub fn make_public_folder(path: &Path) {
    std::fs::create_dir_all(path).unwrap();
}
