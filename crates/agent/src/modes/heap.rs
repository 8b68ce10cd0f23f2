//! Takes the heap snapshot. A collection that a profiler forces ends with the runtime listing every
//! object in events, while the program is still stopped.

mod fields;
mod statics;
mod unlisted;

use crate::lock;
use crate::output::{IfFull, send, send_with_stack};
use fields::Fields;
use flarewalk_clr::events::{Event, id};
use flarewalk_clr::heap_walk::{self, Root, Static};
use flarewalk_clr::profiling::{Class, Function, Info, Thread};
use flarewalk_protocol::{HeapObject, HeapPart, Holder, Message, encode};
use flarewalk_ring::os::now_ns;
use rustc_hash::FxHashMap;
use std::sync::Mutex;

const STATICS_PER_PART: usize = 1000;

/// Present only while the agent's collection is wanted or under way. Another tool can force one too.
static WALK: Mutex<Option<Walk>> = Mutex::new(None);

/// The threads that have ended since a snapshot was asked for.
static DESTROYED: Mutex<Option<Vec<Thread>>> = Mutex::new(None);

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Running,
    Exit,
}

#[derive(Default)]
struct Walk {
    /// When the full collection that is under way began. The runtime also lists the heap after any
    /// other that slips in before it, with garbage and all.
    began_ns: Option<u64>,
    /// Known once the heap has been listed.
    pause_ns: Option<u64>,
    classes: FxHashMap<u64, u32>,
    fields: Fields,
    statics: Vec<Static>,
    /// They cannot be listed during the pause.
    threads: Vec<Thread>,
    unlisted: Vec<(u64, Holder)>,
    parts: u64,
}

impl Walk {
    fn send(&mut self, part: HeapPart) {
        send_with_stack(&Message::Heap { number: self.parts, part }, IfFull::Wait);
        self.parts += 1;
    }

    fn end_pause(&mut self) {
        if let Some(began_ns) = self.began_ns.take().filter(|_| self.parts > 0) {
            self.pause_ns = Some(now_ns() - began_ns);
        }
    }

    fn objects(&mut self, info: Info, payload: &[u8]) {
        let (mut new_classes, mut fields, mut last) = (Vec::new(), Vec::new(), 0);
        let pack = |object: heap_walk::Object| {
            let next = self.classes.len() as u32;
            let class = *self.classes.entry(object.class).or_insert_with(|| {
                // SAFETY: a live object keeps its class loaded.
                let class = unsafe { Class::new(object.class) };
                new_classes.push(info.type_id(class));
                self.fields.add_class(info, class);
                next
            });
            // SAFETY: the runtime has just listed the object, and the program stands still.
            let has_fields = unsafe { self.fields.list(info, class, &object, &mut fields) };
            let (bytes, references) = (object.bytes.next_multiple_of(8), object.references);
            let step = step(&mut last, object.address);
            HeapObject { step, bytes, class, references, has_fields }
        };
        let packed = &encode(&heap_walk::objects(payload).map(pack).collect::<Vec<_>>());
        let new_fields = self.fields.take_new();
        self.send(HeapPart::Objects { new_classes, new_fields, packed, fields: &encode(&fields) });
    }

    /// The last moment at which objects are where they were listed.
    fn find_unlisted(&mut self, info: Info) {
        let destroyed = lock(&DESTROYED);
        self.threads.retain(|thread| destroyed.as_ref().is_some_and(|gone| !gone.contains(thread)));
        self.unlisted = unlisted::find(info, self.classes.keys().copied(), &self.threads);
    }
}

pub fn thread_destroyed(thread: Thread) {
    lock(&DESTROYED).iter_mut().for_each(|destroyed| destroyed.push(thread));
}

fn step(last: &mut u64, address: u64) -> i64 {
    address.wrapping_sub(std::mem::replace(last, address)).cast_signed()
}

fn holder(info: Info, root: Root) -> Holder {
    match root {
        Root::Stack(0) => Holder::Stack(None),
        // SAFETY: the function has a frame on a stack that stands still.
        Root::Stack(id) => Holder::Stack(info.method_id(unsafe { Function::new(id) }, |told| told)),
        Root::Finalizer => Holder::Finalizer,
        Root::Handle => Holder::Handle,
        Root::PinnedHandle => Holder::PinnedHandle,
        Root::Other => Holder::Other,
    }
}

/// Sends the heap as `collect`, which forces a collection, leaves it.
pub fn snapshot<T>(info: Info, moment: Moment, collect: impl FnOnce() -> T) -> T {
    *lock(&DESTROYED) = Some(Vec::new());
    let threads = info.threads();
    *lock(&WALK) = Some(Walk { threads, ..Walk::default() });
    let collected = collect();
    *lock(&DESTROYED) = None;
    let mut walk = lock(&WALK).take().unwrap_or_default();
    // With the server GC, this thread can wake before the end of the pause is announced.
    walk.end_pause();
    if let Some(pause_ns) = walk.pause_ns {
        let mut roots = statics::name(info, std::mem::take(&mut walk.statics));
        roots.append(&mut walk.unlisted);
        for roots in roots.chunks(STATICS_PER_PART) {
            walk.send(HeapPart::Roots(roots.to_vec()));
        }
        // With no wait, this has the whole ring, and gets through when other parts did not.
        send(&Message::Heap {
            number: walk.parts,
            part: HeapPart::End { pause_ns, at_exit: moment == Moment::Exit },
        });
    }
    collected
}

pub fn has_begun() -> bool {
    lock(&WALK).as_ref().is_none_or(|walk| walk.began_ns.is_some() || walk.pause_ns.is_some())
}

pub fn collection_event(event: &Event) {
    const INDUCED: u32 = 1;
    let mut walk = lock(&WALK);
    let Some(walk) = walk.as_mut().filter(|walk| walk.pause_ns.is_none()) else { return };
    match event {
        Event::GcStart { generation: 2, reason: INDUCED, kind: 0, .. } => {
            walk.began_ns = Some(now_ns());
        }
        Event::RestartEnd => walk.end_pause(),
        _ => {}
    }
}

pub fn listed(info: Info, event: u32, payload: &[u8]) {
    let mut walk = lock(&WALK);
    let Some(walk) = walk.as_mut().filter(|walk| walk.began_ns.is_some()) else { return };
    match event {
        heap_walk::OBJECTS => walk.objects(info, payload),
        heap_walk::REFERENCES => {
            let mut last = 0;
            let steps = heap_walk::references(payload).map(|address| step(&mut last, address));
            walk.send(HeapPart::References(&encode(&steps.collect::<Vec<_>>())));
        }
        heap_walk::ROOTS => {
            let roots =
                heap_walk::roots(payload).map(|(address, root)| (address, holder(info, root)));
            walk.send(HeapPart::Roots(roots.collect()));
        }
        heap_walk::DEPENDENTS => {
            walk.send(HeapPart::Dependents(heap_walk::dependents(payload).collect()))
        }
        id::RESTART_BEGIN if walk.parts > 0 => walk.find_unlisted(info),
        heap_walk::STATICS => walk.statics.extend(heap_walk::statics(payload)),
        _ => {}
    }
}
