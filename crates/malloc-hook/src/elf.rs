//! The tables of the objects that the dynamic linker has loaded.

use libc::{Elf64_Phdr, Elf64_Rela, Elf64_Sym, PT_DYNAMIC, PT_LOAD};
use std::ffi::{CStr, c_int, c_void};
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

mod tag {
    pub const PLT_RELOCATION_BYTES: usize = 2;
    pub const STRINGS: usize = 5;
    pub const SYMBOLS: usize = 6;
    pub const RELOCATIONS: usize = 7;
    pub const RELOCATION_BYTES: usize = 8;
    pub const PLT_RELOCATIONS: usize = 23;
    pub const GNU_HASH: usize = 0x6FFF_FEF5;
}

/// It exists only while the linker's lock keeps the object mapped.
pub struct Object<'a> {
    pub bias: usize,
    headers: &'a [Elf64_Phdr],
}

/// In the order in which symbols are looked up, from the program itself.
pub fn each_object(mut visit: &mut dyn FnMut(&Object)) {
    unsafe extern "C" fn next(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the linker's record is valid during the call, and `visit` is the pointer below.
        unsafe {
            let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            let object = Object { bias: (*info).dlpi_addr as usize, headers };
            (*visit.cast::<&mut dyn FnMut(&Object)>())(&object);
        }
        0
    }
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(next), (&raw mut visit).cast()) };
}

impl Object<'_> {
    fn segments(&self, kind: u32) -> impl Iterator<Item = (std::ops::Range<usize>, u32)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            (start..start + header.p_memsz as usize, header.p_flags)
        })
    }

    fn dynamic(&self, wanted: usize) -> Option<usize> {
        let (range, _) = self.segments(PT_DYNAMIC).next()?;
        // SAFETY: the segment is mapped, and is a list of tags and values.
        let entries = range.step_by(16).map(|at| unsafe { *(at as *const [usize; 2]) });
        entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == wanted).map(|it| it[1])
    }

    /// The linker adds the bias in some objects, and not in others.
    fn table<T>(&self, tag: usize) -> Option<*const T> {
        let value = self.dynamic(tag)?;
        let found = [value, value.wrapping_add(self.bias)].into_iter().find(|&at| self.holds(at));
        found.map(|at| at as *const T)
    }

    pub fn holds(&self, address: usize) -> bool {
        self.segments(PT_LOAD).any(|(range, _)| range.contains(&address))
    }

    /// The word that holds the offset of a function that this object exports.
    pub fn export(&self, name: &str) -> Option<&AtomicUsize> {
        const FUNCTION: u8 = 2;
        let hash =
            name.bytes().fold(5381u32, |it, byte| it.wrapping_mul(33).wrapping_add(byte.into()));
        let (header, symbols) =
            (self.table::<u32>(tag::GNU_HASH)?, self.table::<Elf64_Sym>(tag::SYMBOLS)?);
        let strings = self.table::<libc::c_char>(tag::STRINGS)?;
        // SAFETY: this follows the tables as the linker does for each of its own lookups.
        unsafe {
            let [buckets, first, filter_words, _] = *header.cast::<[u32; 4]>();
            let starts = header.add(4 + 2 * filter_words as usize);
            let start =
                Some(*starts.add(hash.checked_rem(buckets)? as usize)).filter(|&it| it != 0)?;
            for index in start.. {
                let symbol = symbols.add(index as usize);
                if CStr::from_ptr(strings.add((*symbol).st_name as usize)).to_bytes()
                    == name.as_bytes()
                    && (*symbol).st_shndx != 0
                    && (*symbol).st_info & 0xF == FUNCTION
                {
                    return Some(&*(&raw const (*symbol).st_value).cast());
                } else if *starts.add((buckets + index - first) as usize) & 1 == 1 {
                    break;
                }
            }
        }
        None
    }

    /// The words that the linker fills with the addresses of symbols, each with the symbol's name.
    pub fn imports(&self) -> impl Iterator<Item = (&CStr, &AtomicUsize)> {
        let names =
            self.table::<Elf64_Sym>(tag::SYMBOLS).zip(self.table::<libc::c_char>(tag::STRINGS));
        let tables = [
            (tag::RELOCATIONS, tag::RELOCATION_BYTES),
            (tag::PLT_RELOCATIONS, tag::PLT_RELOCATION_BYTES),
        ];
        let relocations = tables.into_iter().filter_map(|(table, bytes)| {
            let len = self.dynamic(bytes)? / size_of::<Elf64_Rela>();
            // SAFETY: the table is mapped, and has this length.
            Some(unsafe { std::slice::from_raw_parts(self.table::<Elf64_Rela>(table)?, len) })
        });
        relocations.flatten().filter_map(move |relocation| {
            let (symbols, strings) = names?;
            let index = (relocation.r_info >> 32) as usize;
            let at = self.bias.wrapping_add(relocation.r_offset as usize);
            let mut writable = self.segments(PT_LOAD).filter(|(_, flags)| flags & libc::PF_W != 0);
            let is_data = index != 0
                && at.is_multiple_of(8)
                && writable.any(|(range, _)| range.contains(&at));
            // SAFETY: the linker has followed the same index. The word is aligned, and in a mapped segment.
            is_data.then(|| unsafe {
                let name = strings.add((*symbols.add(index)).st_name as usize);
                (CStr::from_ptr(name), &*(at as *const AtomicUsize))
            })
        })
    }

    /// Changes one of those words, and leaves its page protected as the linker left it.
    pub fn write(&self, word: &AtomicUsize, value: usize) -> io::Result<()> {
        let page_bytes = flarewalk_ring::arch::page_bytes() as usize;
        let (at, page) = (word.as_ptr() as usize, |at: usize| at - at % page_bytes);
        let segment = self.segments(PT_LOAD).find(|(range, _)| range.contains(&at));
        let flags = segment.ok_or(io::ErrorKind::InvalidData)?.1;
        let is_writable = can_write(word);
        let usual = libc::PROT_READ | if flags & libc::PF_X != 0 { libc::PROT_EXEC } else { 0 };
        let protect = |protection| {
            // SAFETY: the page never loses a right that it had.
            let done = is_writable
                || unsafe { libc::mprotect(page(at) as _, page_bytes, protection) } == 0;
            done.then_some(()).ok_or_else(io::Error::last_os_error)
        };
        protect(usual | libc::PROT_WRITE)?;
        word.store(value, Ordering::SeqCst);
        protect(usual)
    }
}

/// The headers do not tell. musl leaves some pages writable that they would seal, and keeps data there.
fn can_write(word: &AtomicUsize) -> bool {
    const ADD_NOTHING: c_int = libc::FUTEX_OP_ADD << 28;
    let (at, call) = (word.as_ptr(), libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG);
    // SAFETY: the kernel atomically adds zero to the word, or fails. No thread waits on it.
    unsafe { libc::syscall(libc::SYS_futex, at, call, 0, 0_usize, at, ADD_NOTHING) >= 0 }
}
