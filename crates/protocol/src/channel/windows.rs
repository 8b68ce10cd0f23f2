//! A named pipe that carries whole messages.
//!
//! Each message starts with a handle, or with zero. The sender has already duplicated it into the
//! receiver, since an agent may not open a collector that runs as an administrator.

#![allow(unsafe_code)]

mod access;
mod waiting;

pub use access::is_elevated;

use super::MAX_MESSAGE_BYTES;
use serde::{Serialize, de::DeserializeOwned};
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use waiting::overlapped;
use windows_sys::Wdk::Storage::FileSystem::{
    FILE_PIPE_LOCAL_INFORMATION, FilePipeLocalInformation, NtQueryInformationFile,
};
use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::Storage::FileSystem::*;
use windows_sys::Win32::System::Pipes::*;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcess, PROCESS_DUP_HANDLE};

/// A listener takes one connection at a time, so programs that start together queue for it.
const BUSY_PATIENCE: Duration = Duration::from_secs(2);
/// A write waits only if the other side has left a whole buffer unread.
const WRITE_PATIENCE: Duration = Duration::from_secs(10);

pub struct Channel {
    /// Only closing the handle hangs up and leaves what was sent to be read.
    pipe: Mutex<Option<Arc<OwnedHandle>>>,
    accepted: bool,
    /// The collector speaks first. So it never takes a number from a target for a handle of its own.
    has_spoken: AtomicBool,
}

impl Channel {
    fn new(pipe: OwnedHandle, accepted: bool) -> Self {
        Self { pipe: Mutex::new(Some(Arc::new(pipe))), accepted, has_spoken: false.into() }
    }

    fn pipe(&self) -> io::Result<Arc<OwnedHandle>> {
        let pipe = self.pipe.lock().unwrap_or_else(PoisonError::into_inner).clone();
        pipe.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    pub fn connect(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        options.access_mode(access::TO_CONNECT).custom_flags(FILE_FLAG_OVERLAPPED);
        options.security_qos_flags(SECURITY_IDENTIFICATION);
        let started = Instant::now();
        let pipe = loop {
            match options.open(path) {
                Err(error) if is(&error, ERROR_PIPE_BUSY) && started.elapsed() < BUSY_PATIENCE => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                opened => break OwnedHandle::from(opened?),
            }
        };
        // SAFETY: the handle is open, and the mode is only read.
        check(unsafe {
            SetNamedPipeHandleState(pipe.as_raw_handle(), &PIPE_READMODE_MESSAGE, null(), null())
        })?;
        Ok(Self::new(pipe, false))
    }

    /// The process at the other end.
    pub fn peer_process(&self) -> io::Result<u32> {
        let ask =
            if self.accepted { GetNamedPipeClientProcessId } else { GetNamedPipeServerProcessId };
        let (pipe, mut pid) = (self.pipe()?, 0);
        // SAFETY: the handle is open, and `pid` is valid for writes.
        check(unsafe { ask(pipe.as_raw_handle(), &mut pid) })?;
        Ok(pid)
    }

    /// Whether the other end is this user's, or an administrator's. Anyone can take a pipe's name.
    pub fn is_trusted(&self) -> bool {
        self.pipe().is_ok_and(|pipe| access::has_trusted_owner(&pipe))
    }

    pub fn send(&self, value: &impl Serialize, file: Option<&File>) -> io::Result<()> {
        self.has_spoken.store(true, Ordering::Relaxed);
        let handle = file.map_or(Ok(0), |file| self.hand_over(file))?;
        let bytes = [handle.to_le_bytes().as_slice(), &crate::encode(value)].concat();
        if bytes.len() > MAX_MESSAGE_BYTES {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        // SAFETY: the bytes outlive the operation, which ends before `overlapped` returns.
        overlapped(&*self.pipe()?, WRITE_PATIENCE, |pipe, operation| unsafe {
            WriteFile(pipe, bytes.as_ptr(), bytes.len() as u32, null_mut(), operation)
        })
        .map(drop)
    }

    fn hand_over(&self, file: &File) -> io::Result<u64> {
        let mut theirs = null_mut();
        // SAFETY: both handles are open. The new one is the other process's, and is not used here.
        unsafe {
            let peer = own(OpenProcess(PROCESS_DUP_HANDLE, 0, self.peer_process()?))?;
            let (from, to) = (GetCurrentProcess(), peer.as_raw_handle());
            let same = DUPLICATE_SAME_ACCESS;
            check(DuplicateHandle(from, file.as_raw_handle(), to, &mut theirs, 0, 0, same))?;
        }
        Ok(theirs as u64)
    }

    fn read(&self, bytes: &mut [u8], timeout: Duration) -> io::Result<usize> {
        // SAFETY: the bytes outlive the operation, which ends before `overlapped` returns.
        overlapped(&*self.pipe()?, timeout, |pipe, operation| unsafe {
            ReadFile(pipe, bytes.as_mut_ptr(), bytes.len() as u32, null_mut(), operation)
        })
    }

    /// Whether a message or a hang-up came within the time.
    pub fn wait(&self, timeout: Duration) -> bool {
        // A read of no bytes ends when a message comes, and leaves it in the pipe.
        !self.read(&mut [], timeout).is_err_and(|error| error.kind() == io::ErrorKind::TimedOut)
    }

    /// Whether the other side has hung up, or does so within the time. It leaves any message unread.
    pub fn closes_within(&self, timeout: Duration) -> bool {
        !self.is_connected() || {
            std::thread::sleep(timeout);
            !self.is_connected()
        }
    }

    /// `PeekNamedPipe` would not tell while a message is unread.
    fn is_connected(&self) -> bool {
        const CONNECTED: u32 = 3;
        let Ok(pipe) = self.pipe() else { return false };
        let mut found = FILE_PIPE_LOCAL_INFORMATION::default();
        // SAFETY: the handle is open, and the buffer has the type and size of its class.
        let status = unsafe {
            NtQueryInformationFile(
                pipe.as_raw_handle(),
                &mut Default::default(),
                (&raw mut found).cast(),
                size_of_val(&found) as u32,
                FilePipeLocalInformation,
            )
        };
        status >= 0 && found.NamedPipeState == CONNECTED
    }

    pub fn receive<T: DeserializeOwned>(&self, timeout: Duration) -> io::Result<(T, Option<File>)> {
        let mut bytes = vec![0; MAX_MESSAGE_BYTES];
        let len = self.read(&mut bytes, timeout)?;
        let (handle, bytes) = bytes[..len].split_first_chunk().ok_or(io::ErrorKind::InvalidData)?;
        let handle = u64::from_le_bytes(*handle);
        let expected = handle != 0 && !self.has_spoken.load(Ordering::Relaxed);
        // SAFETY: the collector made this handle in this process, for this message alone.
        let file = expected.then(|| unsafe { File::from_raw_handle(handle as HANDLE) });
        Ok((crate::decode(bytes).ok_or(io::ErrorKind::InvalidData)?, file))
    }

    pub fn hang_up(&self) {
        if let Some(pipe) = self.pipe.lock().unwrap_or_else(PoisonError::into_inner).take() {
            waiting::cancel_all(&pipe);
        }
    }
}

/// A pipe that only its user, administrators and at most one guest can connect to.
pub struct Listener {
    /// The instance that the next connection gets.
    next: Mutex<Option<OwnedHandle>>,
    path: PathBuf,
    rules: String,
}

impl Listener {
    /// Where the idle agent of a process listens.
    pub fn path_of_agent(pid: u32) -> PathBuf {
        format!(r"\\.\pipe\{}", crate::listener_name(pid)).into()
    }

    /// The name of an event that exists while a process is being recorded.
    pub fn name_of_recording(pid: u32) -> Vec<u16> {
        wide(format!(r"Global\flarewalk-recording-{pid}"))
    }

    /// Whether something listens there. This makes no connection.
    pub fn exists(path: &Path) -> bool {
        // SAFETY: the name ends with a zero.
        unsafe { WaitNamedPipeW(wide(path).as_ptr(), 1) != 0 }
    }

    pub fn bind(path: &Path) -> io::Result<Self> {
        Self::with_rules(path, access::rules(None)?)
    }

    /// Programs of that account can connect too. It fails with `NotFound` if there is none.
    pub fn bind_for(path: &Path, account: &str) -> io::Result<Self> {
        Self::with_rules(path, access::rules(Some(account))?)
    }

    /// The name may outlive an earlier listener, in a connection that is still open.
    fn with_rules(path: &Path, rules: String) -> io::Result<Self> {
        if Self::exists(path) {
            return Err(io::ErrorKind::AddrInUse.into());
        }
        let next = Mutex::new(Some(new_instance(path, &rules)?));
        Ok(Self { next, path: path.to_owned(), rules })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A pipe leaves nothing behind.
    pub fn remove(_: &Path) {}

    pub fn accept(&self, timeout: Duration) -> Option<Channel> {
        let mut next = self.next.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(pipe) = next.take().or_else(|| new_instance(&self.path, &self.rules).ok()) else {
            std::thread::sleep(timeout.min(BUSY_PATIENCE));
            return None;
        };
        // SAFETY: the operation has no buffer.
        let connect = |pipe, operation| unsafe { ConnectNamedPipe(pipe, operation) };
        if overlapped(&pipe, timeout, connect).is_err_and(|e| e.kind() == io::ErrorKind::TimedOut) {
            *next = Some(pipe);
            return None;
        }
        // Any other error says that the client came first, or has already left.
        *next = new_instance(&self.path, &self.rules).ok();
        Some(Channel::new(pipe, true))
    }
}

fn new_instance(path: &Path, rules: &str) -> io::Result<OwnedHandle> {
    const BUFFER: u32 = 2 * MAX_MESSAGE_BYTES as u32;
    let private = access::Private::new(rules)?;
    // SAFETY: the name ends with a zero, and the attributes outlive the call.
    let pipe = unsafe {
        own(CreateNamedPipeW(
            wide(path).as_ptr(),
            PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED,
            PIPE_TYPE_MESSAGE | PIPE_READMODE_MESSAGE | PIPE_REJECT_REMOTE_CLIENTS,
            PIPE_UNLIMITED_INSTANCES,
            BUFFER,
            BUFFER,
            0,
            &private.attributes(),
        ))?
    };
    // Whoever made the first instance has set who may connect to all of them.
    access::has_trusted_owner(&pipe).then_some(pipe).ok_or(io::ErrorKind::PermissionDenied.into())
}

fn wide(text: impl AsRef<std::ffi::OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

fn is(error: &io::Error, code: WIN32_ERROR) -> bool {
    error.raw_os_error() == Some(code.cast_signed())
}

fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// `handle` is the result of the last call, which makes a handle or fails.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    check((!handle.is_null() && handle != INVALID_HANDLE_VALUE).into())?;
    // SAFETY: as the caller promises.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}
