//! Builds a record of each garbage collection.
//!
//! A blocking collection runs within one suspension. A background one starts in a suspension, runs
//! beside the program while foreground collections come and go, and suspends it once more.

use super::Site;
use flarewalk_clr::events::{Event, gc_reason};
use flarewalk_recording::{Builder, Carrier, Collection, CollectionKind, Pause, ThreadId};

#[derive(Default)]
pub(crate) struct Collections {
    pub heap_bytes: Option<u64>,
    /// When a collection last told that size.
    pub sized_us: u64,
    trigger: Option<Site>,
    /// A collection has started since the trigger. A second may, in the same pause.
    triggered: bool,
    suspended_us: Option<u64>,
    /// Threads that are suspending the runtime for something other than a collection.
    other_suspenders: Vec<ThreadId>,
    running: Vec<Collection>,
    /// Ended, but waiting for statistics or for the end of the pause.
    ended: Vec<Collection>,
    before_bytes: Option<u64>,
}

impl Collections {
    pub fn fold(&mut self, out: &mut Builder, site: Site, event: &Event) {
        match *event {
            Event::GcTriggered => (self.trigger, self.triggered) = (Some(site), false),
            Event::SuspendBegin { for_gc: true } => {
                self.suspended_us = self.suspended_us.or(Some(site.time_us))
            }
            Event::SuspendBegin { for_gc: false } => self.other_suspenders.push(site.thread),
            Event::GcStart { number, generation, reason, kind } => {
                let Site { thread, stack, .. } = self.trigger.unwrap_or(site);
                self.triggered = true;
                // A background collection can tell its sizes after its end.
                self.before_bytes = None;
                let kind =
                    CollectionKind::try_from(kind as i32).unwrap_or(CollectionKind::Blocking);
                self.running.push(Collection {
                    time_us: self.suspended_us.unwrap_or(site.time_us),
                    thread,
                    stack,
                    number,
                    generation,
                    reason: gc_reason(reason).to_owned(),
                    kind: kind.into(),
                    ..Collection::default()
                });
            }
            Event::HeapHistory { before_bytes } => {
                self.before_bytes =
                    Some(self.before_bytes.unwrap_or(0).saturating_add(before_bytes));
            }
            Event::GcEnd { number, generation } => {
                let heap_before_bytes = self.before_bytes.take();
                if let Some(index) =
                    self.running.iter().position(|running| running.number == number)
                {
                    let running = self.running.remove(index);
                    let duration_us = site.time_us.saturating_sub(running.time_us);
                    self.ended.push(Collection {
                        generation,
                        duration_us,
                        heap_before_bytes,
                        ..running
                    });
                }
            }
            Event::HeapStats { ref generation_bytes, promoted_bytes } => {
                self.sized_us = site.time_us;
                self.heap_bytes =
                    Some(generation_bytes.iter().fold(0, |sum, size| size.saturating_add(sum)));
                if let Some(ended) = self.ended.last_mut() {
                    ended.generation_bytes.clone_from(generation_bytes);
                    ended.promoted_bytes = promoted_bytes;
                }
                if self.suspended_us.is_none() {
                    out.batch.collections.append(&mut self.ended);
                }
            }
            Event::RestartEnd => {
                match self.other_suspenders.iter().position(|&thread| thread == site.thread) {
                    Some(index) => drop(self.other_suspenders.swap_remove(index)),
                    None => self.end_pause(out, site.time_us),
                }
            }
            _ => {}
        }
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        self.trigger.iter_mut().for_each(|site| site.carry_over(carrier));
        carrier.record(&mut self.running);
        carrier.record(&mut self.ended);
    }

    fn end_pause(&mut self, out: &mut Builder, now_us: u64) {
        self.trigger = self.trigger.filter(|_| !self.triggered);
        let Some(time_us) = self.suspended_us.take() else { return };
        if let Some(owner) = self.ended.last_mut().or(self.running.last_mut()) {
            owner.pauses.push(Pause { time_us, duration_us: now_us.saturating_sub(time_us) });
            owner.duration_us = now_us.saturating_sub(owner.time_us);
        }
        out.batch.collections.append(&mut self.ended);
    }

    pub fn finish(&mut self, out: &mut Builder, now_us: u64) {
        self.end_pause(out, now_us);
        out.batch.collections.append(&mut self.ended);
        for running in self.running.drain(..) {
            out.batch.collections.push(Collection {
                duration_us: now_us.saturating_sub(running.time_us),
                ..running
            });
        }
    }
}
