//! The collector's end of a ring.

#![allow(unsafe_code)]

use flarewalk_protocol::RING_NAME;
use flarewalk_ring::{Reader, Ring};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use std::ffi::c_void;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::num::NonZeroUsize;
use std::ptr::NonNull;

/// Under a limit on address space, the ring takes this part of it at most. The runtime reserves
/// nearly all of it for itself.
const SHARE_OF_LIMIT: u64 = 512;
const MIN_CAPACITY: usize = 1 << 20;

pub(super) fn capacity_for(pid: u32) -> usize {
    let share = super::process::address_limit(pid).map_or(u64::MAX, |limit| limit / SHARE_OF_LIMIT);
    1 << (share as usize).clamp(MIN_CAPACITY, Ring::CAPACITY).ilog2()
}

pub(crate) struct SharedRing {
    memory: NonNull<c_void>,
    reader: Reader,
}

impl SharedRing {
    /// The ring, and the file to hand to the agent. It has no name in any folder.
    pub fn create(pid: u32) -> io::Result<(Self, File)> {
        let capacity = capacity_for(pid);
        let len = Ring::memory_bytes(capacity);
        let file = File::from(memfd_create(
            RING_NAME,
            MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING,
        )?);
        file.set_len(len as u64)?;
        // A target that could shrink the file could crash the collector.
        fcntl(
            &file,
            FcntlArg::F_ADD_SEALS(
                SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL,
            ),
        )?;
        // SAFETY: this is a fresh, zeroed and page-aligned mapping, which lives as long as the reader.
        let (memory, ring) = unsafe {
            let memory = mmap(
                None,
                NonZeroUsize::new(len).unwrap_or(NonZeroUsize::MIN),
                ProtFlags::PROT_READ | ProtFlags::PROT_WRITE,
                MapFlags::MAP_SHARED,
                &file,
                0,
            )?;
            (memory, Ring::new(memory.cast(), capacity))
        };
        Ok((Self { memory, reader: Reader::new(ring, RandomState::new().hash_one(0)) }, file))
    }

    pub fn reader(&mut self) -> &mut Reader {
        &mut self.reader
    }
}

impl Drop for SharedRing {
    fn drop(&mut self) {
        // SAFETY: `create` mapped exactly this, and the reader goes with it.
        let _ = unsafe { munmap(self.memory, Ring::memory_bytes(self.reader.ring().capacity())) };
    }
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for SharedRing {}
