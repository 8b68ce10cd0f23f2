//! Samples running threads with perf events, which stop nothing and signal nothing.
//!
//! Each core has one buffer. A thread gets an event on each core when it is first seen to work, and
//! the threads that it then starts inherit those. So sleepers cost no descriptor, and a program that
//! is followed from its start needs one set of events in all.

use super::records::{self, Kind, Record};
use crate::os::perf::{self, Buffer};
use flarewalk_ring::linux::now_ns;
use nix::errno::Errno;
use nix::unistd::{SysconfVar, sysconf};
use perf_event_open_sys::bindings::perf_event_attr;
use rustc_hash::FxHashMap;
use std::os::fd::OwnedFd;

/// The first is tried first. A user may lock 516 KB for each core, and `ulimit -l` besides.
const BUFFER_BYTES: [usize; 7] =
    [8 << 20, 4 << 20, 2 << 20, 1 << 20, 512 << 10, 256 << 10, 128 << 10];
const MOST_BUFFER_BYTES_IN_ALL: usize = 64 << 20;
/// A sample takes the room of its stack's limit, however short the stack. The limit is such that a
/// buffer lasts this part of a second.
const BUFFERS_PER_SECOND: usize = 25;
const STACK_BYTES: (usize, usize) = (8 << 10, 63 << 10);
/// A thread that was being started as the events were opened may have inherited only some.
const SETTLING_NS: u64 = 2_000_000;
/// When descriptors run short, events that have been silent this long are closed.
const IDLE_NS: u64 = 1_000_000_000;
/// The longest record of a library, which is mostly its path.
const MAPPING_BYTES: usize = 4096 + 256;

/// The events that were opened on one thread.
struct Group {
    process: u32,
    events: Vec<(u64, OwnedFd)>,
    /// An event that is not inherited. Without it, the kernel swaps the events of a thread and its
    /// child at a switch, and one that keeps starting children never gets to the end of a period.
    _anchor: Option<OwnedFd>,
    opened_ns: u64,
    heard_ns: u64,
    members: usize,
}

pub enum Refusal {
    /// The process is out of reach, or the thread has gone.
    Denied,
    NoDescriptors,
}

pub struct Sampler {
    buffers: Vec<(usize, Buffer)>,
    attributes: perf_event_attr,
    /// By the id of their first event.
    groups: FxHashMap<u64, Group>,
    group_of_event: FxHashMap<u64, u64>,
    /// A thread can have the events of several groups, and is sampled by this one.
    group_of_thread: FxHashMap<u32, u64>,
}

fn open_buffers() -> Result<(Vec<(usize, Buffer)>, usize), Errno> {
    let cores = sysconf(SysconfVar::_NPROCESSORS_CONF)?.unwrap_or(1) as usize;
    let mut error = Errno::ENOMEM;
    for bytes in BUFFER_BYTES
        .into_iter()
        .filter(|&bytes| bytes <= (MOST_BUFFER_BYTES_IN_ALL / cores).max(512 << 10))
    {
        let opened = (0..cores).map(|core| Buffer::open(core, bytes).map(|buffer| (core, buffer)));
        let online = opened.filter(|opened| !matches!(opened, Err(Errno::ENODEV | Errno::ENXIO)));
        match online.collect::<Result<Vec<_>, _>>() {
            Ok(buffers) if !buffers.is_empty() => return Ok((buffers, bytes)),
            opened => error = opened.err().unwrap_or(error),
        }
    }
    Err(error)
}

impl Sampler {
    /// The calling thread must outlive it.
    pub fn open(rate_hz: u32) -> Result<Self, Errno> {
        let (buffers, buffer_bytes) = open_buffers()?;
        let stack_bytes = (buffer_bytes * BUFFERS_PER_SECOND / rate_hz as usize)
            .clamp(STACK_BYTES.0, STACK_BYTES.1);
        // A little off the round figure, so that it keeps no step with a periodic program.
        let period_ns = 1_000_000_000 / u64::from(rate_hz) * 330 / 331;
        let mut attributes = records::attributes(period_ns, stack_bytes as u32 & !7);
        attributes.set_exclude_kernel((!perf::may_sample_kernel()).into());
        // From Linux 5.13. Child processes must not inherit, as they may be .NET's or outlive the recording.
        let mut inherited = attributes;
        inherited.set_inherit(1);
        inherited.set_inherit_thread(1);
        inherited.set_inherit_stat(1);
        if perf::open(inherited, 0, Some(buffers[0].0)).is_ok() {
            attributes = inherited;
        }
        let (groups, group_of_event, group_of_thread) = Default::default();
        Ok(Self { buffers, attributes, groups, group_of_event, group_of_thread })
    }

    pub fn period_ns(&self) -> u64 {
        self.attributes.sample_period
    }

    pub fn sees_kernel(&self) -> bool {
        self.attributes.exclude_kernel() == 0
    }

    pub fn covers(&self, thread: u32) -> bool {
        self.group_of_thread.contains_key(&thread)
    }

    pub fn cover(&mut self, process: u32, thread: u32) -> Result<(), Refusal> {
        let is_short = |this: &Self| {
            this.group_of_event.len() + this.groups.len() + this.buffers.len()
                >= crate::os::trace::descriptor_share()
        };
        if is_short(self) {
            let now = now_ns();
            self.close(|group| now - group.heard_ns > IDLE_NS);
        }
        if is_short(self) {
            return Err(Refusal::NoDescriptors);
        }
        let mut silent = perf::clock(0);
        silent.set_disabled(1);
        let _anchor = perf::open(silent, thread, None).ok();
        let open = |(core, buffer): &(usize, Buffer)| {
            let event = perf::open(self.attributes, thread, Some(*core))?;
            buffer.receive_from(&event)?;
            Ok((perf::id(&event)?, event))
        };
        let events: Vec<_> =
            self.buffers.iter().map(open).collect::<Result<_, Errno>>().map_err(|error| {
                if error == Errno::EMFILE { Refusal::NoDescriptors } else { Refusal::Denied }
            })?;
        let (key, now) = (events[0].0, now_ns());
        self.group_of_event.extend(events.iter().map(|(id, _)| (*id, key)));
        self.group_of_thread.insert(thread, key);
        self.groups.insert(
            key,
            Group { process, events, _anchor, opened_ns: now, heard_ns: now, members: 1 },
        );
        Ok(())
    }

    pub fn release(&mut self, process: u32) {
        self.close(|group| group.process == process);
    }

    fn close(&mut self, unwanted: impl Fn(&Group) -> bool) {
        let before = self.groups.len();
        for (_, group) in self.groups.extract_if(|_, group| unwanted(group)) {
            group.events.iter().for_each(|(id, _)| _ = self.group_of_event.remove(id));
        }
        if self.groups.len() < before {
            self.group_of_thread.retain(|_, key| self.groups.contains_key(key));
        }
    }

    /// The records since the last call, in order of time, and the time from which on a buffer was too
    /// full to tell of a library. The kernel reports that loss only with that core's next record.
    pub fn drain(&mut self) -> (Vec<Record>, Option<u64>) {
        let (mut found, mut full_ns) = (Vec::new(), Vec::new());
        for (_, buffer) in &mut self.buffers {
            let count = found.len();
            let room =
                buffer.drain(|tag, flags, bytes| found.extend(records::parse(tag, flags, bytes)));
            if room < MAPPING_BYTES {
                full_ns.push(found[count..].last().map_or(0, |record| record.time_ns));
            }
        }
        found.sort_by_key(|record| record.time_ns);
        found.retain_mut(|record| self.admit(record));
        self.close(|group| group.members == 0);
        (found, full_ns.into_iter().min())
    }

    /// Keeps track of who has which events. Returns whether the record is news of a process, whose
    /// event then stands for the whole group.
    fn admit(&mut self, record: &mut Record) -> bool {
        let Some(&key) = self.group_of_event.get(&record.event) else { return false };
        let Some(group) = self.groups.get_mut(&key) else { return false };
        record.event = key;
        let settled = record.time_ns > group.opened_ns + SETTLING_NS;
        let mut join = |thread| {
            *self.group_of_thread.entry(thread).or_insert_with(|| {
                group.members += 1;
                key
            })
        };
        match record.kind {
            Kind::Started { thread } if settled => _ = join(thread),
            Kind::Started { .. } => {}
            Kind::Sample(_) => {
                let own = join(record.thread) == key;
                group.heard_ns = if own { record.time_ns } else { group.heard_ns };
                return own;
            }
            Kind::Ended => {
                let left = self.group_of_thread.remove(&record.thread);
                left.and_then(|key| self.groups.get_mut(&key))
                    .into_iter()
                    .for_each(|group| group.members -= 1);
            }
            Kind::Mapped(_) | Kind::Executed | Kind::Counted(_) | Kind::Lost(_) => return true,
        }
        false
    }
}
