//! The ring into which the malloc hook writes, in all native processes of a launch.

use super::deep::Piece;
use super::event::{Entry, Stack};
use crate::os::SharedRing;
use crate::{Options, Problem, unpack};
use flarewalk_processor::Body;
use flarewalk_protocol::{BLOCKS_VARIABLE, Message, decode};
use flarewalk_ring::{Capture, Loss};
use rustc_hash::FxHashMap;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

/// An entry that stays unfinished for this long is that of a process that was killed.
const PATIENCE: Duration = Duration::from_secs(1);
/// A child is found within a few rounds. What no process has claimed by then is dropped.
const UNCLAIMED: Duration = Duration::from_millis(500);
const LONGEST_TURN: Duration = Duration::from_millis(200);

pub(crate) struct Blocks {
    ring: SharedRing,
    file: File,
    hook: OsString,
    /// When the ring was last empty, or gave an entry.
    flowed: Instant,
    waiting: FxHashMap<u32, (Instant, Vec<Entry>)>,
}

impl Blocks {
    /// `None` unless native allocations are wanted.
    pub fn open(options: &Options) -> Result<Option<Self>, Problem> {
        if !options.settings.native_allocations {
            return Ok(None);
        }
        let hook = unpack::library("malloc", options.malloc_hook)?.into_os_string();
        if hook.as_bytes().iter().any(|byte| b" :".contains(byte)) {
            return Err(Problem::NotPreloadable(hook.into()));
        }
        let made = SharedRing::create(std::process::id());
        let (ring, file) = made.map_err(Problem::doing("make the shared memory"))?;
        Ok(Some(Self { ring, file, hook, flowed: Instant::now(), waiting: FxHashMap::default() }))
    }

    pub fn variables(&self) -> Vec<(OsString, OsString)> {
        let others = std::env::var_os("LD_PRELOAD").filter(|others| !others.is_empty());
        let preload =
            Vec::from_iter(others.into_iter().chain([self.hook.clone()])).join(":".as_ref());
        let path = format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd());
        vec![("LD_PRELOAD".into(), preload), (BLOCKS_VARIABLE.into(), path.into())]
    }

    /// Empties the ring. With `is_last`, no unfinished entry is waited for.
    pub(super) fn hear(&mut self, is_last: bool) {
        self.waiting.retain(|_, (since, _)| since.elapsed() < UNCLAIMED);
        let (reader, began) = (self.ring.reader(), Instant::now());
        let mut keep = |entry: flarewalk_ring::Entry| {
            if let Some((pid, entry)) = copy(entry) {
                self.waiting.entry(pid).or_insert_with(|| (began, Vec::new())).1.push(entry);
            }
        };
        // The writers may be as fast as this.
        while began.elapsed() < LONGEST_TURN
            && reader.read(is_last || self.flowed.elapsed() > PATIENCE, &mut keep)
        {
            self.flowed = began;
        }
        if reader.ring().unread() == 0 {
            self.flowed = began;
        }
    }

    pub(super) fn take(&mut self, pid: u32) -> Vec<Entry> {
        self.waiting.remove(&pid).map(|(_, entries)| entries).unwrap_or_default()
    }

    pub(super) fn take_losses(&mut self) -> u64 {
        let ring = self.ring.reader().ring();
        ring.take_losses(Loss::Event).saturating_add(ring.take_losses(Loss::Description))
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        self.ring.reader().ring().close();
    }
}

fn copy(entry: flarewalk_ring::Entry) -> Option<(u32, Entry)> {
    let (message, capture) = (entry.message.to_vec(), entry.capture.to_vec());
    let Message::Block { process, block } = decode(&message)? else { return None };
    let stack = Capture::decode(&capture).map(|(capture, bytes)| {
        Stack::copied(capture, Piece { start: capture.stack_start(), bytes: bytes.into() })
    });
    let body = Body::Message(Message::Block { process, block });
    Some((process, Entry { thread: entry.thread, time_ns: entry.time_ns, body, stack }))
}
