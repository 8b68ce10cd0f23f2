//! Windows.

use super::variable;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::ptr::{null, null_mut};
use std::{io, slice};
use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Storage::FileSystem::GetLogicalDrives;
use windows_sys::Win32::System::Console::{
    AttachConsole, CTRL_C_EVENT, GenerateConsoleCtrlEvent, SetConsoleCtrlHandler,
};
use windows_sys::Win32::System::JobObjects::*;
use windows_sys::Win32::System::Threading::{CREATE_NO_WINDOW, DETACHED_PROCESS};
use windows_sys::Win32::UI::Shell::{CommandLineToArgvW, ShellExecuteW};
use windows_sys::Win32::UI::WindowsAndMessaging::SW_SHOWNORMAL;

/// Listens from now on. Each call of the result waits for the next request to end.
pub fn interruptions() -> io::Result<impl AsyncFnMut()> {
    let (mut interrupt, mut quit, mut close) = (ctrl_c()?, ctrl_break()?, ctrl_close()?);
    Ok(async move || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = quit.recv() => {}
            _ = close.recv() => {}
        }
    })
}

/// The child gets a hidden console of its own, and so not this one's Ctrl-C.
pub fn in_new_group(command: &mut Command) -> &mut Command {
    command.creation_flags(CREATE_NO_WINDOW)
}

/// Presses Ctrl-C on the console of another process. This one must have no console.
pub fn press_ctrl_c(pid: u32) -> io::Result<()> {
    // SAFETY: no call takes a pointer. The second keeps this process from dying by the event.
    let sent = unsafe {
        AttachConsole(pid) != 0
            && SetConsoleCtrlHandler(None, 1) != 0
            && GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0) != 0
    };
    if sent { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// A child that was started [`in_new_group`], and all that it starts from now on.
pub struct Group {
    id: u32,
    job: OwnedHandle,
}

impl Group {
    pub fn of(child: &Child) -> io::Result<Self> {
        // SAFETY: both arguments may be null, and the result is null or a handle of our own.
        let job = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(null(), null())) };
        let job = OwnedHandle::try_from(job).map_err(|_| io::Error::last_os_error())?;
        // The recorder's guard has to outlive a forced stop, to resume a thread of an attached process.
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_BREAKAWAY_OK;
        let (class, len) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the handle is open, and the buffer has the type and size of its class.
        unsafe {
            SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), len)
        };
        // SAFETY: both handles are open.
        match unsafe { AssignProcessToJobObject(job.as_raw_handle(), child.as_raw_handle()) } {
            0 => Err(io::Error::last_os_error()),
            _ => Ok(Self { id: child.id(), job }),
        }
    }

    /// Asks the group to end. Only a process on its console can, so another `flarewalk` joins that.
    pub fn stop(&mut self, flarewalk: &Path, _grace: std::time::Duration) {
        let mut command = Command::new(flarewalk);
        command.args(["ctrl-c", &self.id.to_string()]).creation_flags(DETACHED_PROCESS);
        let _ = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
    }

    /// All on the console have heard the request, and none is waited for.
    pub fn has_stragglers(&self) -> bool {
        false
    }

    pub fn kill(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.job.as_raw_handle(), 1) };
    }
}

pub fn exit_code(exit: ExitStatus) -> Option<i32> {
    exit.code()
}

/// Splits as a program splits its own command line: only double quotes count, and a backslash is
/// special only before one.
pub fn split_command(line: &str) -> Result<Vec<String>, String> {
    // The first word has rules of its own, and an empty line stands for this program.
    let line = wide(&format!("program {}", line.trim()));
    let mut count = 0;
    // SAFETY: `line` ends in a zero.
    let list = unsafe { CommandLineToArgvW(line.as_ptr(), &mut count) };
    if list.is_null() {
        return Err(format!("cannot split the command: {}", io::Error::last_os_error()));
    }
    // SAFETY: the list has `count` strings that each end in a zero. They are copied before it is
    // freed.
    unsafe {
        let words = slice::from_raw_parts(list, count as usize).iter().skip(1).map(|&word| {
            let len = (0..).take_while(|&at| *word.add(at) != 0).count();
            String::from_utf16_lossy(slice::from_raw_parts(word, len))
        });
        let words = words.collect();
        LocalFree(list.cast());
        Ok(words)
    }
}

pub(super) fn open_on_desktop(url: &str) -> Result<(), String> {
    let url = wide(url);
    // SAFETY: `url` ends in a zero, and the other pointers may be null.
    let outcome =
        unsafe { ShellExecuteW(null_mut(), null(), url.as_ptr(), null(), null(), SW_SHOWNORMAL) };
    match outcome.addr() {
        ..=32 => Err("Windows could not open a browser; open the address yourself".into()),
        _ => Ok(()),
    }
}

pub fn settings_folder() -> Result<PathBuf, &'static str> {
    variable("APPDATA").map(PathBuf::from).ok_or("there is no folder for settings; set APPDATA")
}

/// The folders that have no parent.
pub fn roots() -> Vec<PathBuf> {
    // SAFETY: it takes no arguments.
    let present = unsafe { GetLogicalDrives() };
    let letters = ('A'..='Z').zip(0..).filter(|(_, bit)| present >> bit & 1 == 1);
    letters.map(|(letter, _)| format!(r"{letter}:\").into()).collect()
}

fn wide(text: &str) -> Vec<u16> {
    text.encode_utf16().chain([0]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_keeps_its_backslashes_and_is_never_expanded() {
        let words = split_command(r#" "C:\My Apps\app.exe" bin\a.dll %PATH% it's \"x\" "#).unwrap();
        assert_eq!(words, [r"C:\My Apps\app.exe", r"bin\a.dll", "%PATH%", "it's", r#""x""#]);
        assert_eq!(split_command("  ").unwrap(), [""; 0]);
    }
}
