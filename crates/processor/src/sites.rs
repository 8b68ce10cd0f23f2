//! Fills in the events that the agent sent without a stack, or only counted, from others at their site.

use crate::census::Kind;
use flarewalk_protocol::SiteMark;
use flarewalk_recording::{Allocation, Carrier, Exception, StackId};
use rustc_hash::FxHashMap;

/// The last event at a site that came with its stack.
#[derive(Clone, Copy)]
pub enum Picked {
    Stack(StackId),
    /// As it was seen. A tick that the census may take for another type has its kind.
    Allocation(Allocation, Option<Kind>),
    Throw(Exception),
}

struct Site {
    picked: Picked,
    /// Whether the other events here may have another stack or type.
    varies: bool,
    /// How much of what was skipped here is in the recording.
    settled: u64,
    /// The time up to which that is.
    settled_us: u64,
    /// The fraction of an object that rounding left over.
    fraction: f64,
}

/// What was skipped at a site from some time up to that of the record.
pub(crate) struct Settled {
    pub record: Picked,
    pub since_us: u64,
}

/// By the OS's id of the thread, and the agent's number of the site.
#[derive(Default)]
pub(crate) struct Sites(FxHashMap<u32, FxHashMap<u32, Site>>);

impl Sites {
    fn get(&mut self, thread: u32, site: u32) -> Option<&mut Site> {
        self.0.get_mut(&thread)?.get_mut(&site)
    }

    /// Returns the record of what was skipped before this event.
    pub fn pick(
        &mut self,
        thread: u32,
        time_us: u64,
        mark: SiteMark,
        picked: Picked,
    ) -> Option<Settled> {
        let sites = self.0.entry(thread).or_default();
        if mark.is_new {
            sites.remove(&mark.site);
        }
        let new = Site {
            picked,
            varies: !mark.is_proven,
            settled: 0,
            settled_us: time_us,
            fraction: 0.5,
        };
        let site = sites.entry(mark.site).or_insert(new);
        let skipped = site.settle(time_us, mark.skipped);
        (site.picked, site.varies) = (picked, !mark.is_proven);
        skipped
    }

    /// Returns the record that brings a site up to its total.
    pub fn skipped(&mut self, thread: u32, site: u32, time_us: u64, total: u64) -> Option<Settled> {
        self.get(thread, site)?.settle(time_us, total)
    }

    pub fn stack(&mut self, thread: u32, mark: SiteMark) -> Option<StackId> {
        match self.get(thread, mark.site).filter(|_| !mark.is_new)?.picked {
            Picked::Stack(stack) => Some(stack),
            Picked::Allocation(..) | Picked::Throw(_) => None,
        }
    }

    /// A throw that was picked has met its catch.
    pub fn caught(&mut self, thread: u32, site: u32, record: Exception) {
        if let Some(Site { picked: Picked::Throw(throw), .. }) = self.get(thread, site)
            && throw.time_us == record.time_us
        {
            *throw = record;
        }
    }

    pub fn end_thread(&mut self, thread: u32) {
        self.0.remove(&thread);
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        for site in self.0.values_mut().flat_map(|sites| sites.values_mut()) {
            match &mut site.picked {
                Picked::Stack(stack) => *stack = carrier.stack(*stack),
                Picked::Allocation(allocation, kind) => {
                    carrier.record(allocation);
                    kind.iter_mut().for_each(|kind| kind.0 = allocation.type_name);
                }
                Picked::Throw(throw) => carrier.record(throw),
            }
        }
    }
}

impl Site {
    fn settle(&mut self, time_us: u64, total: u64) -> Option<Settled> {
        let since_us = std::mem::replace(&mut self.settled_us, time_us);
        Some(Settled { record: self.sum(time_us, total)?, since_us })
    }

    fn sum(&mut self, time_us: u64, total: u64) -> Option<Picked> {
        let amount = total.checked_sub(self.settled).filter(|&amount| amount > 0)?;
        self.settled = total;
        let borrowed_stack = self.varies;
        match self.picked {
            Picked::Stack(_) => None,
            Picked::Throw(like) => {
                Some(Picked::Throw(Exception { time_us, counted: amount, borrowed_stack, ..like }))
            }
            Picked::Allocation(like, kind) => {
                let objects =
                    self.fraction + like.objects as f64 * amount as f64 / like.bytes.max(1) as f64;
                self.fraction = objects.fract();
                let (bytes, objects) = (amount, objects as u64);
                let sum =
                    Allocation { time_us, bytes, objects, summed: true, borrowed_stack, ..like };
                Some(Picked::Allocation(sum, kind))
            }
        }
    }
}
