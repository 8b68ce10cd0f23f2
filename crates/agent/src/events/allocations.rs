//! Passes on the allocations that the runtime samples.

use super::census;
use super::sites::{ALLOCATIONS, Visit};
use crate::modes::survivors;
use crate::output::{IfFull, send, send_with_stack};
use flarewalk_clr::events::{Allocation, id};
use flarewalk_clr::profiling::{Class, Info, Object};
use flarewalk_protocol::{Headcount, Message};

/// An object that is followed to its end has to have a stack of its own, so `track` knows no budget.
pub fn sampled(info: Info, event: u32, payload: &[u8], track: bool) {
    let Some(sample) = Allocation::parse_unnamed(event, payload) else { return };
    // SAFETY: the event is raised while the object is made, before any collection can move it.
    let (class, object) = unsafe { (Class::new(sample.type_id), Object::new(sample.address)) };
    let is_tick = event == id::ALLOCATION_TICK && sample.heap == 0;
    let counts = is_tick.then(|| census::before(info, sample.address)).flatten();
    // Objects of about one size stand for about as many bytes, so each can stand for the others.
    let size = sample.object_bytes.max(Headcount::BIG_BYTES - 1).ilog2();
    let what = sample.type_id ^ u64::from(size << 2 | sample.heap) << 48;
    let visit = if track { None } else { ALLOCATIONS.visit(info, what) };
    if counts.is_some() || visit.as_ref().is_none_or(|visit| visit.is_picked) {
        counts.into_iter().for_each(|counts| send(&Message::Census(counts)));
        let tracked = (track && sample.address != 0).then(|| survivors::track(info, object));
        let (type_id, site) = (Some(info.type_id(class)), visit.as_ref().map(Visit::mark));
        let message =
            Message::Event { id: event, payload, type_id, tracked: tracked.flatten(), site };
        let is_sent = match &visit {
            Some(visit) => visit.send(&message),
            None => send_with_stack(&message, IfFull::Drop),
        };
        if is_sent {
            return;
        }
    }
    visit.iter().for_each(|visit| visit.skip(sample.weight().round() as u64));
}
