//! Tells whose event an id belongs to. Every provider numbers its events from 1.

use flarewalk_clr::events::{PRIVATE_PROVIDER, PROVIDER};
use flarewalk_clr::profiling::{Info, Provider};
use flarewalk_clr::task_events;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Known {
    Runtime,
    Private,
    Tasks,
    Pool,
    /// Such as EventPipe itself, which ends every session with an event about the process.
    Other,
}

/// Asking for a name is too slow to do for each event. These providers last as long as the runtime.
static KNOWN: [(Known, &str, AtomicU64); 4] = [
    (Known::Runtime, PROVIDER, AtomicU64::new(0)),
    (Known::Private, PRIVATE_PROVIDER, AtomicU64::new(0)),
    (Known::Tasks, task_events::PROVIDER, AtomicU64::new(0)),
    (Known::Pool, task_events::POOL_PROVIDER, AtomicU64::new(0)),
];

pub fn identify(info: Info, provider: Provider) -> Known {
    let seen = KNOWN.iter().find(|(.., id)| id.load(Ordering::Relaxed) == provider.get());
    let first_sight = || {
        let name = info.provider_name(provider)?;
        let found = KNOWN.iter().find(|(_, known, _)| *known == name)?;
        found.2.store(provider.get(), Ordering::Relaxed);
        Some(found)
    };
    seen.or_else(first_sight).map_or(Known::Other, |&(known, ..)| known)
}
