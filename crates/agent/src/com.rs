//! What the runtime loads: `DllGetClassObject`, the class factory and `ICorProfilerCallback11`.
//!
//! Both objects are static, so reference counts mean nothing. A callback's place in the table is
//! counted from `corprof.idl`.

use crate::code::modules;
use crate::events::exceptions::{self, earlier, pins};
use crate::events::{callbacks, sites};
use crate::modes::{allocations, calls, heap, patterns};
use crate::runtime::{self, Slot};
use crate::session::{self, lifecycle};
use crate::{code, events, threads};
use flarewalk_clr::hresult::{FAIL, HResult, NO_INTERFACE, OK};
use flarewalk_clr::profiling::{
    Class, Function, Guid, Info, Interface, Module, Object, Provider, Thread,
};
use flarewalk_protocol::PROFILER_CLASS;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

type This = *const c_void;

#[repr(transparent)]
struct Shared<T>(T);
// SAFETY: it holds only pointers to code and to statics that never change.
unsafe impl<T> Sync for Shared<T> {}

const NOTIFICATION_PROFILER_ID: Guid = Guid::new(0x7A1F3C52_9D64_4B0E_8F27_F1A2E3A1C0DF);
/// `IUnknown`, then `ICorProfilerCallback` 1 to 11.
const CALLBACK_IDS: [Guid; 12] = [
    Guid::new(0x00000000_0000_0000_C000_000000000046),
    Guid::new(0x176FBED1_A55C_4796_98CA_A9DA0EF883E7),
    Guid::new(0x8A8CC829_CCF2_49FE_BBAE_0F022228071A),
    Guid::new(0x4FD2ED52_7731_4B8D_9469_03D2CC3086C5),
    Guid::new(0x7B63B2E3_107D_4D48_B2F6_F61E229470D2),
    Guid::new(0x8DFBA405_8C9F_45F8_BFFA_83B14CEF78B5),
    Guid::new(0xFC13DF4B_4448_4F4F_950C_BA8D19D00C36),
    Guid::new(0xF76A2DBA_1D52_4539_866C_2AA518F9EFC3),
    Guid::new(0x5BED9B15_C079_4D47_BFE2_215A140C07E0),
    Guid::new(0x27583EC3_C8F5_482F_8052_194B8CE4705A),
    Guid::new(0xCEC5B60E_C69C_495F_87F6_84D28EE16FFB),
    Guid::new(0x42350846_AAED_47F7_B128_FD0C98881CDE),
];

static FACTORY: Shared<&[*const (); 5]> =
    Shared(&[query_factory as _, count as _, count as _, create as _, ignore as _]);
static PROFILER: Shared<&[*const (); 98]> = Shared(&CALLBACKS);

/// # Safety
/// For the runtime to call, with valid pointers.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn DllGetClassObject(class: &Guid, _: &Guid, out: &mut This) -> HResult {
    let slot = match *class {
        PROFILER_CLASS => Some(Slot::Main),
        NOTIFICATION_PROFILER_ID => Some(Slot::Notification),
        _ => None,
    };
    answer(slot.is_some_and(runtime::accept), (&raw const FACTORY).cast(), out)
}

fn answer(known: bool, object: This, out: &mut This) -> HResult {
    *out = if known { object } else { std::ptr::null() };
    if known { OK } else { NO_INTERFACE }
}

extern "system" fn query_factory(this: This, id: &Guid, out: &mut This) -> HResult {
    answer(
        *id == CALLBACK_IDS[0] || *id == Guid::new(0x00000001_0000_0000_C000_000000000046),
        this,
        out,
    )
}

extern "system" fn create(_: This, _outer: This, id: &Guid, out: &mut This) -> HResult {
    query_profiler((&raw const PROFILER).cast(), id, out)
}

extern "system" fn query_profiler(this: This, id: &Guid, out: &mut This) -> HResult {
    answer(CALLBACK_IDS.contains(id), this, out)
}

extern "system" fn count(_: This) -> u32 {
    1
}

/// Serves for every callback that is not wanted: on a 64-bit system the caller cleans up the arguments.
extern "system" fn ignore(_: This) -> HResult {
    OK
}

trait Status {
    fn status(self) -> HResult;
}

impl Status for () {
    fn status(self) -> HResult {
        OK
    }
}

impl Status for HResult {
    fn status(self) -> HResult {
        self
    }
}

macro_rules! callback_table {
    ($($slot:literal $name:ident($($argument:ident: $kind:ty),*) $body:block)*) => {
        const CALLBACKS: [*const (); 98] = {
            let mut table = [ignore as *const (); 98];
            table[0] = query_profiler as _;
            table[1] = count as _;
            table[2] = count as _;
            $(table[$slot] = $name as _;)*
            table
        };
        $(extern "system" fn $name(_: This, $($argument: $kind),*) -> HResult {
            catch_unwind(AssertUnwindSafe(|| $body)).map_or(FAIL, Status::status)
        })*
    };
}

/// # Safety
/// `start` is null, or valid for `len` items during the callback.
unsafe fn items<'a, T>(start: *const T, len: u32) -> &'a [T] {
    // SAFETY: as the caller promises.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, len as usize) } }
}

callback_table! {
    3 initialize(info: Interface) {
        // SAFETY: `runtime` gives the interface up at shutdown and detach.
        lifecycle::launched(unsafe { Info::query(info) })
    }
    4 shutdown() { lifecycle::shutdown() }
    14 module_loaded(module: Module, status: HResult) {
        if status >= 0 {
            modules::loaded(module);
        }
    }
    15 module_unloading(module: Module) {
        modules::unloading(module);
        allocations::module_unloading();
        sites::forget();
        patterns::module_unloading(module)
    }
    23 compiling(function: Function) {
        patterns::compiling(function);
        callbacks::compiling(function)
    }
    24 compiled(function: Function) {
        patterns::compiled(function);
        callbacks::compiled(function)
    }
    25 precompiled_code_wanted(function: Function, allow: &mut i32) {
        *allow = patterns::may_run_precompiled(function).into();
    }
    28 inlining(_caller: Function, callee: Function, allow: &mut i32) {
        *allow = (!patterns::matches(callee)).into();
    }
    30 thread_destroyed(thread: Thread) {
        threads::destroyed(thread);
        heap::thread_destroyed(thread);
    }
    31 thread_assigned(thread: Thread, os_thread: u32) { threads::assigned(thread, os_thread) }
    42 suspending(reason: u32) { callbacks::suspending(reason) }
    43 suspended() { earlier::suspended() }
    44 suspension_abandoned() { callbacks::abandoned() }
    46 resumed() { callbacks::resumed() }
    50 object_allocated(object: Object, class: Class) { allocations::allocated(object, class) }
    54 thrown(exception: Object) { exceptions::thrown(exception) }
    55 search_entered() {
        pins::searching();
        exceptions::searching()
    }
    56 search_left() { exceptions::searching() }
    57 filter_entered() { exceptions::filtering() }
    58 filter_left() {
        pins::searching();
        exceptions::filtering()
    }
    59 catch_found() {
        pins::search_ended();
        exceptions::catch_found()
    }
    62 unwinding(function: Function) {
        pins::search_ended();
        calls::unwinding(function)
    }
    63 unwound() { calls::unwound() }
    66 catching(function: Function, exception: Object) {
        calls::catching(function);
        exceptions::catching(function, exception)
    }
    67 caught() {
        pins::search_ended();
        exceptions::caught()
    }
    72 thread_named(thread: Thread, len: u32, name: *const u16) {
        // SAFETY: the runtime passes the name with its length.
        threads::named(thread, String::from_utf16_lossy(unsafe { items(name, len) }))
    }
    73 collection_started(len: u32, collected: *const i32, reason: u32) {
        // SAFETY: the runtime passes the flags with their count.
        callbacks::collection_started(unsafe { items(collected, len) }, reason)
    }
    75 collection_ended() { callbacks::collection_ended() }
    80 initialize_for_attach(info: Interface) {
        // SAFETY: `runtime` gives the interface up at shutdown and detach.
        lifecycle::attaching(unsafe { Info::query(info) })
    }
    81 attached() { lifecycle::attached() }
    93 dynamic_method_compiled(function: Function) { code::unloads::dynamic_method_compiled(function) }
    94 dynamic_method_unloaded(function: Function) {
        callbacks::freeing(function);
        sites::forget();
        code::unloads::dynamic_method_unloaded(function)
    }
    95 event_delivered(provider: Provider, id: u32, _version: u32, _metadata_len: u32, _metadata: This, len: u32, payload: *const u8) {
        // SAFETY: the runtime passes the payload with its length.
        let payload = unsafe { items(payload, len) };
        events::delivered(provider, id, payload, || session::current().iter().for_each(|session| session.exiting()))
    }
    97 load_as_notification_only(answer: &mut i32) {
        *answer = (runtime::slot() == Slot::Notification).into();
    }
}
