//! The profiler's side of the shared log.

use crate::os::{self, Shared};
use layout::{Log, MAGIC};
use std::io;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

pub use layout::{FirstCall, VARIABLE};

mod layout {
    include!(concat!(env!("HOOK_SOURCE"), "/src/layout.rs"));
}

pub struct SharedLog(Shared);

impl SharedLog {
    pub fn create(max_calls: u64) -> io::Result<Self> {
        let log = Self(Shared::create(size_of::<Log>())?);
        log.max_calls.store(max_calls, Relaxed);
        log.magic.store(MAGIC, Relaxed);
        Ok(log)
    }

    /// The value of [`VARIABLE`].
    pub fn place(&self) -> &str {
        &self.0.place
    }

    pub fn module_count(&self) -> usize {
        self.modules.len().min(self.module_count.load(Relaxed) as usize)
    }

    /// A module's path and stamp, once they are written.
    pub fn module(&self, index: usize) -> Option<(PathBuf, [u64; 5])> {
        let module = self.modules.get(index).filter(|module| module.ready.load(Acquire))?;
        let path = module.path.iter().map(|byte| byte.load(Relaxed)).take_while(|&byte| byte != 0);
        let stamp = module.stamp.each_ref().map(|word| word.load(Relaxed));
        Some((os::path_of(path.collect()), stamp))
    }

    pub fn first_calls(&self) -> Vec<FirstCall> {
        let entries = self.first_calls.iter().take(self.first_call_count.load(Relaxed) as usize);
        entries.map(|entry| FirstCall(entry.load(Acquire))).filter(|call| call.0 != 0).collect()
    }
}

#[allow(unsafe_code)]
impl Deref for SharedLog {
    type Target = Log;

    fn deref(&self) -> &Log {
        // SAFETY: the mapping is as big as a `Log`, lasts as long as `self`, and holds only atomics.
        unsafe { self.0.memory().cast().as_ref() }
    }
}
