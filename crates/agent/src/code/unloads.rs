//! The runtime announces an unload before it frees anything, and a lookup in between would get an
//! id that is about to dangle. So lookups hold off announcements, and avoid what was announced.

use crate::lock;
use flarewalk_clr::profiling::Function;
use flarewalk_ring::os::current_thread;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

/// Where nothing tells of the end of a module's unload, it is taken to last this long.
const LONGEST: Duration = Duration::from_millis(200);
/// A lookup waits for an unload that is no older than this.
const USUAL: Duration = Duration::from_millis(30);

/// The dynamic methods that were announced. Every announcement takes this lock.
static FREED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
/// Each thread that is unloading a module, and since when.
static UNLOADING: Mutex<BTreeMap<u32, Instant>> = Mutex::new(BTreeMap::new());

pub fn hold() -> MutexGuard<'static, BTreeSet<u64>> {
    lock(&FREED)
}

/// The same, at a moment at which no module is being unloaded, if one comes soon.
pub fn hold_between_modules() -> Option<MutexGuard<'static, BTreeSet<u64>>> {
    let asked = Instant::now();
    loop {
        let freed = hold();
        let mut unloading = lock(&UNLOADING);
        unloading.retain(|_, since| since.elapsed() < LONGEST);
        let Some(&since) = unloading.values().min() else { return Some(freed) };
        drop((freed, unloading));
        (since.min(asked).elapsed() < USUAL).then_some(())?;
        std::thread::sleep(Duration::from_micros(200));
    }
}

pub fn module_announced() {
    let _freed = hold();
    lock(&UNLOADING).insert(current_thread(), Instant::now());
}

/// The thread that announces a module goes on to stop all others, take its code away, and resume them.
pub fn threads_resumed() {
    let mut unloading = lock(&UNLOADING);
    if !unloading.is_empty() {
        unloading.remove(&current_thread());
    }
}

pub fn dynamic_method_unloaded(function: Function) {
    hold().insert(function.get());
}

/// A new method can have the id of one that was unloaded.
pub fn dynamic_method_compiled(function: Function) {
    hold().remove(&function.get());
}

pub fn forget() {
    hold().clear();
}
