//! The modules that are loaded, as the loader lists them.

use super::loads;
use flarewalk_clr::image::HEADER_BYTES;
use flarewalk_protocol::Library;
use flarewalk_windows::describe_library;
use std::ptr::null_mut;
use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::LibraryLoader::GetModuleFileNameW;
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

#[derive(Default)]
pub struct Libraries {
    /// The count of changes at which `known` was exactly the loader's list.
    exact_at: Option<u64>,
    known: Vec<Library>,
}

impl Libraries {
    /// A library that came and went since the last list is in this one too, since a sample may be in it.
    /// Calls `end_round` with the libraries, if they have changed.
    pub fn report(&mut self, end_round: impl Fn(Option<flarewalk_protocol::Libraries>)) {
        end_round(self.if_changed());
    }

    fn if_changed(&mut self) -> Option<flarewalk_protocol::Libraries> {
        let changes = Some(loads::changes());
        (changes != self.exact_at).then_some(())?;
        let mut path = vec![0; 1 << 15];
        match modules() {
            Some(modules) => {
                self.known = modules.into_iter().filter_map(|m| look_up(m, &mut path)).collect();
                self.exact_at = changes;
            }
            // Every list starts with the program.
            None if self.known.is_empty() => return None,
            None => {}
        }
        for library in loads::take() {
            if !self.known.contains(&library) {
                self.known.push(library);
                self.exact_at = None;
            }
        }
        // Nothing tells which of two libraries had an address at the time of a sample.
        let overlap = |a: &Library, b: &Library| a.start < b.end && b.start < a.end && a != b;
        let certain = |one: &&Library| !self.known.iter().any(|other| overlap(one, other));
        let loaded = self.known.iter().filter(certain).cloned().collect();
        Some(flarewalk_protocol::Libraries { loaded, doubtful: Vec::new() })
    }
}

/// It takes no lock, and so fails if the list changes under it. The program comes first.
fn modules() -> Option<Vec<HMODULE>> {
    let mut modules = vec![null_mut(); 512];
    loop {
        let (room, mut needed) = (size_of_val(modules.as_slice()) as u32, 0);
        // SAFETY: the buffer has the size that is given.
        let listed = unsafe {
            K32EnumProcessModules(GetCurrentProcess(), modules.as_mut_ptr(), room, &mut needed)
        };
        (listed != 0).then_some(())?;
        modules.resize(needed as usize / size_of::<HMODULE>(), null_mut());
        if needed <= room {
            return Some(modules);
        }
    }
}

fn look_up(module: HMODULE, path: &mut [u16]) -> Option<Library> {
    // SAFETY: the loader looks the module up, and the buffer has the length that is given.
    let len = unsafe { GetModuleFileNameW(module, path.as_mut_ptr(), path.len() as u32) };
    let headers = super::read_memory(module as u64, HEADER_BYTES).filter(|_| len > 0)?;
    describe_library(module as u64, String::from_utf16_lossy(&path[..len as usize]), &headers)
}
