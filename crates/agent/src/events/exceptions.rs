//! Tells of throws and catches, by the profiler's callbacks.
//!
//! The runtime's events cost several times what a throw does. They also do not say which object,
//! spell a nested type without those around it, and from .NET 9 on leave out `throw;`.
//!
//! In a storm most throws are only counted. One that is sent is followed through its rethrows. One that
//! is not is sent after all if the search for its catch goes further than any before at its site,
//! as that of an unhandled exception must. The throw's stack is still there during that search.

pub mod earlier;
mod fields;
mod identity;
pub mod pins;

pub use fields::KNOWN_LAYOUTS;
pub use identity::{forget, objects_may_move};

use super::sites::{THROWS, Visit};
use crate::output::{IfFull, send, send_with_locals, send_with_stack};
use crate::{arch, code, os, runtime};
use fields::Fields;
use flarewalk_clr::profiling::{Class, Function, Info, Object};
use flarewalk_protocol::{Again, Exceptions, Message, Method, Throw};
use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, Ordering};

/// Further throws of one object are left to the budget.
const MOST_FOLLOWED: u32 = 64;
/// How much of its message a throw keeps while it is only counted.
const KEPT_CHARS: usize = 1024;

static RECORDING: AtomicBool = AtomicBool::new(false);
static BUDGETED: AtomicBool = AtomicBool::new(false);
static FIELDS_KNOWN: AtomicBool = AtomicBool::new(false);
static ANY_SKIPPED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static FLIGHT: RefCell<Flight> = RefCell::default();
    /// How many more times the search may enter or leave a frame before its throw is sent.
    static STEPS_LEFT: Cell<i64> = const { Cell::new(UNLIMITED) };
}

const UNLIMITED: i64 = 1 << 40;

/// A throw at a site, until its catch is found.
#[derive(Default)]
struct Search {
    visit: Option<Visit>,
    /// What `STEPS_LEFT` began with.
    steps: i64,
    /// Set while the throw is only counted.
    skipped: Option<(Class, Again)>,
    message: Vec<u16>,
}

#[derive(Default)]
struct Flight {
    search: Search,
    /// A filter runs in the middle of a search, and may throw.
    /// This is that search, with its `STEPS_LEFT` and its `awaits_catch`.
    interrupted: (Search, i64, bool),
    /// The stack pointer and the number of the outermost throw that was sent, until it is caught.
    outermost_sent: Option<(u64, u64)>,
    /// The newest throw was sent, and no catch has begun since.
    awaits_catch: bool,
    /// The code of the last catch that was told of.
    told_catch: Option<u64>,
    /// The object of the catch block that runs, and the collections up to its start.
    caught: Option<(Object, u64)>,
    /// Whether the last throw in a catch block was of the caught object.
    threw_caught: bool,
    /// A throw has found the sampling signal masked, so those that are only counted look for that too.
    leaves_handlers: bool,
}

pub fn configure(mode: Exceptions, fields_known: bool) {
    RECORDING.store(mode != Exceptions::Off, Ordering::Relaxed);
    BUDGETED.store(mode == Exceptions::Auto, Ordering::Relaxed);
    FIELDS_KNOWN.store(fields_known, Ordering::Relaxed);
    ANY_SKIPPED.store(false, Ordering::Relaxed);
}

#[inline(always)]
fn in_flight(work: impl FnOnce(&mut Flight, Info)) {
    let recording = RECORDING.load(Ordering::Relaxed) && os::is_recording();
    if let Some(info) = runtime::in_callback().filter(|_| recording) {
        let _ = FLIGHT.try_with(|flight| flight.try_borrow_mut().map(|mut it| work(&mut it, info)));
    }
}

pub fn thrown(exception: Object) {
    runtime::in_callback().inspect(|&info| pins::thrown(info, exception));
    if RECORDING.load(Ordering::Relaxed) {
        in_flight(|flight, info| flight.thrown(info, exception));
    } else {
        os::fault_handled();
    }
}

/// The search for a catch enters or leaves a frame.
#[inline]
pub fn searching() {
    if STEPS_LEFT.replace(STEPS_LEFT.get() - 1) == 0 {
        in_flight(Flight::send_late);
    }
}

pub fn catch_found() {
    in_flight(|flight, _| flight.search.end());
}

/// A filter begins or ends.
pub fn filtering() {
    in_flight(|flight, _| {
        let (search, steps_left, awaits_catch) = &mut flight.interrupted;
        std::mem::swap(&mut flight.search, search);
        std::mem::swap(&mut flight.awaits_catch, awaits_catch);
        *steps_left = STEPS_LEFT.replace(*steps_left);
    });
}

pub fn catching(function: Function, exception: Object) {
    in_flight(|flight, info| {
        flight.caught = Some((exception, identity::moves()));
        let Some((_, outermost)) = flight.outermost_sent else { return };
        let object = identity::find(info, exception, 0).map(|known| known.number);
        if std::mem::take(&mut flight.awaits_catch) || object.is_some() {
            pins::holding(info, exception, || {
                flight.told_catch = info.handler_address();
                send_catch(flight.told_catch, object, code::method(info, function));
            });
            flight.outermost_sent.take_if(|_| object.unwrap_or(0) == outermost);
        }
    });
}

/// A catch block ends. That is all that is told of one in a dynamic method.
pub fn caught() {
    in_flight(|flight, info| {
        flight.caught = None;
        if std::mem::take(&mut flight.awaits_catch) {
            let address = info.handler_address();
            if address.is_none() || address != flight.told_catch {
                send_catch(address, None, None);
            }
        }
    });
}

fn send_catch(address: Option<u64>, object: Option<u64>, method: Option<Method>) {
    let message = Message::Caught { address, object, method };
    if address.is_some() { send(&message) } else { send_with_locals(&message) }
}

impl Search {
    /// The program lives, so a search that goes this far is nothing new at its site.
    fn end(&mut self) {
        let steps = self.steps - STEPS_LEFT.replace(UNLIMITED);
        if let Some(Visit { site, frames, .. }) = self.visit.take() {
            site.closest_search.update(|closest| closest.min(2 * frames as i64 - steps));
        }
        self.skipped = None;
    }

    fn begin(&mut self, visit: Visit, skipped: Option<(Class, Again)>) {
        let usual = (2 * visit.frames as i64 - visit.site.closest_search.get()).max(0);
        self.steps = if skipped.is_some() { usual } else { UNLIMITED };
        STEPS_LEFT.set(self.steps);
        (self.visit, self.skipped) = (Some(visit), skipped);
    }
}

impl Flight {
    fn thrown(&mut self, info: Info, exception: Object) {
        self.search.end();
        self.awaits_catch = false;
        let sp = arch::capture_here().sp();
        self.outermost_sent.take_if(|&mut (outer_sp, _)| outer_sp <= sp);
        let class = info.class_of(exception).unwrap_or_default();
        // SAFETY: the runtime's layout is known, and this is the callback.
        let fields = FIELDS_KNOWN.load(Ordering::Relaxed).then(|| unsafe { Fields::of(exception) });

        let goes_on = fields.is_some_and(|it| it.has_stack_trace() || self.is_caught(exception));
        let known = goes_on.then(|| identity::find(info, exception, 1));
        let again = match known {
            Some(Some(_)) => Again::Known,
            Some(None) if ANY_SKIPPED.load(Ordering::Relaxed) => Again::AfterSkipped,
            _ => Again::No,
        };
        let is_budgeted = BUDGETED.load(Ordering::Relaxed);
        let is_followed = known.flatten().is_some_and(|known| known.throws <= MOST_FOLLOWED);
        let visit = match again {
            _ if !is_budgeted || is_followed => None,
            // Its exception is counted already, so it is of use only if it goes unhandled.
            Again::AfterSkipped => THROWS.visit_quietly(info, class.get() + again as u64),
            _ => THROWS.visit(info, class.get() + again as u64),
        };

        let mut number = None;
        if visit.as_ref().is_none_or(|visit| visit.is_picked) {
            self.leaves_handlers |= os::fault_handled();
            let known = known.unwrap_or_else(|| identity::find(info, exception, 1));
            let (object, again) = match known {
                Some(known) => (known.number, Again::Known),
                None if again == Again::AfterSkipped => (0, again),
                None => (identity::watch(info, exception).unwrap_or(0), again),
            };
            let message = fields.and_then(|fields| fields.full_message(info, class));
            let (type_id, site) = (info.type_id(class), visit.as_ref().map(Visit::mark));
            let throw = Message::Thrown(Throw { object, again, type_id, message, site });
            let is_sent = match &visit {
                Some(visit) => visit.send(&throw),
                None if is_budgeted => send_with_stack(&throw, IfFull::Drop),
                None => send_with_stack(&throw, IfFull::Wait),
            };
            number = is_sent.then_some(object);
        }
        match (number, visit) {
            (Some(number), visit) => {
                self.outermost_sent.get_or_insert((sp, number));
                self.awaits_catch = true;
                visit.into_iter().for_each(|visit| self.search.begin(visit, None));
            }
            (None, Some(visit)) => self.skip(visit, class, again, fields),
            (None, None) => {}
        }
    }

    /// Whether this is `throw caught;`. After a collection, the last such throw is the best evidence.
    fn is_caught(&mut self, exception: Object) -> bool {
        let Some((caught, moves)) = self.caught.take() else { return false };
        if moves == identity::moves() {
            self.threw_caught = caught == exception;
        }
        self.threw_caught
    }

    fn skip(&mut self, visit: Visit, class: Class, again: Again, fields: Option<Fields>) {
        if self.leaves_handlers {
            os::fault_handled();
        }
        if !ANY_SKIPPED.load(Ordering::Relaxed) {
            ANY_SKIPPED.store(true, Ordering::Relaxed);
        }
        if again != Again::AfterSkipped {
            visit.skip(1);
            visit.post();
        }
        let message = fields.as_ref().and_then(Fields::message).unwrap_or_default();
        self.search.message.clear();
        self.search.message.extend_from_slice(&message[..message.len().min(KEPT_CHARS)]);
        self.search.begin(visit, Some((class, again)));
    }

    /// The object may have moved by now, so the throw has no number.
    #[cold]
    fn send_late(&mut self, info: Info) {
        let Search { visit: Some(visit), skipped, message, .. } = &mut self.search else { return };
        let Some((class, again)) = skipped.take() else { return };
        let message = Some(String::from_utf16_lossy(message)).filter(|text| !text.is_empty());
        let type_id = info.type_id(class);
        let again = if again == Again::No { again } else { Again::AfterSkipped };
        let throw = Message::Thrown(Throw { object: 0, again, type_id, message, site: None });
        if send_with_stack(&throw, IfFull::Drop) {
            if again == Again::No {
                visit.unskip();
            }
            self.outermost_sent.get_or_insert((arch::capture_here().sp(), 0));
            self.awaits_catch = true;
        }
    }
}
