//! Keeps a list of libraries up to date from single mappings.

use flarewalk_protocol::Library;
use std::ops::Range;

/// Returns whether the list has changed.
pub fn apply(libraries: &mut Vec<Library>, range: Range<u64>, new: Option<Library>) -> bool {
    // A change of a page's protection is told as a new mapping of that page alone.
    let is_part = |new: &Library, old: &Library| {
        (&new.path, new.bias, &new.build_id) == (&old.path, old.bias, &old.build_id)
            && old.start <= new.start
            && new.end <= old.end
    };
    if new.as_ref().is_some_and(|new| libraries.iter().any(|old| is_part(new, old))) {
        return false;
    }
    let before = libraries.len();
    libraries.retain(|old| old.end <= range.start || range.end <= old.start);
    let has_changed = new.is_some() || libraries.len() < before;
    libraries.extend(new);
    has_changed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_of_a_library_leaves_it_whole_and_one_of_another_replaces_it() {
        let library = |path: &str, end| Library {
            path: path.into(),
            bias: 0,
            start: 0,
            end,
            build_id: Vec::new(),
        };
        let mut list = vec![library("libc.so.6", 1 << 20)];
        assert!(!apply(&mut list, 0..4096, Some(library("libc.so.6", 4096))));
        assert!(list == [library("libc.so.6", 1 << 20)]);
        assert!(apply(&mut list, 0..4096, Some(library("libm.so.6", 4096))));
        assert!(list == [library("libm.so.6", 4096)]);
    }
}
