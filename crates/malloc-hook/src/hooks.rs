//! The functions that stand in for the allocator's.
//!
//! Every argument and result is a word in a register, so one hook serves functions that differ only in
//! what it passes on unread. A C++ exception may pass through any.

use crate::sampler::{allocated, freeing, tell_of_mappings};
use flarewalk_protocol::{Allocator, Block};
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct Function {
    pub symbol: &'static str,
    pub kind: Kind,
    hook: *const (),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Basic,
    /// The same, but musl's version calls a basic one, and so would pass through two hooks.
    Layered,
    /// It calls the basic ones, unless an allocator such as jemalloc has a version of its own.
    Derived,
}

impl Function {
    pub fn hook(&self) -> usize {
        self.hook as usize
    }
}

macro_rules! functions {
    ($($at:literal $kind:ident $symbol:literal $hook:ident $call:ident,)*) => {
        pub const FUNCTIONS: &[Function] =
            &[$(Function { symbol: $symbol, kind: Kind::$kind, hook: $hook::<$at> as *const () }),*];
        const CALLS: &[Allocator] = &[$(Allocator::$call),*];
        const _: () = {
            let mut next = 0;
            $(assert!($at == next); next += 1;)*
            assert!(next == FUNCTIONS.len());
        };
    };
}

functions! {
    0 Basic "malloc" sized Malloc,
    1 Layered "calloc" counted Calloc,
    2 Basic "realloc" resized Realloc,
    3 Basic "free" released Malloc,
    4 Layered "posix_memalign" placed Aligned,
    5 Basic "aligned_alloc" aligned Aligned,
    6 Layered "memalign" aligned Aligned,
    7 Layered "valloc" sized Aligned,
    8 Basic "pvalloc" sized Aligned,
    9 Basic "mmap" mapped Mmap,
    10 Basic "mmap64" mapped Mmap,
    11 Basic "munmap" unmapped Mmap,
    12 Basic "mremap" remapped Mmap,
    13 Derived "reallocarray" resized_array Realloc,
    14 Derived "strdup" copied Malloc,
    15 Derived "strndup" copied Malloc,
    16 Derived "free_sized" released Malloc,
    17 Derived "free_aligned_sized" released Malloc,
    18 Derived "mallocx" sized Malloc,
    19 Derived "rallocx" resized Realloc,
    20 Derived "dallocx" released Malloc,
    21 Derived "sdallocx" released Malloc,
    22 Derived "_Znwm" sized New,
    23 Derived "_Znam" sized New,
    24 Derived "_ZnwmRKSt9nothrow_t" sized New,
    25 Derived "_ZnamRKSt9nothrow_t" sized New,
    26 Derived "_ZnwmSt11align_val_t" sized New,
    27 Derived "_ZnamSt11align_val_t" sized New,
    28 Derived "_ZnwmSt11align_val_tRKSt9nothrow_t" sized New,
    29 Derived "_ZnamSt11align_val_tRKSt9nothrow_t" sized New,
    30 Derived "_ZdlPv" released New,
    31 Derived "_ZdaPv" released New,
    32 Derived "_ZdlPvm" released New,
    33 Derived "_ZdaPvm" released New,
    34 Derived "_ZdlPvRKSt9nothrow_t" released New,
    35 Derived "_ZdaPvRKSt9nothrow_t" released New,
    36 Derived "_ZdlPvSt11align_val_t" released New,
    37 Derived "_ZdaPvSt11align_val_t" released New,
    38 Derived "_ZdlPvmSt11align_val_t" released New,
    39 Derived "_ZdaPvmSt11align_val_t" released New,
    40 Derived "_ZdlPvSt11align_val_tRKSt9nothrow_t" released New,
    41 Derived "_ZdaPvSt11align_val_tRKSt9nothrow_t" released New,
}

/// What each hook calls. It is set before the hook can be reached, and never cleared.
pub static REAL: [AtomicUsize; FUNCTIONS.len()] = [const { AtomicUsize::new(0) }; FUNCTIONS.len()];

/// Calls the function that the hook `AT` replaces.
macro_rules! real {
    ($($argument:ident),*) => {{
        type Real = unsafe extern "C-unwind" fn($(real!(@word $argument)),*) -> usize;
        // SAFETY: it is the function that the caller meant, and gets the caller's arguments.
        unsafe { std::mem::transmute::<usize, Real>(REAL[AT].load(Ordering::Relaxed))($($argument),*) }
    }};
    (@word $argument:ident) => { usize };
}

type Word = usize;

unsafe extern "C-unwind" fn sized<const AT: usize>(bytes: Word, second: Word, third: Word) -> Word {
    allocated(real!(bytes, second, third), bytes, CALLS[AT])
}

unsafe extern "C-unwind" fn counted<const AT: usize>(count: Word, each: Word) -> Word {
    allocated(real!(count, each), count.wrapping_mul(each), CALLS[AT])
}

unsafe extern "C-unwind" fn aligned<const AT: usize>(alignment: Word, bytes: Word) -> Word {
    allocated(real!(alignment, bytes), bytes, CALLS[AT])
}

unsafe extern "C-unwind" fn placed<const AT: usize>(to: Word, align: Word, bytes: Word) -> Word {
    let error = real!(to, align, bytes);
    if error as libc::c_int == 0 {
        // SAFETY: the call has just written there.
        allocated(unsafe { *(to as *const usize) }, bytes, CALLS[AT]);
    }
    error
}

unsafe extern "C-unwind" fn copied<const AT: usize>(text: Word, most: Word) -> Word {
    let copy = real!(text, most);
    // SAFETY: a copy is a C string.
    let bytes = if copy == 0 { 0 } else { 1 + unsafe { libc::strlen(copy as *const _) } };
    allocated(copy, bytes, CALLS[AT])
}

unsafe extern "C-unwind" fn resized<const AT: usize>(old: Word, bytes: Word, flags: Word) -> Word {
    freeing(old);
    allocated(real!(old, bytes, flags), bytes, CALLS[AT])
}

unsafe extern "C-unwind" fn resized_array<const AT: usize>(old: Word, n: Word, each: Word) -> Word {
    freeing(old);
    allocated(real!(old, n, each), n.wrapping_mul(each), CALLS[AT])
}

unsafe extern "C-unwind" fn released<const AT: usize>(
    old: Word,
    second: Word,
    third: Word,
) -> Word {
    freeing(old);
    real!(old, second, third)
}

unsafe extern "C-unwind" fn mapped<const AT: usize>(
    place: Word,
    bytes: Word,
    protection: Word,
    flags: Word,
    file: Word,
    offset: Word,
) -> Word {
    let address = real!(place, bytes, protection, flags, file, offset);
    let has = |word: Word, flag| word as libc::c_int & flag != 0;
    if address == libc::MAP_FAILED as Word {
        return address;
    } else if has(flags, libc::MAP_FIXED) {
        tell_of_mappings(Block::Unmapped { address: address as u64, bytes: bytes as u64 });
    }
    // What cannot be written to yet, or needs no backing, only reserves addresses.
    if has(flags, libc::MAP_ANONYMOUS)
        && has(protection, libc::PROT_WRITE)
        && !has(flags, libc::MAP_NORESERVE)
    {
        allocated(address, bytes, CALLS[AT]);
    }
    address
}

unsafe extern "C-unwind" fn unmapped<const AT: usize>(address: Word, bytes: Word) -> Word {
    tell_of_mappings(Block::Unmapped { address: address as u64, bytes: bytes as u64 });
    real!(address, bytes)
}

unsafe extern "C-unwind" fn remapped<const AT: usize>(
    old: Word,
    old_bytes: Word,
    bytes: Word,
    flags: Word,
    place: Word,
) -> Word {
    let address = real!(old, old_bytes, bytes, flags, place);
    if address != libc::MAP_FAILED as Word {
        let [old, old_bytes, address, bytes] = [old, old_bytes, address, bytes].map(|it| it as u64);
        tell_of_mappings(Block::Remapped { old, old_bytes, address, bytes });
    }
    address
}
