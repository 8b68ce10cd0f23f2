//! Pins the exceptions that were thrown before the session began, for the reason that [`super::pins`] gives.
//!
//! No callback has told of them. But none can move until the runtime is next suspended, and then
//! they are all in its own lists.

use crate::{lock, os, runtime};
use flarewalk_clr::in_flight::{DESCRIPTOR, Layout};
use flarewalk_clr::profiling::{Handle, Info, Object};
use std::sync::Mutex;

struct Pin {
    thread: u64,
    address: u64,
    handle: Handle,
}

struct Earlier {
    layout: Layout,
    /// `None` until the first suspension.
    pins: Option<Vec<Pin>>,
}

static EARLIER: Mutex<Option<Earlier>> = Mutex::new(None);

fn read(address: u64, out: &mut [u8]) -> bool {
    flarewalk_ring::os::read_own_memory(address, out) == out.len()
}

/// Call it before the callbacks of exceptions are on. Returns whether those of suspensions must come on with them.
pub fn expect(info: Info) -> bool {
    let descriptor = matches!(info.runtime_version()[0], 9 | 10)
        .then(|| os::export_beside(info.code_address(), DESCRIPTOR));
    let layout = descriptor.flatten().and_then(|address| Layout::described_at(address, &read));
    layout.map(|layout| *lock(&EARLIER) = Some(Earlier { layout, pins: None })).is_some()
}

/// Every thread has stopped, and no object has moved yet.
pub fn suspended() {
    let mut earlier = lock(&EARLIER);
    let (Some(info), Some(Earlier { layout, pins })) = (runtime::in_callback(), &mut *earlier)
    else {
        return;
    };
    let Some(pins) = pins else { return *pins = Some(pin_all(info, layout)) };
    let is_over = |pin: &mut Pin| layout.exceptions(pin.thread, &read).all(|it| it != pin.address);
    pins.extract_if(.., is_over).for_each(|pin| info.release(pin.handle));
}

fn pin_all(info: Info, layout: &Layout) -> Vec<Pin> {
    let pin = |thread, address| {
        // SAFETY: a handle of the suspended runtime's holds this address.
        Some(Pin { thread, address, handle: info.pin(unsafe { Object::new(address) })? })
    };
    let of_thread = |thread| layout.exceptions(thread, &read).filter_map(move |it| pin(thread, it));
    layout.threads(&read).flat_map(of_thread).collect()
}

/// Hands over the pins that are left, and makes no more.
pub fn take() -> impl Iterator<Item = Handle> {
    let pins = lock(&EARLIER).take().and_then(|earlier| earlier.pins);
    pins.into_iter().flatten().map(|pin| pin.handle)
}
