//! The native libraries that are loaded, as the dynamic linker lists them.

use flarewalk_clr::bytes::Bytes;
use flarewalk_protocol::Library;
use std::ffi::{CStr, c_int, c_void};

#[derive(Default)]
pub struct Libraries {
    /// The linker's counts of loads and unloads.
    seen: (u64, u64),
    found: Vec<Library>,
}

impl Libraries {
    pub fn if_changed(&mut self) -> Option<Vec<Library>> {
        // SAFETY: `visit` gets back the pointer to `self`, which outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut *self).cast()) };
        let mut found = std::mem::take(&mut self.found);
        for library in &mut found {
            // The program itself has no name here, and a name that `dlopen` was given may be relative.
            let path = if library.path.is_empty() { "/proc/self/exe" } else { &library.path };
            if let Ok(real) = std::fs::canonicalize(path) {
                library.path = real.to_string_lossy().into_owned();
            }
        }
        (!found.is_empty()).then_some(found)
    }
}

unsafe extern "C" fn visit(
    info: *mut libc::dl_phdr_info,
    _: usize,
    libraries: *mut c_void,
) -> c_int {
    // SAFETY: the linker's record, its name and its headers are valid while it holds its lock.
    let (info, libraries, name, headers) = unsafe {
        let info = &*info;
        let name = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
        (
            info,
            &mut *libraries.cast::<Libraries>(),
            name,
            std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
        )
    };
    let counts = (info.dlpi_adds, info.dlpi_subs);
    if libraries.found.is_empty() && std::mem::replace(&mut libraries.seen, counts) == counts {
        return 1;
    }
    let bias = info.dlpi_addr;
    let of_kind = |kind| headers.iter().filter(move |header| header.p_type == kind);
    let notes = of_kind(libc::PT_NOTE).filter_map(|note| {
        super::read_memory(bias.wrapping_add(note.p_vaddr), note.p_memsz.min(4096) as usize)
    });
    libraries.found.push(Library {
        path: name.to_string_lossy().into_owned(),
        bias,
        start: bias
            .wrapping_add(of_kind(libc::PT_LOAD).map(|load| load.p_vaddr).min().unwrap_or(0)),
        end: bias.wrapping_add(
            of_kind(libc::PT_LOAD).map(|load| load.p_vaddr + load.p_memsz).max().unwrap_or(0),
        ),
        build_id: notes.filter_map(|notes| build_id(Bytes(&notes))).next().unwrap_or_default(),
    });
    0
}

fn build_id(mut notes: Bytes) -> Option<Vec<u8>> {
    const GNU_BUILD_ID: u32 = 3;
    loop {
        let (name_len, len, kind) = (notes.u32()? as usize, notes.u32()? as usize, notes.u32()?);
        let (name, content) =
            (notes.take(name_len.next_multiple_of(4))?, notes.take(len.next_multiple_of(4))?);
        if kind == GNU_BUILD_ID && name == b"GNU\0" {
            return Some(content[..len].to_vec());
        }
    }
}
