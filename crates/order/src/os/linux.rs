//! Preloading the hook, sharing memory with it, and passing signals on.

#![allow(unsafe_code)]

use crate::OrderError;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{AccessFlags, Pid, access};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::ptr::NonNull;

pub const KEEP_NAMES: &str =
    "it is stripped, so run a copy that was linked without -s and not passed through strip";
pub const LOAD_HOOK: &str =
    "it must be a 64-bit program for this processor that can start, and is not set-uid";

/// It is in no file system, so a full disk cannot fault the program, and nothing is left behind.
pub struct Shared {
    /// Programs open it by path, because they may close the descriptors that they inherit.
    pub place: String,
    _file: OwnedFd,
    memory: NonNull<u8>,
    len: usize,
}

impl Shared {
    pub fn create(len: usize) -> io::Result<Self> {
        let file = memfd_create(c"flarewalk-order", MFdFlags::MFD_CLOEXEC)?;
        nix::unistd::ftruncate(&file, len as i64)?;
        let (size, access) = (
            len.try_into().map_err(io::Error::other)?,
            ProtFlags::PROT_READ | ProtFlags::PROT_WRITE,
        );
        // SAFETY: the kernel picks a free address.
        let memory = unsafe { mmap(None, size, access, MapFlags::MAP_SHARED, &file, 0) }?.cast();
        let place = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        Ok(Self { place, _file: file, memory, len })
    }

    pub fn memory(&self) -> NonNull<u8> {
        self.memory
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: no reference into the mapping outlives `self`.
        _ = unsafe { munmap(self.memory.cast(), self.len) };
    }
}

pub struct Relay(SignalFd);

pub fn spawn(command: &mut Command, hook: &Path) -> Result<(Child, Relay), OrderError> {
    use Signal::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    if hook.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte)) {
        return Err(OrderError::HookPath(hook.to_owned()));
    }
    let mut preload = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    preload.push(if preload.is_empty() { "" } else { ":" });
    preload.push(hook);

    let held = SigSet::from_iter([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM]);
    let signals = SignalFd::with_flags(&held, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK);
    let signals = signals.map_err(io::Error::from)?;
    let child = command.env("LD_PRELOAD", preload).spawn();
    let child = child.map_err(|error| OrderError::Launch(command.get_program().into(), error))?;
    // Only now, or the program would inherit the mask.
    held.thread_block().map_err(io::Error::from)?;
    Ok((child, Relay(signals)))
}

impl Relay {
    /// The terminal signals the program itself. What is sent to us alone is meant for it too.
    pub fn wait(&self, child: &Child, wait_ms: u8) -> io::Result<()> {
        _ = poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], wait_ms);
        while let Some(received) = self.0.read_signal()? {
            let signal = Signal::try_from(received.ssi_signo as i32)?;
            let from_process = received.ssi_code <= 0 && received.ssi_pid != child.id();
            if signal != Signal::SIGCHLD && from_process {
                _ = kill(Pid::from_raw(child.id() as i32), signal);
            }
        }
        Ok(())
    }
}

pub fn has_stamp(file: &File, stamp: [u64; 5]) -> bool {
    file.metadata().is_ok_and(|now| {
        stamp == [now.dev(), now.ino(), now.size(), now.mtime() as u64, now.mtime_nsec() as u64]
    })
}

pub fn path_of(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

/// The file that a command's first word names.
pub fn find_program(program: &OsStr) -> PathBuf {
    let folders = std::env::var_os("PATH").filter(|_| !program.as_bytes().contains(&b'/'));
    let path = std::env::split_paths(&folders.unwrap_or_default())
        .map(|folder| folder.join(program))
        .find(|path| path.is_file() && access(path, AccessFlags::X_OK).is_ok());
    path.and_then(|path| path.canonicalize().ok()).unwrap_or_else(|| program.into())
}
