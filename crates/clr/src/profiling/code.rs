//! The calls about compiled code: finding it, walking stacks of it, and hooking it.

use super::*;
use std::ops::Range;

/// A managed frame that a snapshot found.
#[derive(Clone, Copy)]
pub struct FrameSeen {
    pub pc: u64,
    pub sp: u64,
}

/// Code that the JIT calls with its own convention.
pub type Hook = unsafe extern "C" fn();
/// Decides whether a function gets hooks, and what they are passed.
pub type Mapper = unsafe extern "system" fn(Function, *mut c_void, *mut i32) -> u64;

impl Info {
    pub fn function_at(self, address: u64) -> Option<(Function, u64)> {
        let (mut function, mut version) = (Function(0), 0);
        match call!(self.0, 88, address => u64, &mut function => *mut Function, &mut version => *mut u64) {
Err(hresult::NO_INTERFACE) => call!(self.0, 7, address => u64, &mut function => *mut Function),
answer => answer,
}.ok()?;
        Some((function, version))
    }

    /// Where the code of each tier of a function lies.
    pub fn bodies(self, function: Function, version: u64) -> Vec<Range<u64>> {
        let starts = list(
            |capacity, len, starts| call!(self.0, 90, function => Function, version => u64, capacity => u32, len => *mut u32, starts => *mut u64),
        );
        let Some(starts) = starts else {
            // .NET Framework has one body for a function, and only the older call.
            let regions = list(
                |capacity, len, regions| call!(self.0, 42, function => Function, capacity => u32, len => *mut u32, regions => *mut [u64; 2]),
            );
            return regions.into_iter().flatten().map(|[start, len]| start..start + len).collect();
        };
        let body = |start: u64| {
            let (mut region, mut count) = ([0u64; 2], 0);
            call!(self.0, 92, start => u64, 1 => u32, &mut count => *mut u32, &mut region => *mut [u64; 2]).ok()?;
            Some(region[0]..region[0] + region[1])
        };
        starts.into_iter().filter(|&start| start != 0).filter_map(body).collect()
    }

    /// For the code that starts at an address: each IL offset, and where its code starts and ends.
    pub fn il_map(self, function: Function, start: u64) -> Option<Vec<[u32; 3]>> {
        list(|capacity, len, entries| {
            match call!(self.0, 91, start => u64, capacity => u32, len => *mut u32, entries => *mut [u32; 3])
            {
                Err(hresult::NO_INTERFACE) => {
                    call!(self.0, 35, function => Function, capacity => u32, len => *mut u32, entries => *mut [u32; 3])
                }
                answer => answer,
            }
        })
    }

    /// Where a method's IL is.
    pub fn il_address(self, module: Module, method: u32) -> Option<u64> {
        let mut address = 0;
        call!(self.0, 22, module => Module, method => u32, &mut address => *mut u64, null_mut() => *mut u32).ok()?;
        Some(address)
    }

    /// The module of a `DynamicMethod` or an IL stub, its name, and where its signature is.
    pub fn dynamic_name(self, function: Function) -> Option<(u64, (String, Range<u64>))> {
        let (mut module, mut signature, mut bytes) = (0, 0, 0);
        let name = text(|capacity, len, name| {
            call!(self.0, 89, function => Function, &mut module => *mut u64, &mut signature => *mut u64, &mut bytes => *mut u32,
                capacity => u32, len => *mut u32, name => *mut u16)
        })?;
        Some((module, (name, signature..signature + u64::from(bytes))))
    }

    /// The name of a method in a module from `Reflection.Emit`, and where its signature is.
    pub fn emitted_name(self, module: Module, method: u32) -> Option<(String, Range<u64>)> {
        let wanted = Guid::new(0x7DAC8207_D3AE_4C75_9B67_92801A497D44);
        let mut import = null();
        call!(self.0, 21, module => Module, 0 => u32, &wanted => *const Guid, &mut import => *mut Interface).ok()?;
        (!import.is_null()).then_some(())?;
        let (mut owner, mut signature, mut bytes, none) = (0, 0, 0, null_mut());
        let name = text(|capacity, len, name| {
            call!(import, 30, method => u32, &mut owner => *mut u32, name => *mut u16, capacity => u32, len => *mut u32,
                none => *mut u64, &mut signature => *mut u64, &mut bytes => *mut u32, none => *mut u64, none => *mut u64)
        });
        let owner = text(
            |capacity, len, name| call!(import, 12, owner => u32, name => *mut u16, capacity => u32, len => *mut u32, none => *mut u64, none => *mut u64),
        );
        let _ = call!(import, 2);
        Some((format!("{}.{}", owner?, name?), signature..signature + u64::from(bytes)))
    }

    /// Where the `catch` starts that this thread's callback is about.
    pub fn handler_address(self) -> Option<u64> {
        let mut clause = [0u64; 4];
        (call!(self.0, 56, &mut clause => *mut [u64; 4]) == Ok(hresult::OK)).then_some(clause[1])
    }

    /// Runs `work` while every managed thread is held.
    pub fn suspended<T>(self, work: impl FnOnce() -> T) -> Option<T> {
        struct Resume(Info);
        impl Drop for Resume {
            fn drop(&mut self) {
                let _ = call!(self.0.0, 98);
            }
        }
        call!(self.0, 97).ok()?;
        let _resume = Resume(self);
        Some(work())
    }

    /// The managed frames of a held thread, or of this one, leaf first.
    pub fn snapshot(self, thread: Option<Thread>) -> Option<Vec<FrameSeen>> {
        type Callback = unsafe extern "system" fn(
            u64,
            u64,
            u64,
            u32,
            *const u8,
            *mut Vec<FrameSeen>,
        ) -> HResult;
        unsafe extern "system" fn on_frame(
            function: u64,
            pc: u64,
            _: u64,
            len: u32,
            context: *const u8,
            frames: *mut Vec<FrameSeen>,
        ) -> HResult {
            const RSP_OFFSET: usize = 0x98;
            if function != 0 {
                // SAFETY: `context` is a CONTEXT of `len` bytes, and `frames` is the caller's below.
                unsafe {
                    let sp = if len as usize > RSP_OFFSET {
                        context.add(RSP_OFFSET).cast::<u64>().read_unaligned()
                    } else {
                        0
                    };
                    (*frames).push(FrameSeen { pc, sp });
                }
            }
            hresult::OK
        }
        const WITH_REGISTERS: u32 = 1;
        let mut frames = Vec::new();
        call!(self.0, 36, thread.unwrap_or_default() => Thread, on_frame => Callback, WITH_REGISTERS => u32,
            &mut frames => *mut Vec<FrameSeen>, null() => *const u8, 0 => u32).ok()?;
        Some(frames)
    }

    /// # Safety
    /// The hooks follow the JIT's convention for enter, leave and tail-call hooks.
    pub unsafe fn set_hooks(
        self,
        mapper: Mapper,
        [enter, leave, tail_call]: [Hook; 3],
    ) -> Result<(), HResult> {
        call!(self.0, 59, mapper => Mapper, null_mut() => *mut c_void)?;
        call!(self.0, 61, enter => Hook, leave => Hook, tail_call => Hook).map(drop)
    }
}
