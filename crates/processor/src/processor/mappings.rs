//! Keeps a list of libraries up to date from single mappings.

use flarewalk_protocol::Library;
use std::ops::Range;

/// Returns whether the list has changed.
pub fn apply(libraries: &mut Vec<Library>, range: Range<u64>, mut new: Option<Library>) -> bool {
    let overlaps = |old: &Library| old.start < range.end && range.start < old.end;
    // A change of protection is told as a new mapping of those pages, with any neighbours that are now
    // like them. The rest of the library is still there.
    if let Some(new) = &mut new {
        for old in libraries.iter().filter(|old| overlaps(old)) {
            if (&new.path, new.bias, &new.build_id) == (&old.path, old.bias, &old.build_id) {
                (new.start, new.end) = (new.start.min(old.start), new.end.max(old.end));
            }
        }
        if libraries.contains(new) {
            return false;
        }
    }
    let before = libraries.len();
    libraries.retain(|old| !overlaps(old));
    let has_changed = new.is_some() || libraries.len() < before;
    libraries.extend(new);
    has_changed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn library(path: &str, Range { start, end }: Range<u64>) -> Library {
        Library { path: path.into(), bias: 0, start, end, build_id: Vec::new() }
    }

    #[test]
    fn a_page_of_a_library_leaves_it_whole_and_one_of_another_replaces_it() {
        let mut list = vec![library("libc.so.6", 0..1 << 20)];
        assert!(!apply(&mut list, 0..4096, Some(library("libc.so.6", 0..4096))));
        assert!(list == [library("libc.so.6", 0..1 << 20)]);
        assert!(apply(&mut list, 0..4096, Some(library("libm.so.6", 0..4096))));
        assert!(list == [library("libm.so.6", 0..4096)]);
    }

    #[test]
    fn pages_that_join_two_parts_of_a_library_leave_the_rest_of_both() {
        let mut list = vec![library("libc.so.6", 0..4096), library("libc.so.6", 4096..1 << 20)];
        assert!(apply(&mut list, 0..8192, Some(library("libc.so.6", 0..8192))));
        assert!(list == [library("libc.so.6", 0..1 << 20)]);
    }
}
