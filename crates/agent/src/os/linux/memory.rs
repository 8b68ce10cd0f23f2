//! Maps the ring, and reads this process's memory without risk of a fault.

use flarewalk_ring::{Ring, linux};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};

const RING_BYTES: usize = Ring::memory_bytes(Ring::CAPACITY);

/// Every session maps its ring here, and leaves blank memory behind. So a writer that is late,
/// such as a signal handler that was preempted, never touches an unmapped page.
static PLACE: AtomicPtr<libc::c_void> = AtomicPtr::new(std::ptr::null_mut());

fn map(flags: libc::c_int, file: libc::c_int) -> std::io::Result<NonNull<u8>> {
    let place = PLACE.load(Ordering::Relaxed);
    let fixed = if place.is_null() { 0 } else { libc::MAP_FIXED };
    // SAFETY: this maps fresh memory, or replaces the mapping that an earlier call made.
    let mapped = unsafe {
        libc::mmap(place, RING_BYTES, libc::PROT_READ | libc::PROT_WRITE, flags | fixed, file, 0)
    };
    let memory = NonNull::new(mapped.cast())
        .filter(|_| mapped != libc::MAP_FAILED)
        .ok_or_else(std::io::Error::last_os_error)?;
    PLACE.store(mapped, Ordering::Relaxed);
    // SAFETY: the range was just mapped. This keeps copies of stacks out of the program's core dumps.
    unsafe { libc::madvise(mapped, RING_BYTES, libc::MADV_DONTDUMP) };
    Ok(memory)
}

pub fn map_ring(file: &File) -> Result<(), String> {
    extern "C" fn forget_ring() {
        // SAFETY: no ring is always sound.
        unsafe { linux::set_ring(None) };
    }
    static FORK: Once = Once::new();
    // SAFETY: the handler only stores to an atomic. A forked child must not write as its parent.
    FORK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(forget_ring)) });

    if read_memory((&raw const PLACE) as u64, 1).is_none() {
        return Err(
            "its seccomp filter denies process_vm_readv, which copies stacks; allow that call"
                .into(),
        );
    } else if !file.metadata().is_ok_and(|found| found.len() == RING_BYTES as u64) {
        return Err(crate::session::OTHER_VERSION.into());
    }
    let memory = map(libc::MAP_SHARED, file.as_raw_fd()).map_err(|error| {
        format!("it cannot map the shared memory ({error}); raise its limit on address space")
    })?;
    // SAFETY: the memory is page-aligned, of the right size, and stays mapped for good.
    unsafe { linux::set_ring(Some(memory)) };
    Ok(())
}

pub fn unmap_ring() {
    if is_recording() {
        // SAFETY: no ring is always sound.
        unsafe { linux::set_ring(None) };
        let _ = map(libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1);
    }
}

pub fn ring() -> Option<Ring> {
    linux::ring()
}

pub fn is_recording() -> bool {
    linux::ring().is_some()
}

pub fn read_memory(address: u64, len: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; len];
    (linux::read_own_memory(address, &mut bytes) == len).then_some(bytes)
}
