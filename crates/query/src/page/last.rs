//! Keeps the last thing built for a selection, since zooming, searching and sorting need it again.

use crate::page::wire::Selection;
use std::sync::{Arc, Mutex, PoisonError};

pub struct Last<T>(Mutex<Option<(Selection, Arc<T>)>>);

impl<T> Last<T> {
    pub fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// The lock is held during `build`, so queries that arrive together build once.
    pub fn get(&self, wanted: &Selection, build: impl FnOnce() -> T) -> Arc<T> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(selection, _)| selection != wanted);
        last.get_or_insert_with(|| (wanted.clone(), Arc::new(build()))).1.clone()
    }
}
