//! The calls about objects on the managed heap.

use super::*;

impl Info {
    /// The room that an object takes in the heap.
    #[inline]
    pub fn object_bytes(self, object: Object) -> u64 {
        let mut bytes = 0u64;
        let _ = call!(self.0, 80, object => Object, &mut bytes => *mut u64);
        bytes.next_multiple_of(8)
    }

    pub fn class_of(self, object: Object) -> Option<Class> {
        let mut class = Class(0);
        call!(self.0, 3, object => Object, &mut class => *mut Class).ok().map(|_| class)
    }

    /// The sizes of generations 0, 1 and 2 and of the other heaps. Needs [`mask::BASIC_GC`].
    pub fn generation_bytes(self) -> Option<Vec<u64>> {
        let ranges = list(
            |capacity, len, ranges| call!(self.0, 54, capacity => u32, len => *mut u32, ranges => *mut [u64; 4]),
        )?;
        let size = |wanted| {
            ranges
                .iter()
                .filter(|[generation, ..]| *generation as u32 == wanted)
                .map(|[_, _, len, _]| len)
                .sum()
        };
        Some((0..5).map(size).collect())
    }

    /// Objects of at least this size go to the large object heap.
    pub fn large_object_bytes(self) -> Option<u64> {
        let mut bytes = 0u32;
        call!(self.0, 95, &mut bytes => *mut u32).ok().map(|_| bytes.into())
    }

    /// Needs [`mask::BASIC_GC`].
    pub fn is_on_pinned_heap(self, object: Object) -> bool {
        let mut range = [0u64; 4];
        call!(self.0, 55, object => Object, &mut range => *mut [u64; 4]).is_ok()
            && range[0] as u32 == 4
    }

    /// A weak handle, which does not keep its object alive.
    pub fn watch(self, object: Object) -> Option<Handle> {
        self.handle(object, 1)
    }

    /// A handle that keeps its object where it is.
    pub fn pin(self, object: Object) -> Option<Handle> {
        self.handle(object, 3)
    }

    fn handle(self, object: Object, kind: u32) -> Option<Handle> {
        let mut handle = Handle(0);
        call!(self.0, 108, object => Object, kind => u32, &mut handle => *mut Handle)
            .ok()
            .map(|_| handle)
    }

    /// Where the object is now, or 0 if it was freed.
    pub fn address_of(self, handle: Handle) -> Option<u64> {
        let mut object = 0;
        call!(self.0, 110, handle => Handle, &mut object => *mut u64).ok().map(|_| object)
    }

    pub fn was_freed(self, handle: Handle) -> bool {
        self.address_of(handle) == Some(0)
    }

    /// The module of a class, and its base class.
    pub fn module_and_base(self, class: Class) -> Option<(Module, Option<Class>)> {
        let (mut module, mut base) = (Module(0), Class(0));
        call!(self.0, 41, class => Class, &mut module => *mut Module, null_mut() => *mut u32, &mut base => *mut Class,
            0 => u32, null_mut() => *mut u32, null_mut() => *mut Class).ok()?;
        Some((module, (base.0 != 0).then_some(base)))
    }

    /// The token and the offset of each instance field that a class adds to those of its base.
    pub fn own_fields(self, class: Class) -> Option<Vec<[u32; 2]>> {
        list(
            |capacity, len, fields| call!(self.0, 40, class => Class, fields => *mut [u32; 2], capacity => u32, len => *mut u32, null_mut() => *mut u32),
        )
    }

    /// The offsets of a struct's fields leave out the word that comes first in its box.
    pub fn is_struct(self, class: Class) -> bool {
        call!(self.0, 47, class => Class, &mut 0 => *mut u32).is_ok()
    }

    /// The address of a thread's own copy of a static field, if it has one.
    pub fn thread_static_place(self, class: Class, field: u32, thread: Thread) -> Option<u64> {
        let (mut domain, mut place) = (0, 0);
        call!(self.0, 48, thread => Thread, &mut domain => *mut u64).ok()?;
        call!(self.0, 68, class => Class, field => u32, domain => u64, thread => Thread, &mut place => *mut u64).ok()?;
        Some(place)
    }

    /// The method whose own code is at an address. It may be asked during a collection.
    pub fn function_of(self, address: u64) -> Option<Function> {
        let mut function = Function(0);
        call!(self.0, 7, address => u64, &mut function => *mut Function).ok()?;
        (function.0 != 0).then_some(function)
    }

    pub fn release(self, handle: Handle) {
        let _ = call!(self.0, 109, handle => Handle);
    }

    /// The class that defines a method, if the program has loaded it. This loads nothing.
    pub fn loaded_class(self, module: Module, method: u32) -> Option<Class> {
        let (mut function, mut class) = (Function(0), Class(0));
        call!(self.0, 8, module => Module, method => u32, &mut function => *mut Function).ok()?;
        (function.0 != 0).then_some(())?;
        call!(self.0, 15, function => Function, &mut class => *mut Class, null_mut() => *mut u64, null_mut() => *mut u32).ok()?;
        (class.0 != 0).then_some(class)
    }

    /// The address of a static field. Only a managed thread may ask.
    pub fn static_place(self, module: Module, class: Class, field: u32) -> Option<u64> {
        let (domain, mut place) = (self.domain_of(module)?, 0);
        call!(self.0, 50, class => Class, field => u32, domain => u64, &mut place => *mut u64)
            .ok()?;
        Some(place)
    }

    /// A full, blocking collection. It makes the calling thread a managed one.
    pub fn collect(self) -> Result<(), HResult> {
        call!(self.0, 28).map(drop)
    }
}
