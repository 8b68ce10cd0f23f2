//! Tells whether a stack runs through the libraries that are listed, or through others that have
//! taken their addresses. Without perf events, nothing announces such a change.

use super::deep::Piece;
use flarewalk_protocol::Library;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Arc, LazyLock};

static HAS_MAP_FILES: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/self/map_files").exists());

/// The libraries of one list that could be unloaded, in order of address.
#[derive(Clone, Default)]
pub struct Unloadable(Arc<[Library]>);

impl Unloadable {
    /// `list` has the program first, and the others in order of address.
    pub fn among(list: &[Library]) -> Self {
        let stays = |library: &Library| {
            let name = library.path.rsplit('/').next().unwrap_or_default();
            library.path == list[0].path
                || ["libc.so", "ld-", "linux-vdso"].iter().any(|start| name.starts_with(start))
        };
        Self(list.iter().filter(|library| !stays(library)).cloned().collect())
    }

    /// Whether those that the stack points into are where they were. The thread must stand still.
    pub fn are_in_place(&self, thread: u32, pc: u64, stack: &Piece) -> bool {
        self.touched(pc, stack).all(|Library { start, end, path, .. }| {
            match fs::read_link(format!("/proc/{thread}/map_files/{start:x}-{end:x}")) {
                Ok(link) => undeleted(&link.to_string_lossy().replace('\n', "\\012")) == path,
                Err(error) => error.kind() != ErrorKind::NotFound || !*HAS_MAP_FILES,
            }
        })
    }

    /// Whether those that the stack points into were all in an earlier list too.
    pub fn were_in(&self, earlier: &Self, pc: u64, stack: &Piece) -> bool {
        Arc::ptr_eq(&self.0, &earlier.0)
            || self.touched(pc, stack).all(|library| earlier.0.contains(library))
    }

    fn touched(&self, pc: u64, stack: &Piece) -> impl Iterator<Item = &Library> {
        let mut touched = vec![false; self.0.len()];
        let words = stack.bytes.as_chunks::<8>().0.iter().map(|word| u64::from_ne_bytes(*word));
        if let Some((first, last)) = self.0.first().zip(self.0.last()) {
            for word in words.chain([pc]).filter(|word| (first.start..last.end).contains(word)) {
                let index = self.0.partition_point(|library| library.end <= word);
                touched[index] |= self.0[index].start <= word;
            }
        }
        self.0.iter().zip(touched).filter_map(|(library, touched)| touched.then_some(library))
    }
}

pub fn undeleted(path: &str) -> &str {
    path.strip_suffix(" (deleted)").unwrap_or(path)
}
