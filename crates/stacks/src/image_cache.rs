//! What the address spaces of one recording share.

use crate::binary::SharedBinary;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;
use std::rc::Rc;

/// The files that were opened, by build id. Reading their tables is the collector's largest cost.
#[derive(Clone, Default)]
pub struct ImageCache {
    pub(crate) libraries: Rc<RefCell<FxHashMap<Vec<u8>, SharedBinary>>>,
    notes: Rc<RefCell<FxHashSet<String>>>,
    /// Whether the text of source files goes into the recording.
    pub embed_source: bool,
}

impl ImageCache {
    pub fn new(embed_source: bool) -> Self {
        Self { embed_source, ..Self::default() }
    }

    /// Lets go of the files that no process has loaded, once there are many.
    pub fn trim(&self) {
        const KEPT: usize = 32;
        let mut libraries = self.libraries.borrow_mut();
        if libraries.values().filter(|binary| Rc::strong_count(binary) == 1).count() > KEPT {
            libraries.retain(|_, binary| Rc::strong_count(binary) > 1);
        }
        self.notes.borrow_mut().clear();
    }

    pub(crate) fn is_news(&self, note: &str) -> bool {
        self.notes.borrow_mut().insert(note.to_owned())
    }
}
