//! `ICorProfilerInfo4` to `13`: the calls that a profiler makes into the runtime.
//!
//! A method is called by its place in the interface's table, counted from `corprof.idl`. One
//! that an older runtime lacks fails.
//! The runtime does not check ids. So each is a type of its own here, which only a callback or
//! another call gives out, and which is good until the runtime reports the unload.

#![allow(unsafe_code)]

use crate::hresult::{self, HResult};
use crate::metadata::MAX_DEPTH;
use crate::names::{MethodId, TypeId, TypePart};
use std::ffi::c_void;
use std::ptr::{null, null_mut};

/// The newest major version of .NET that the tests run on.
pub const NEWEST_TESTED: u16 = 10;

pub mod mask {
    pub const MODULE_LOADS: u64 = 0x4;
    pub const JIT_COMPILATION: u64 = 0x20;
    pub const EXCEPTIONS: u64 = 0x40;
    pub const OBJECT_ALLOCATED: u64 = 0x100;
    pub const THREADS: u64 = 0x200;
    pub const ENTER_LEAVE: u64 = 0x1000;
    pub const SUSPENDS: u64 = 0x1_0000;
    pub const CACHE_SEARCHES: u64 = 0x2_0000;
    pub const ENABLE_OBJECT_ALLOCATED: u64 = 0x80_0000;
    pub const STACK_SNAPSHOT: u64 = 0x1000_0000;
    pub const DYNAMIC_UNLOADS: u64 = 0x4 << 32;
    pub const BASIC_GC: u64 = 0x10 << 32;
    pub const EVENT_PIPE: u64 = 0x80 << 32;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guid(pub u32, pub u16, pub u16, pub [u8; 8]);

impl Guid {
    /// From its digits in the order that they are printed.
    pub const fn new(digits: u128) -> Self {
        Self(
            (digits >> 96) as u32,
            (digits >> 80) as u16,
            (digits >> 64) as u16,
            (digits as u64).to_be_bytes(),
        )
    }
}

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name(u64);

        impl $name {
            /// # Safety
            /// The runtime gave out `id` as an id of this kind, and it is still good.
            pub unsafe fn new(id: u64) -> Self {
                Self(id)
            }

            pub fn get(self) -> u64 {
                self.0
            }
        }
    )*};
}
ids!(Module, Class, Function, Thread, Object, Handle, Provider, Session);

/// Calls a method of a COM object by its place in the table. Each argument is given with its type.
macro_rules! call {
    ($object:expr, $slot:expr $(, $argument:expr => $kind:ty)*) => {{
        let Table { object, len } = $object.into();
        let status = if $slot < len {
            // SAFETY: the slot and the types are those of `corprof.idl` and `cor.h`. Pointers are to
            // locals that outlive the call, and ids are good by the terms of their types.
            unsafe {
                let method = *(*object).add($slot);
                std::mem::transmute::<*const c_void, unsafe extern "system" fn(Interface $(, $kind)*) -> HResult>(method)(object $(, $argument)*)
            }
        } else {
            hresult::NO_INTERFACE
        };
        if status >= 0 { Ok::<HResult, HResult>(status) } else { Err(status) }
    }};
}

mod code;
mod objects;

pub use code::{FrameSeen, Hook, Mapper};

/// A pointer to a COM object, whose first word points to its table of methods.
pub type Interface = *const *const *const c_void;

/// A COM object, and how many methods its table has.
#[derive(Clone, Copy)]
struct Table {
    object: Interface,
    len: usize,
}

impl From<Interface> for Table {
    /// For the interfaces that have only one version.
    fn from(object: Interface) -> Self {
        Self { object, len: usize::MAX }
    }
}

/// The versions of `ICorProfilerInfo` that add something of use, newest first, each with the length of
/// its table. The last came with .NET Framework 4.5.
const VERSIONS: [(u128, usize); 6] = [
    (0x6E6C7EE2_0701_4EC2_9D29_2E8733B66934, 111),
    (0x2F1B5152_C869_40C9_AA5F_3ABE026BD720, 99),
    (0x008170DB_F8CC_4796_9A51_DC8AA0B47012, 93),
    (0xC5AC80A6_782E_4716_8044_39598C60CFBF, 90),
    (0x07602928_CE38_4B83_81E7_74ADAF781214, 83),
    (0x0D8FDCAA_6257_47BF_B1BF_94DAC88466EE, 81),
];

pub struct ModuleInfo {
    pub path: String,
    pub base: u64,
    pub flat: bool,
    /// Built by `Reflection.Emit`.
    pub dynamic: bool,
}

#[derive(Clone, Copy)]
pub struct Info(Table);

// SAFETY: the runtime's object may be called from any thread.
unsafe impl Send for Info {}
// SAFETY: as above.
unsafe impl Sync for Info {}

impl Info {
    /// `None` if the runtime is too old.
    ///
    /// # Safety
    /// `unknown` is what the runtime passed to `Initialize` or `InitializeForAttach`. The result is
    /// not used after `Shutdown` returns, or after a detach was asked for.
    pub unsafe fn query(unknown: Interface) -> Option<Self> {
        VERSIONS.into_iter().find_map(|(id, len)| {
            let mut object = null();
            call!(unknown, 0, &Guid::new(id) => *const Guid, &mut object => *mut Interface).ok()?;
            Some(Self(Table { object, len }))
        })
    }

    /// An address in the runtime's own code.
    pub fn code_address(self) -> usize {
        // SAFETY: the object's first word points to its table, which starts with a method.
        unsafe { **self.0.object }.addr()
    }

    /// Whether [`Info::suspended`] works.
    pub fn can_suspend(self) -> bool {
        self.0.len > 98
    }

    /// Whether it can find dynamic methods, and tell of their unloading. That came with .NET Framework 4.7.
    pub fn knows_dynamic_methods(self) -> bool {
        self.0.len > 89
    }

    /// The low and high masks, as one number.
    pub fn event_mask(self) -> Result<u64, HResult> {
        let (mut low, mut high) = (0u32, 0u32);
        call!(self.0, 81, &mut low => *mut u32, &mut high => *mut u32)?;
        Ok(u64::from(high) << 32 | u64::from(low))
    }

    pub fn set_event_mask(self, mask: u64) -> Result<(), HResult> {
        match call!(self.0, 82, mask as u32 => u32, (mask >> 32) as u32 => u32) {
            Err(hresult::NO_INTERFACE) => call!(self.0, 16, mask as u32 => u32).map(drop),
            set => set.map(drop),
        }
    }

    pub fn runtime_version(self) -> [u16; 3] {
        self.runtime().1
    }

    /// Its version does not tell: .NET Core gave the same before .NET 5.
    pub fn is_framework(self) -> bool {
        const DESKTOP: u32 = 1;
        self.runtime().0 == DESKTOP
    }

    fn runtime(self) -> (u32, [u16; 3]) {
        let (mut kind, [mut major, mut minor, mut patch]) = (0, [0; 3]);
        let none = null_mut();
        let _ = call!(self.0, 67, none => *mut u16, &mut kind => *mut u32, &mut major => *mut u16, &mut minor => *mut u16,
            &mut patch => *mut u16, none => *mut u16, 0 => u32, none => *mut u16, none => *mut u16);
        (kind, [major, minor, patch])
    }

    /// The runtime looks for running callbacks after this time and twice it, and then only every 5 s.
    pub fn request_detach(self) -> Result<(), HResult> {
        const EXPECTED_MS: u32 = 300;
        call!(self.0, 58, EXPECTED_MS => u32).map(drop)
    }

    /// Starts to deliver the providers' events with these keywords, at the verbose level, to
    /// `EventPipeEventDelivered`. `told` is one more provider, with arguments such as `key=value`.
    pub fn start_events(
        self,
        providers: &[(&str, u64)],
        told: Option<[&str; 2]>,
    ) -> Result<Session, HResult> {
        #[repr(C)]
        struct Config(*const u16, u64, u32, *const u16);
        let wide = |name: &str| name.encode_utf16().chain([0]).collect::<Vec<u16>>();
        let named: Vec<_> =
            providers.iter().map(|&(name, keywords)| (wide(name), keywords)).collect();
        let told = told.map(|texts| texts.map(wide));
        let configs: Vec<_> = named
            .iter()
            .map(|(name, keywords)| Config(name.as_ptr(), *keywords, 5, null()))
            .chain(
                told.iter()
                    .map(|[name, arguments]| Config(name.as_ptr(), 0, 5, arguments.as_ptr())),
            )
            .collect();
        let mut session = Session(0);
        call!(self.0, 101, configs.len() as u32 => u32, configs.as_ptr() => *const Config, 0 => i32,
            &mut session => *mut Session)?;
        if session.0 == 0 { Err(hresult::FAIL) } else { Ok(session) }
    }

    pub fn provider_name(self, provider: Provider) -> Option<String> {
        text(
            |capacity, len, name| call!(self.0, 105, provider => Provider, capacity => u32, len => *mut u32, name => *mut u16),
        )
    }

    pub fn stop_events(self, session: Session) {
        let _ = call!(self.0, 103, session => Session);
    }

    pub fn modules(self) -> Vec<Module> {
        self.enumerate(66).map(Module).collect()
    }

    pub fn threads(self) -> Vec<Thread> {
        self.enumerate(71).map(Thread).collect()
    }

    fn enumerate(self, slot: usize) -> impl Iterator<Item = u64> {
        let mut ids = Vec::new();
        let mut list = null();
        if call!(self.0, slot, &mut list => *mut Interface).is_ok() {
            let mut id = 0;
            while call!(list, 7, 1 => u32, &mut id => *mut u64, null_mut() => *mut u32)
                == Ok(hresult::OK)
            {
                ids.push(id);
            }
            let _ = call!(list, 2);
        }
        ids.into_iter()
    }

    /// Whether the calling thread may be a managed one. A signal handler can ask.
    pub fn knows_this_thread(self) -> bool {
        call!(self.0, 13, &mut 0 => *mut u64) != Err(hresult::NOT_MANAGED_THREAD)
    }

    pub fn os_thread(self, thread: Thread) -> Option<u32> {
        let mut id = 0;
        call!(self.0, 12, thread => Thread, &mut id => *mut u32).ok().map(|_| id)
    }

    pub fn module_info(self, module: Module) -> Option<ModuleInfo> {
        let (mut base, mut flags) = (0, 0);
        let path = text(|capacity, len, path| {
            call!(self.0, 70, module => Module, &mut base => *mut u64, capacity => u32, len => *mut u32,
                path => *mut u16, null_mut() => *mut u64, &mut flags => *mut u32)
        })?;
        Some(ModuleInfo { path, base, flat: flags & 0x20 != 0, dynamic: flags & 0x4 != 0 })
    }

    fn domain_of(self, module: Module) -> Option<u64> {
        let (mut domain, mut count) = (0, 0);
        call!(self.0, 69, module => Module, 1 => u32, &mut count => *mut u32, &mut domain => *mut u64).ok()?;
        (count > 0).then_some(domain)
    }

    /// The name of the app domain that holds a module.
    pub fn app_domain(self, module: Module) -> Option<String> {
        let domain = self.domain_of(module)?;
        text(
            |capacity, len, name| call!(self.0, 25, domain => u64, capacity => u32, len => *mut u32, name => *mut u16, null_mut() => *mut u64),
        )
    }

    pub fn type_id(self, class: Class) -> TypeId {
        let mut id = TypeId::default();
        self.push_type(class, &mut id, 0);
        id
    }

    fn push_type(self, class: Class, id: &mut TypeId, depth: usize) {
        let (mut kind, mut element, mut rank) = (0, Class(0), 0);
        if class.0 == 0 || depth >= MAX_DEPTH || id.0.len() > 1024 {
            id.0.push(TypePart::Unknown);
        } else if call!(self.0, 11, class => Class, &mut kind => *mut u32, &mut element => *mut Class, &mut rank => *mut u32)
            == Ok(hresult::OK)
        {
            id.0.push(TypePart::Array { rank });
            self.push_type(element, id, depth + 1);
        } else if let Some((module, token, arguments)) = self.class_info(class) {
            id.0.push(TypePart::Defined { module, token, arguments: arguments.len() as u32 });
            arguments.into_iter().for_each(|argument| self.push_type(argument, id, depth + 1));
        } else {
            id.0.push(TypePart::Unknown);
        }
    }

    fn class_info(self, class: Class) -> Option<(u64, u32, Vec<Class>)> {
        let (mut module, mut token) = (0, 0);
        let arguments = list(|capacity, len, arguments| {
            call!(self.0, 41, class => Class, &mut module => *mut u64, &mut token => *mut u32, null_mut() => *mut Class,
                capacity => u32, len => *mut u32, arguments => *mut Class)
        })?;
        Some((module, token, arguments))
    }

    /// `None` for a method without metadata. The runtime does not tell the class of shared code,
    /// so `complete` has the last word on it.
    pub fn method_id(
        self,
        function: Function,
        complete: impl FnOnce(Option<Class>) -> Option<Class>,
    ) -> Option<MethodId> {
        let (mut class, mut module, mut token) = (Class(0), 0, 0);
        let own = list(|capacity, len, arguments| {
            call!(self.0, 38, function => Function, 0 => u64, &mut class => *mut Class, &mut module => *mut u64,
                &mut token => *mut u32, capacity => u32, len => *mut u32, arguments => *mut Class)
        })?;
        (token & 0xFF_FFFF != 0).then_some(())?;
        let class = complete((class.0 != 0).then_some(class));
        let inherited = class
            .and_then(|class| self.class_info(class))
            .map(|(_, _, arguments)| arguments)
            .unwrap_or_default();
        let mut arguments = TypeId::default();
        inherited
            .into_iter()
            .chain(own)
            .for_each(|argument| self.push_type(argument, &mut arguments, 0));
        Some(MethodId { module, token, arguments })
    }
}

/// The result of a call that takes a capacity, a place for the length, and a buffer.
fn list<T: Copy + Default>(
    mut fill: impl FnMut(u32, *mut u32, *mut T) -> Result<HResult, HResult>,
) -> Option<Vec<T>> {
    let mut items = vec![T::default(); 16];
    loop {
        let (capacity, mut len) = (items.len() as u32, 0);
        let filled = fill(capacity, &mut len, items.as_mut_ptr());
        // Some calls report the length that they need, and others only the length that they used.
        if len < capacity {
            items.truncate(len as usize);
            return filled.ok().map(|_| items);
        }
        items.resize(len as usize * 2, T::default());
    }
}

fn text(fill: impl FnMut(u32, *mut u32, *mut u16) -> Result<HResult, HResult>) -> Option<String> {
    list(fill).map(|units| String::from_utf16_lossy(&units).trim_end_matches('\0').to_owned())
}
