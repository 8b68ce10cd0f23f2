//! A connection to a runtime's diagnostics server, whose reads can give up as a socket's do.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::ptr::null_mut;
use std::time::{Duration, Instant};
use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;
use windows_sys::Win32::Storage::FileSystem::SECURITY_IDENTIFICATION;
use windows_sys::Win32::System::Pipes::{GetNamedPipeServerProcessId, PeekNamedPipe};

pub const FOLDER: &str = r"\\.\pipe\";
/// The runtime opens the pipe anew after each connection.
const BUSY_PATIENCE: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

pub(crate) struct RuntimeStream {
    pipe: File,
    timeout: Cell<Option<Duration>>,
}

impl RuntimeStream {
    /// Any process can make a pipe of that name, so its server is checked.
    pub(super) fn connect(pid: u32) -> Option<Self> {
        let mut options = File::options();
        options.read(true).write(true).security_qos_flags(SECURITY_IDENTIFICATION);
        let (started, mut server) = (Instant::now(), 0);
        let is_busy = |error: &io::Error| error.raw_os_error() == Some(ERROR_PIPE_BUSY as i32);
        let pipe = loop {
            match options.open(format!("{FOLDER}dotnet-diagnostic-{pid}")) {
                Err(error) if is_busy(&error) && started.elapsed() < BUSY_PATIENCE => {
                    std::thread::sleep(POLL_INTERVAL);
                }
                opened => break opened.ok()?,
            }
        };
        // SAFETY: the handle is open, and `server` is valid for writes.
        unsafe { GetNamedPipeServerProcessId(pipe.as_raw_handle(), &mut server) };
        (server == pid).then(|| Self { pipe, timeout: Some(Duration::from_secs(15)).into() })
    }

    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.timeout.set(timeout);
        Ok(())
    }

    fn would_block(&self) -> bool {
        let (pipe, mut ready) = (self.pipe.as_raw_handle(), 0);
        // SAFETY: the handle is open, and `ready` is valid for writes.
        let open =
            unsafe { PeekNamedPipe(pipe, null_mut(), 0, null_mut(), &mut ready, null_mut()) };
        open != 0 && ready == 0
    }
}

impl Read for RuntimeStream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let started = Instant::now();
        while self.would_block() {
            if self.timeout.get().is_some_and(|timeout| started.elapsed() >= timeout) {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        self.pipe.read(out)
    }
}

impl Write for RuntimeStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pipe.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
