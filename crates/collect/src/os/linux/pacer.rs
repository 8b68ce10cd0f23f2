//! Has perf events signal an agent's threads, more often than the kernel's tick can.
//!
//! The events are the collector's, so they take none of the program's descriptors, and end with the
//! collector. Only threads that have lately been heard from have one.

use super::perf;
use super::process::{inner_id, read};
use nix::sys::resource::{Resource, getrlimit};
use std::collections::HashMap;
use std::fs;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

const QUIET: Duration = Duration::from_secs(1);

pub(crate) struct Pacer {
    pid: u32,
    period_ns: u64,
    max_events: usize,
    /// The id here of each thread, by the id that it knows. `None` if the two are the same.
    outer_ids: Option<HashMap<u32, u32>>,
    events: HashMap<u32, (Option<OwnedFd>, Instant)>,
}

impl Pacer {
    pub fn new(pid: u32, rate_hz: u32) -> Self {
        let inner = read(pid, "status").ok().and_then(|status| inner_id(&status));
        Self {
            pid,
            period_ns: 1_000_000_000 / u64::from(rate_hz.max(1)),
            max_events: getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft as usize / 4),
            outer_ids: inner.is_some_and(|inner| inner != pid).then(HashMap::new),
            events: HashMap::new(),
        }
    }

    /// Takes the threads that the latest entries are about, or `None` if no signals are wanted.
    pub fn pace(&mut self, heard: Option<impl Iterator<Item = u32>>) {
        let now = Instant::now();
        self.events.retain(|_, (_, last)| heard.is_some() && now - *last < QUIET);
        let mut listed = false;
        for thread in heard.into_iter().flatten() {
            if let Some((event, last)) = self.events.get_mut(&thread) {
                *last = if event.is_some() { now } else { *last };
            } else if self.events.len() < self.max_events {
                let event = self.outer_id(thread, &mut listed).and_then(|id| self.open(id));
                self.events.insert(thread, (event, now));
            }
        }
    }

    fn outer_id(&mut self, thread: u32, listed: &mut bool) -> Option<u32> {
        let Some(ids) = &mut self.outer_ids else { return Some(thread) };
        if !ids.contains_key(&thread) && !std::mem::replace(listed, true) {
            let known: HashMap<_, _> = ids.drain().map(|(inner, outer)| (outer, inner)).collect();
            let tasks = fs::read_dir(format!("/proc/{}/task", self.pid)).ok()?.flatten();
            ids.extend(tasks.filter_map(|task| {
                let outer = task.file_name().to_str()?.parse().ok()?;
                let read = || {
                    inner_id(&String::from_utf8_lossy(&fs::read(task.path().join("status")).ok()?))
                };
                Some((known.get(&outer).copied().or_else(read)?, outer))
            }));
        }
        ids.get(&thread).copied()
    }

    /// The id comes from the target, so it may be that of another process's thread.
    fn open(&self, thread: u32) -> Option<OwnedFd> {
        let event = perf::open(perf::clock(self.period_ns), thread, None).ok()?;
        fs::metadata(format!("/proc/{}/task/{thread}", self.pid)).ok()?;
        perf::signal_on_overflow(&event, thread).ok().map(|()| event)
    }
}
