//! Which of the system's threads each managed thread is, and what the program calls it.

use super::names;
use crate::os::Tasks;
use crate::output::send_about;
use crate::{lock, runtime};
use flarewalk_clr::profiling::{Info, Thread};
use flarewalk_protocol::Message;
use std::collections::BTreeMap;
use std::sync::Mutex;

/// The OS id and name of each managed thread. Either can come first.
type Identity = (Option<u32>, Option<String>);
static MANAGED: Mutex<BTreeMap<u64, Identity>> = Mutex::new(BTreeMap::new());
/// While the runtime's threads are listed, those that have been destroyed since.
static GONE: Mutex<Option<Vec<Thread>>> = Mutex::new(None);

pub fn assigned(thread: Thread, os_thread: u32) {
    update(thread, |entry| entry.0 = Some(os_thread));
}

pub fn named(thread: Thread, name: String) {
    let os_thread =
        runtime::in_callback().and_then(|info| info.os_thread(thread)).filter(|&id| id != 0);
    update(thread, |entry| *entry = (entry.0.or(os_thread), Some(name)));
}

pub fn destroyed(thread: Thread) {
    lock(&GONE).iter_mut().for_each(|gone| gone.push(thread));
    lock(&MANAGED).remove(&thread.get());
}

fn update(thread: Thread, change: impl FnOnce(&mut Identity)) {
    let mut managed = lock(&MANAGED);
    let entry = managed.entry(thread.get()).or_default();
    change(entry);
    send_name(entry);
}

fn send_name(entry: &Identity) {
    if let (Some(os_thread), Some(name)) = entry {
        send_about(*os_thread, &Message::ThreadNamed { name: name.clone(), managed: true });
    }
}

pub fn send_names() {
    lock(&MANAGED).values().for_each(send_name);
}

pub fn forget_names() {
    lock(&MANAGED).clear();
}

pub fn runtime_id(os_thread: u32) -> Option<u64> {
    lock(&MANAGED).iter().find(|(_, entry)| entry.0 == Some(os_thread)).map(|(&thread, _)| thread)
}

/// Catches up with the threads that were started and named before the agent was loaded.
pub fn recover(info: Info, tasks: &Tasks) {
    *lock(&GONE) = Some(Vec::new());
    for thread in info.threads() {
        // The runtime frees a listed thread only after `destroyed` has returned, which this holds up.
        let gone = lock(&GONE);
        let lives = !gone.iter().flatten().any(|&other| other == thread);
        if let Some(id) = lives.then(|| info.os_thread(thread)).flatten() {
            let name = tasks.name(id).and_then(|cut| names::recover(thread.get(), &cut));
            lock(&MANAGED).entry(thread.get()).or_insert((Some(id), name));
        }
    }
    *lock(&GONE) = None;
}
