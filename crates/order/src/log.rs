//! The profiler's side of the shared log.

use layout::{Log, MAGIC};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::ops::Deref;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

pub use layout::{FirstCall, VARIABLE};

mod layout {
    include!(concat!(env!("HOOK_SOURCE"), "/src/layout.rs"));
}

const SIZE: NonZeroUsize = NonZeroUsize::new(size_of::<Log>()).unwrap();

/// It is in no file system, so a full disk cannot fault the program, and nothing is left behind.
pub struct SharedLog {
    file: OwnedFd,
    memory: NonNull<Log>,
}

#[allow(unsafe_code)]
impl SharedLog {
    pub fn create(max_calls: u64) -> nix::Result<Self> {
        let file = memfd_create(c"flarewalk-order", MFdFlags::MFD_CLOEXEC)?;
        nix::unistd::ftruncate(&file, SIZE.get() as i64)?;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel picks a free address.
        let memory = unsafe { mmap(None, SIZE, access, MapFlags::MAP_SHARED, &file, 0) }?.cast();
        let log = Self { file, memory };
        log.max_calls.store(max_calls, Relaxed);
        log.magic.store(MAGIC, Relaxed);
        Ok(log)
    }

    /// Programs open it by path, because they may close the descriptors that they inherit.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }

    pub fn module_count(&self) -> usize {
        self.modules.len().min(self.module_count.load(Relaxed) as usize)
    }

    /// A module's path and stamp, once they are written.
    pub fn module(&self, index: usize) -> Option<(PathBuf, [u64; 5])> {
        let module = self.modules.get(index).filter(|module| module.ready.load(Acquire))?;
        let path = module.path.iter().map(|byte| byte.load(Relaxed)).take_while(|&byte| byte != 0);
        let stamp = module.stamp.each_ref().map(|word| word.load(Relaxed));
        Some((OsString::from_vec(path.collect()).into(), stamp))
    }

    pub fn first_calls(&self) -> Vec<FirstCall> {
        let entries = self.first_calls.iter().take(self.first_call_count.load(Relaxed) as usize);
        entries.map(|entry| FirstCall(entry.load(Acquire))).filter(|call| call.0 != 0).collect()
    }
}

#[allow(unsafe_code)]
impl Deref for SharedLog {
    type Target = Log;

    fn deref(&self) -> &Log {
        // SAFETY: the mapping is as big as a `Log`, lasts as long as `self`, and holds only atomics.
        unsafe { self.memory.as_ref() }
    }
}

#[allow(unsafe_code)]
impl Drop for SharedLog {
    fn drop(&mut self) {
        // SAFETY: no reference into the mapping outlives `self`.
        _ = unsafe { munmap(self.memory.cast(), SIZE.get()) };
    }
}
