//! Gives the runtime's events their stacks and names.

use super::Processor;
use super::stacks::At;
use crate::census::{Found, Moved, UNPLACED};
use crate::events::{Identity, Names, Site};
use flarewalk_clr::events::{self, Event};
use flarewalk_clr::names::TypeId;
use flarewalk_protocol::{Headcount, Message};
use flarewalk_recording::{Allocation, AllocationMode, Builder, EMPTY_STACK, StackId, TextId};
use flarewalk_stacks::Deed;

impl Processor {
    pub(super) fn take_event(&mut self, out: &mut Builder, at: At, message: Message) {
        if !self.state.process.runtime_events {
            return;
        }
        let thread = self.state.thread(out, at.thread, at.time_us);
        match message {
            Message::Event { id, payload, type_id, tracked } => match Event::parse(id, payload) {
                Some(Event::Thrown { message, .. }) => {
                    self.events
                        .describe_throw(out, thread, |known| known.map(Into::into).or(message))
                }
                Some(Event::Allocation(sample)) => {
                    self.take_allocation(out, at, sample, type_id, tracked)
                }
                Some(event) => self.take_other(out, at, &event, tracked),
                None => {}
            },
            Message::Thrown { object, again, type_id } => {
                let (type_name, deed) = self.making(out, type_id.as_ref());
                let type_name = type_name.unwrap_or_else(|| out.text("[type without metadata]"));
                let site = self.stitched_site(out, at, if again { Deed::Unknown } else { deed });
                self.events.thrown(out, site, type_name, Identity { object, again });
            }
            Message::Parameter(name) => self.events.describe_throw(out, thread, |message| {
                Some(format!("{} (Parameter '{name}')", message.unwrap_or_default()).trim().into())
            }),
            Message::Census(counts) => {
                let found =
                    counts.into_iter().filter_map(|Headcount { type_id, big, objects, bytes }| {
                        Some(Found {
                            kind: (self.state.space.type_name(out, &type_id)?, big),
                            objects,
                            bytes,
                        })
                    });
                self.census.counted(thread, found.collect());
                // The objects that `--live` follows are still those of the ticks.
                if self.state.process.allocation_mode() == AllocationMode::Rough && !self.live {
                    self.state.process.set_allocation_mode(AllocationMode::Sampled);
                }
            }
            Message::Callback { event, type_id, method } => {
                let (type_name, deed) = self.making(out, type_id.as_ref());
                let site = self.site(out, at, deed);
                let method = method.map(|method| self.state.space.method_frame(out, &method));
                self.events.take(
                    out,
                    site,
                    &event,
                    Names { method, type_name, ..Names::default() },
                );
            }
            _ => {}
        }
    }

    fn take_allocation(
        &mut self,
        out: &mut Builder,
        at: At,
        mut sample: events::Allocation,
        type_id: Option<TypeId>,
        tracked: Option<u64>,
    ) {
        let (seen_type, deed) = self.making(out, type_id.as_ref());
        let seen = self.stitched_site(out, at, deed);
        let (mut site, mut type_name) = (seen, seen_type);
        let kind = seen_type
            .filter(|_| sample.tick_bytes.is_some() && sample.heap == 0)
            .map(|it| (it, sample.object_bytes >= Headcount::BIG_BYTES));
        if let Some(Moved { type_name: name, object_bytes, witness }) =
            kind.and_then(|kind| self.census.correct(seen.thread, seen.stack, kind))
        {
            (site.thread, site.stack) =
                witness.unwrap_or_else(|| (seen.thread, self.maker(out, at, name)));
            (type_name, sample.object_bytes) = (Some(name), object_bytes);
        }
        self.events.take(
            out,
            site,
            &Event::Allocation(sample),
            Names { type_name, ..Names::default() },
        );
        if let Some((tracked, &told)) = tracked.zip(out.batch.allocations.last()) {
            let type_name = seen_type.unwrap_or(told.type_name);
            self.counts.track(
                tracked,
                Allocation { thread: seen.thread, stack: seen.stack, type_name, ..told },
            );
        }
    }

    /// The stack for a type that no tick falls on: this tick's, if its method allocates that type too.
    fn maker(&mut self, out: &mut Builder, at: At, type_name: TextId) -> StackId {
        let deed = Deed::makes(out.text_at(type_name)).somewhere();
        match self.stitched_site(out, at, deed).stack {
            EMPTY_STACK => out.remark(UNPLACED),
            stack => stack,
        }
    }

    fn take_other(&mut self, out: &mut Builder, at: At, event: &Event, object: Option<u64>) {
        let deed = if *event == Event::ContentionStart { Deed::Locks } else { Deed::Unknown };
        let (site, space) = (self.stitched_site(out, at, deed), &mut self.state.space);
        let names = match *event {
            Event::CatchStart { address, .. } => Names {
                method: space.frame_at(out, address),
                passed_to_task: space.catches_for_task(out, address),
                object,
                type_name: None,
            },
            Event::MethodLoad(_) => {
                Names { method: self.compiled.remove(&at.thread), ..Names::default() }
            }
            _ => Names::default(),
        };
        self.events.take(out, site, event, names);
    }

    /// The name of a type, and the deed of making an object of it.
    pub(super) fn making(
        &mut self,
        out: &mut Builder,
        id: Option<&TypeId>,
    ) -> (Option<TextId>, Deed) {
        let name = id.and_then(|id| self.state.space.type_name(out, id));
        (name, name.map_or(Deed::Unknown, |name| Deed::makes(out.text_at(name))))
    }

    fn stitched_site(&mut self, out: &mut Builder, at: At, deed: Deed) -> Site {
        let site = self.site(out, at, deed);
        Site { stack: self.stitch(out, at.thread, at.time_us, site.stack), ..site }
    }
}
