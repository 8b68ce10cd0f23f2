//! Maps the ring, and reads this process's memory without risk of a fault.

use flarewalk_protocol::Terms;
use flarewalk_ring::Ring;
use flarewalk_ring::linux::{self, Route};
use std::fs::File;
use std::mem::transmute;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Once, OnceLock};

/// Every session maps its ring here, and leaves blank memory behind. So a writer that is late,
/// such as a signal handler that was preempted, never touches an unmapped page.
static PLACE: AtomicPtr<libc::c_void> = AtomicPtr::new(std::ptr::null_mut());
static PLACE_BYTES: AtomicUsize = AtomicUsize::new(0);

fn map(len: usize, flags: libc::c_int, file: libc::c_int) -> std::io::Result<NonNull<u8>> {
    let again = PLACE_BYTES.load(Ordering::Relaxed) == len;
    let (place, fixed) =
        if again { (PLACE.load(Ordering::Relaxed), libc::MAP_FIXED) } else { Default::default() };
    // SAFETY: this maps fresh memory, or replaces the mapping that an earlier call made.
    let mapped = unsafe {
        libc::mmap(place, len, libc::PROT_READ | libc::PROT_WRITE, flags | fixed, file, 0)
    };
    let memory = NonNull::new(mapped.cast())
        .filter(|_| mapped != libc::MAP_FAILED)
        .ok_or_else(std::io::Error::last_os_error)?;
    PLACE.store(mapped, Ordering::Relaxed);
    PLACE_BYTES.store(len, Ordering::Relaxed);
    // SAFETY: the range was just mapped. This keeps copies of stacks out of the program's core dumps.
    unsafe { libc::madvise(mapped, len, libc::MADV_DONTDUMP) };
    Ok(memory)
}

/// Takes the first route to this process's memory that is safe to try, and works.
fn choose_route(terms: Terms) -> Option<()> {
    /// Never closed, as a late signal handler may be about to read it.
    static MEMORY: OnceLock<Option<File>> = OnceLock::new();
    let works = |route| {
        linux::set_route(route);
        read_memory((&raw const PLACE) as u64, 1).is_some()
    };
    let file =
        || MEMORY.get_or_init(super::own_memory).as_ref().map(|file| Route::File(file.as_raw_fd()));
    let found = !terms.avoid_process_vm_readv && works(Route::ProcessVmReadv);
    (found || file().is_some_and(works) || works(Route::Pipe)).then_some(())
}

pub fn map_ring(file: &File, terms: Terms) -> Result<(), String> {
    extern "C" fn forget_ring() {
        // SAFETY: no ring is always sound.
        unsafe { linux::set_ring(None) };
    }
    static FORK: Once = Once::new();
    // A forked child must not write as its parent. glibc's name takes one more argument than musl's.
    FORK.call_once(|| {
        type AtFork = unsafe extern "C" fn(usize, usize, extern "C" fn(), usize) -> libc::c_int;
        let found = function(c"__register_atfork").or_else(|| function(c"pthread_atfork"));
        // SAFETY: either can be called so, and the handler only stores to an atomic.
        _ = found.map(|it| unsafe { transmute::<Address, AtFork>(it)(0, 0, forget_ring, 0) });
    });

    choose_route(terms).ok_or("it has no descriptor to spare; raise its `ulimit -n`")?;
    let len = file.metadata().map_or(0, |found| found.len());
    let capacity = Ring::capacity_of(len).ok_or(crate::os::OTHER_VERSION)?;
    let memory = map(len as usize, libc::MAP_SHARED, file.as_raw_fd()).map_err(|error| {
        format!("it cannot map the shared memory ({error}); raise its limit on address space")
    })?;
    // SAFETY: the memory is page-aligned, of the right size, and stays mapped for good.
    unsafe { linux::set_ring(Some((memory, capacity))) };
    Ok(())
}

pub fn unmap_ring() {
    if is_recording() {
        // SAFETY: no ring is always sound.
        unsafe { linux::set_ring(None) };
        let blank = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let _ = map(PLACE_BYTES.load(Ordering::Relaxed), blank, -1);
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

/// Makes up for what the agent takes under a limit that the collector did not know of.
pub fn spare_address_space() {
    type Mallopt = unsafe extern "C" fn(libc::c_int, libc::c_int) -> libc::c_int;
    if let Some(arenas) = flarewalk_protocol::arenas::within_limit()
        && let Some(mallopt) = function(c"mallopt")
    {
        // SAFETY: that is its type, and it takes no pointer.
        unsafe { transmute::<Address, Mallopt>(mallopt)(libc::M_ARENA_MAX, arenas.into()) };
    }
}

type Address = NonNull<libc::c_void>;

/// For what only one of glibc and musl has. The agent loads under both, so it cannot import that.
fn function(name: &std::ffi::CStr) -> Option<Address> {
    // SAFETY: the name ends in a zero.
    NonNull::new(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) })
}

/// What the library or program that holds the address `code` exports under a name.
pub fn export_beside(code: usize, name: &std::ffi::CStr) -> Option<u64> {
    // SAFETY: all zeros is a valid `Dl_info`, both names end in a zero, and nothing is loaded.
    let found = unsafe {
        let mut image: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(code as _, &mut image) != 0).then_some(())?;
        match NonNull::new(libc::dlopen(image.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD)) {
            Some(library) => {
                let found = NonNull::new(libc::dlsym(library.as_ptr(), name.as_ptr()));
                libc::dlclose(library.as_ptr());
                found
            }
            // A program cannot be opened by its name.
            None => function(name),
        }
    };
    found.map(|address| address.addr().get() as u64)
}
