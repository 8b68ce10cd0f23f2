//! Tells of each throw and catch, and of which object.
//!
//! The runtime's events do not say which object, spell a nested type without those around it, and
//! from .NET 9 on leave out `throw;`. The profiler's callbacks, which come just before, have all that.

use crate::output::{IfFull, send, send_with_stack};
use crate::{lock, os};
use flarewalk_clr::events::Event;
use flarewalk_clr::profiling::{Class, Handle, Info, Object};
use flarewalk_protocol::Message;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

/// An exception that is thrown again after this many others counts as a new one.
const MOST_WATCHED: usize = 8192;
const MAX_PARAMETER_CHARS: u32 = 256;

struct Watched {
    last_number: u64,
    /// Each object's weak handle and its last known address, oldest first.
    handles: VecDeque<(Handle, u64)>,
    numbers: FxHashMap<u64, (u64, Handle)>,
}

/// A thread that has this lock holds up any collection, so it calls nothing that could wait for one.
static WATCHED: Mutex<Watched> = Mutex::new(Watched {
    last_number: 0,
    handles: VecDeque::new(),
    numbers: FxHashMap::with_hasher(FxBuildHasher),
});
static MOVED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static THROWING: Cell<Option<(Handle, Class)>> = const { Cell::new(None) };
    static CATCHING: Cell<Option<u64>> = const { Cell::new(None) };
}

pub fn objects_may_move() {
    MOVED.store(true, Ordering::Relaxed);
}

fn find(info: Info, object: Object) -> Option<(u64, Handle)> {
    let mut freed = Vec::new();
    let mut watched = lock(&WATCHED);
    if MOVED.swap(false, Ordering::Relaxed) {
        let Watched { handles, numbers, .. } = &mut *watched;
        let before = std::mem::take(numbers);
        handles.retain_mut(|(handle, address)| {
            let now = info.address_of(*handle).filter(|&now| now != 0).zip(before.get(address));
            match now {
                Some((now, &known)) => (*address, _) = (now, numbers.insert(now, known)),
                None => freed.push(*handle),
            }
            now.is_some()
        });
    }
    let found = watched.numbers.get(&object.get()).copied();
    drop(watched);
    freed.into_iter().for_each(|handle| info.unwatch(handle));
    found
}

fn watch(info: Info, object: Object) -> Option<(u64, Handle)> {
    let handle = info.watch(object)?;
    let mut watched = lock(&WATCHED);
    watched.last_number += 1;
    let known = (watched.last_number, handle);
    watched.numbers.insert(object.get(), known);
    watched.handles.push_back((handle, object.get()));
    if watched.handles.len() > MOST_WATCHED {
        let (oldest, address) = watched.handles.pop_front()?;
        watched.numbers.remove(&address);
        drop(watched);
        info.unwatch(oldest);
    }
    Some(known)
}

pub fn thrown(info: Info, exception: Object) {
    let (class, earlier) = (info.class_of(exception), find(info, exception));
    let known = earlier.or_else(|| watch(info, exception));
    THROWING.set(known.map(|(_, handle)| handle).zip(class));
    CATCHING.take();
    let (object, type_id) =
        (known.map_or(0, |known| known.0), class.map(|class| info.type_id(class)));
    send_with_stack(&Message::Thrown { object, again: earlier.is_some(), type_id }, IfFull::Wait);
}

/// Follows the event of a throw. An `ArgumentException` keeps its parameter apart from its message.
pub fn described(info: Info, event: Option<Event>) {
    const ABOUT_ARGUMENTS: [u32; 3] = [0x8007_0057, 0x8000_4003, 0x8013_1502];
    if let (Some(Event::Thrown { hresult, .. }), Some((handle, class))) = (event, THROWING.take())
        && ABOUT_ARGUMENTS.contains(&hresult)
        && let Some(name) = parameter(info, handle, class)
    {
        send(&Message::Parameter(name));
    }
}

/// Of the classes just below `SystemException` that use those codes, only `ArgumentException` has a field.
fn parameter(info: Info, exception: Handle, class: Class) -> Option<String> {
    let base = |class: &Class| info.module_and_base(*class)?.1;
    let classes: Vec<_> = std::iter::successors(Some(class), base).collect();
    let [.., owner, _system_exception, _exception, object] = classes[..] else { return None };
    (info.module_and_base(owner)?.0.get() == info.module_and_base(object)?.0.get()).then_some(())?;
    let [[_, offset]] = info.own_fields(owner)?[..] else { return None };
    let word =
        |address: u64| Some(u64::from_le_bytes(os::read_memory(address, 8)?.try_into().ok()?));
    let string = word(info.address_of(exception)? + u64::from(offset))?;
    let has_chars = word(word(string)?)? as u32 & 0x8000_FFFF == 0x8000_0002;
    let len = Some(word(string + 8)? as u32)
        .filter(|len| has_chars && (1..MAX_PARAMETER_CHARS).contains(len))?;
    let bytes = os::read_memory(string + 12, 2 * len as usize)?;
    let units: Vec<_> = bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).collect();
    Some(String::from_utf16_lossy(&units))
}

pub fn catching(info: Info, exception: Object) {
    CATCHING.set(find(info, exception).map(|(number, _)| number));
}

/// The exception that this thread is about to catch. No callback tells of a dynamic method's catch.
pub fn caught() -> Option<u64> {
    CATCHING.take()
}

pub fn forget() {
    let mut watched = lock(&WATCHED);
    watched.numbers = FxHashMap::default();
    let handles = std::mem::take(&mut watched.handles);
    drop(watched);
    crate::runtime::with(|info| handles.into_iter().for_each(|(handle, _)| info.unwatch(handle)));
}
