//! The native libraries that are loaded, as the dynamic linker lists them.

use flarewalk_clr::bytes::Bytes;
use flarewalk_protocol::Library;
use std::ffi::{CStr, c_int, c_void};
use std::time::{Duration, Instant};

/// A library that stays this long, and was never seen to go, is taken to stay for good.
const SETTLED: Duration = Duration::from_secs(1);
const MAX_FLEETING: usize = 256;

#[derive(Default)]
pub struct Libraries {
    listing: Listing,
    /// As last sent, with the time at which each was first seen.
    loaded: Vec<(Library, Instant)>,
    /// The paths of those that were seen to go.
    fleeting: Vec<String>,
}

#[derive(Default)]
struct Listing {
    /// The linker's counts of loads and unloads.
    counts: (u64, u64),
    found: Vec<Library>,
}

impl Listing {
    /// In the order of loading. It is empty if the counts have not changed.
    fn read(&mut self) -> Vec<Library> {
        // SAFETY: `visit` gets back the pointer to `self`, which outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut *self).cast()) };
        std::mem::take(&mut self.found)
    }
}

/// Calls `work` with the linker's counts, while the linker's lock keeps them from changing.
fn with_counts(mut work: &mut dyn FnMut((u64, u64))) {
    unsafe extern "C" fn first(
        info: *mut libc::dl_phdr_info,
        _: usize,
        work: *mut c_void,
    ) -> c_int {
        // SAFETY: the linker's record is valid during the call, and `work` is the pointer below.
        let (info, work) = unsafe { (&*info, &mut *work.cast::<&mut dyn FnMut((u64, u64))>()) };
        work((info.dlpi_adds, info.dlpi_subs));
        1
    }
    // SAFETY: `work` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut work).cast()) };
}

impl Libraries {
    /// In the order of loading. It is empty if nothing has changed since the last call.
    pub fn list(&mut self) -> Vec<Library> {
        let mut loaded = self.listing.read();
        for library in &mut loaded {
            // The program itself has no name here, and a name that `dlopen` was given may be relative.
            let path =
                if library.path.is_empty() { "/proc/thread-self/exe" } else { &library.path };
            if let Ok(real) = std::fs::canonicalize(path) {
                library.path = real.to_string_lossy().into_owned();
            }
        }
        loaded
    }

    /// Calls `end_round` with the libraries, if they have changed. Every stack before the end of the
    /// round goes by them, so none may come or go between the last check and that end.
    pub fn report(&mut self, end_round: impl Fn(Option<flarewalk_protocol::Libraries>)) {
        let loads_before = self.listing.counts.0;
        let mut loaded = self.list();
        with_counts(&mut |(loads, unloads)| {
            if loaded.is_empty() {
                if (loads, unloads) == self.listing.counts {
                    return end_round(None);
                }
                loaded.extend(self.loaded.iter().map(|(library, _)| library.clone()));
            }
            // A listed library may have gone since, and then counts as one that came back.
            let loads =
                (loads - loads_before) as usize + usize::from(unloads != self.listing.counts.1);
            // musl never unloads, and counts each `dlopen` of what is there already.
            let loads = if unloads == 0 { 0 } else { loads };
            let (doubtful, loaded) = (self.update(&loaded, loads), std::mem::take(&mut loaded));
            end_round(Some(flarewalk_protocol::Libraries { loaded, doubtful }));
        });
    }

    /// Returns the libraries whose addresses another may have had, if some of `loads` went unseen.
    fn update(&mut self, loaded: &[Library], loads: usize) -> Vec<Library> {
        let now = Instant::now();
        let before = std::mem::take(&mut self.loaded);
        let since =
            |library: &Library| before.iter().find(|old| old.0 == *library).map(|old| old.1);
        self.loaded = loaded.iter().map(|new| (new.clone(), since(new).unwrap_or(now))).collect();
        let new = loaded.iter().filter(|library| since(library).is_none()).count();
        let gone = before.iter().map(|old| &old.0).filter(|old| !loaded.contains(old));
        let mut doubtful: Vec<_> = gone.cloned().collect();
        for library in &doubtful {
            if self.fleeting.len() < MAX_FLEETING && !self.fleeting.contains(&library.path) {
                self.fleeting.push(library.path.clone());
            }
        }
        if loads <= new || before.is_empty() {
            return Vec::new();
        }
        // One that left and came back looks as if it had stayed, but comes after all that did.
        let unsettled = |(library, since): &&(Library, Instant)| {
            !is_permanent(library)
                && (now - *since < SETTLED || self.fleeting.contains(&library.path))
        };
        let last = self.loaded.iter().rev().take(loads - 1).take_while(unsettled);
        doubtful.extend(last.map(|(library, _)| library.clone()));
        doubtful
    }
}

/// The agent, and the parts of the runtime that are loaded after it.
fn is_permanent(library: &Library) -> bool {
    let name = library.path.rsplit('/').next().unwrap_or_default();
    (library.start..library.end).contains(&(is_permanent as *const () as u64))
        || ["libclrjit.", "libclrgc", "libSystem."].iter().any(|start| name.starts_with(start))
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
            &mut *libraries.cast::<Listing>(),
            name,
            std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
        )
    };
    let counts = (info.dlpi_adds, info.dlpi_subs);
    if libraries.found.is_empty() && std::mem::replace(&mut libraries.counts, counts) == counts {
        return 1;
    }
    let bias = info.dlpi_addr;
    let of_kind = |kind| headers.iter().filter(move |header| header.p_type == kind);
    let notes = of_kind(libc::PT_NOTE).filter_map(|note| {
        super::read_memory(bias.wrapping_add(note.p_vaddr), note.p_memsz.min(4096) as usize)
    });
    // musl names the program, and leaves the vdso without a name.
    let name = match name {
        _ if libraries.found.is_empty() => c"",
        name if name.is_empty() => c"linux-vdso.so.1",
        name => name,
    };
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
