//! Gives the runtime's events their stacks and names.

use super::Processor;
use super::stacks::At;
use crate::entry::RawStack;
use crate::events::{Identity, Names, Site};
use crate::requests::without_request;
use crate::sites::{Picked, Settled};
use flarewalk_clr::events::Event;
use flarewalk_clr::names::TypeId;
use flarewalk_protocol::{Again, Message, Method, SiteMark, Skipped, Throw};
use flarewalk_recording::{Builder, TextId};
use flarewalk_stacks::Deed;

impl Processor {
    pub(super) fn take_event(&mut self, out: &mut Builder, at: At, message: Message) {
        if !self.state.process.runtime_events {
            return;
        }
        match message {
            Message::Event { id, payload, type_id, tracked, site } => {
                match Event::parse(id, payload) {
                    Some(Event::Allocation(sample)) => {
                        let picked = self.take_allocation(out, at, sample, type_id, tracked);
                        self.pick(out, at, site.zip(picked));
                    }
                    Some(event) => self.take_other(out, at, &event, site),
                    None => {}
                }
            }
            Message::Thrown(throw) => self.take_throw(out, at, throw),
            Message::Caught { address, object, method } => {
                self.take_catch(out, at, address, object, method.as_ref())
            }
            Message::Skipped(rows) => {
                for Skipped { thread, site, total, age_us } in rows {
                    let time_us = at.time_us.saturating_sub(age_us);
                    let skipped = self.sites.skipped(thread, site, time_us, total);
                    self.fill_in(out, skipped);
                }
            }
            Message::Census(counts) => self.take_census(out, at, counts),
            Message::Callback { event, method } => {
                let site = self.site(out, at, Deed::Unknown);
                let method = method.map(|method| self.state.space.method_frame(out, &method));
                self.events.take(out, site, &event, Names { method, ..Names::default() });
            }
            _ => {}
        }
    }

    fn pick(&mut self, out: &mut Builder, at: At, marked: Option<(SiteMark, Picked)>) {
        if let Some((mut mark, picked)) = marked {
            // One stack can have many async callers.
            mark.is_proven &= !self.stitches;
            let skipped = self.sites.pick(at.thread, at.time_us, mark, picked);
            self.fill_in(out, skipped);
        }
    }

    fn fill_in(&mut self, out: &mut Builder, skipped: Option<Settled>) {
        let Some(Settled { record, since_us }) = skipped else { return };
        match record {
            Picked::Throw(mut throws) => {
                throws.stack = without_request(out, throws.stack);
                out.batch.exceptions.push(throws);
            }
            Picked::Allocation(mut sum, kind) => {
                sum.stack = without_request(out, sum.stack);
                self.take_skipped_bytes(out, sum, kind);
                self.events.discount_collected(sum.bytes, since_us..sum.time_us);
            }
            Picked::Stack(_) => {}
        }
    }

    fn take_throw(&mut self, out: &mut Builder, at: At, throw: Throw) {
        let Throw { object, again, type_id, message, site: mark } = throw;
        let (type_name, deed) = self.making(out, Some(&type_id));
        let type_name = type_name.unwrap_or_else(|| out.text("[type without metadata]"));
        let site = self.stitched_site(
            out,
            at,
            if again == Again::No { deed.to_throw() } else { Deed::Unknown },
        );
        let identity = Identity { object, again, site: mark.map(|mark| mark.site) };
        let record = self.events.thrown(out, site, type_name, message.as_deref(), identity);
        self.pick(out, at, mark.map(|mark| (mark, Picked::Throw(record))));
    }

    fn take_catch(
        &mut self,
        out: &mut Builder,
        at: At,
        address: Option<u64>,
        object: Option<u64>,
        method: Option<&Method>,
    ) {
        let (thread, space) =
            (self.state.thread(out, at.thread, at.time_us), &mut self.state.space);
        let address = address.or_else(|| match at.stack {
            RawStack::Copied(_, locals) => space.handler_among(out, locals, method),
            _ => None,
        });
        let placed = address.and_then(|address| space.frame_at(out, address));
        let Some(catcher) = placed.or_else(|| Some(space.code_frame(out, method?))) else { return };
        let for_task = match address {
            Some(address) => space.catches_for_task(out, address),
            None => method.is_some_and(|method| space.may_catch_for_task(method)),
        };
        let picked = self.events.exceptions.caught(out, thread, object, catcher, for_task);
        picked.into_iter().for_each(|(site, it)| self.sites.caught(at.thread, site, it));
    }

    fn take_other(&mut self, out: &mut Builder, at: At, event: &Event, mark: Option<SiteMark>) {
        let locks = matches!(event, Event::ContentionStart { .. } | Event::ContentionStop);
        let deed = if locks { Deed::Locks } else { Deed::Unknown };
        let mut site = self.marked_site(out, at, deed, mark);
        site.stack = self.in_context(out, at, site.stack);
        let is_compiled = matches!(event, Event::MethodLoad(_));
        let names = Names {
            method: is_compiled.then(|| self.compiled.remove(&at.thread)).flatten(),
            borrowed_stack: matches!(at.stack, RawStack::None)
                && mark.is_some_and(|mark| !mark.is_proven),
            holder: match *event {
                Event::ContentionStart { owner, .. } => self.state.known_thread(owner),
                _ => None,
            },
            type_name: None,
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

    pub(super) fn stitched_site(&mut self, out: &mut Builder, at: At, deed: Deed) -> Site {
        let site = self.site(out, at, deed);
        Site { stack: self.in_context(out, at, site.stack), ..site }
    }
}
