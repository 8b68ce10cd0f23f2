//! The code of one process as it is now, and what is known of each address in it.

use crate::access::{Access, Memory, file_reader};
use crate::arch::StackCopy;
use crate::arch::unwind_codes::Rule;
use crate::deed::Deed;
use crate::entry_points::EntryPoints;
use crate::image_cache::ImageCache;
use crate::libraries::Mapped;
use crate::managed::{Assemblies, complete};
use crate::perf_map::PerfMap;
use crate::resolved::{Exit, Handler, ResolvedAddress, Site, is_program_code};
use crate::sources::Sources;
use flarewalk_clr::names::{MethodId, TypeId};
use flarewalk_protocol::{Code, Library, Method, SourceMap};
use flarewalk_recording::{
    Builder, Carrier, Frame, FrameId, FrameKind, ModuleId, StackId, Table, TextId,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Stubs are met again and again, and each question wakes the agent. But code can come later.
const MISSES_HOLD: Duration = Duration::from_secs(1);

/// Asks a live process for code that it has not described, such as JIT code that is older than the recording.
pub type Locator = Box<dyn Fn(u64) -> Option<Code>>;

struct Compiled {
    code: Code,
    frame: FrameId,
    program_code: bool,
    /// Its addresses in `resolved`.
    cached: Vec<u64>,
}

pub struct AddressSpace {
    access: Access,
    images: ImageCache,
    locator: Option<Locator>,
    /// The addresses at which it has found nothing, since the time beside them.
    missed: RefCell<(FxHashSet<u64>, Instant)>,
    libraries: BTreeMap<u64, Mapped>,
    assemblies: Assemblies,
    compiled: BTreeMap<u64, Compiled>,
    resolved: FxHashMap<u64, Rc<ResolvedAddress>>,
    type_names: FxHashMap<TypeId, TextId>,
    perf_map: PerfMap,
    pub(crate) entry_points: EntryPoints,
    /// Every module that was loaded since the last carry-over, or at it.
    modules: Vec<ModuleId>,
}

impl AddressSpace {
    /// `memory` is the process's `/proc/PID/mem`, which serves for assemblies that have no file.
    pub fn new(
        pid: u32,
        memory: Option<File>,
        images: ImageCache,
        locator: Option<Locator>,
    ) -> Self {
        Self::with_memory(pid, memory.map(file_reader), images, locator)
    }

    /// For a system on which a process's memory is no file.
    pub fn with_memory(
        pid: u32,
        memory: Option<Memory>,
        images: ImageCache,
        locator: Option<Locator>,
    ) -> Self {
        let access = Access::new(pid, memory);
        let (libraries, assemblies, compiled, resolved, type_names, modules) = Default::default();
        Self {
            access,
            images,
            locator,
            missed: RefCell::new((FxHashSet::default(), Instant::now())),
            libraries,
            assemblies,
            compiled,
            resolved,
            type_names,
            perf_map: PerfMap::new(pid),
            entry_points: EntryPoints::default(),
            modules,
        }
    }

    pub fn modules(&self) -> &[ModuleId] {
        &self.modules
    }

    /// Takes all that is known of the code that is loaded now into a builder's new tables.
    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        self.libraries.values_mut().for_each(|mapped| mapped.carry_over(carrier));
        self.assemblies.carry_over(carrier);
        for compiled in self.compiled.values_mut() {
            compiled.frame = carrier.id(Table::Frame, compiled.frame);
        }
        self.resolved.retain(|_, resolved| {
            let Some(resolved) = Rc::get_mut(resolved) else { return false };
            resolved.culprits.take();
            for Site { frame, location } in &mut resolved.sites {
                *frame = carrier.id(Table::Frame, *frame);
                *location = location.map(|id| carrier.id(Table::Location, id));
            }
            true
        });
        self.type_names.clear();
        self.perf_map.carry_over();
        let libraries = self.libraries.values().filter_map(|mapped| mapped.record);
        self.modules = libraries.chain(self.assemblies.records()).collect();
        self.modules.sort_unstable();
        self.modules.dedup();
    }

    fn remember(&mut self, module: ModuleId) {
        if !self.modules.contains(&module) {
            self.modules.push(module);
        }
    }

    /// Replaces the set of native libraries. The first is the program itself.
    pub fn set_libraries(&mut self, out: &mut Builder, libraries: &[Library]) {
        self.keep_libraries(|old| libraries.contains(old));
        self.add_libraries(out, libraries, &[]);
    }

    /// Prepares for stacks taken while the set of libraries changed to `libraries`, at unknown
    /// moments. Both old and new ones are valid, except where one took the other's addresses,
    /// and except for the `doubtful`.
    pub fn blend_libraries(
        &mut self,
        out: &mut Builder,
        libraries: &[Library],
        doubtful: &[Library],
    ) {
        let mut gone: Vec<Library> = self
            .libraries
            .values()
            .map(|old| old.library.clone())
            .filter(|old| !libraries.contains(old))
            .collect();
        self.keep_libraries(|old| {
            let replaced =
                !libraries.contains(old) && libraries.iter().any(|new| overlap(old, new));
            !replaced && !doubtful.contains(old)
        });
        gone.extend_from_slice(doubtful);
        self.add_libraries(out, libraries, &gone);
    }

    fn keep_libraries(&mut self, keep: impl Fn(&Library) -> bool) {
        let before = self.libraries.len();
        self.libraries.retain(|_, old| keep(&old.library));
        if self.libraries.len() != before {
            self.resolved.clear();
        }
    }

    fn add_libraries(&mut self, out: &mut Builder, libraries: &[Library], avoid: &[Library]) {
        if let Some(program) = libraries.first() {
            self.access.program = program.path.as_str().into();
        }
        for (index, library) in libraries.iter().enumerate() {
            if !self.libraries.contains_key(&library.start)
                && !avoid.iter().any(|old| overlap(old, library))
            {
                let mapped = Mapped::open(out, library, index == 0, &self.access, &self.images);
                if let Some(record) = mapped.record {
                    self.remember(record);
                }
                self.libraries.insert(library.start, mapped);
            }
        }
    }

    pub fn load_module(&mut self, out: &mut Builder, module: &flarewalk_protocol::Module) {
        let record = self.assemblies.load(out, module, &self.access);
        self.remember(record);
    }

    pub fn unload_module(&mut self, module: u64) {
        self.assemblies.unload(module);
        self.compiled.retain(|_, compiled| match &compiled.code.method {
            Method::Defined(id) => {
                id.module != module && id.arguments.modules().all(|used| used != module)
            }
            Method::Named { module: owner, .. } => *owner != module,
        });
        self.resolved.clear();
        self.type_names.clear();
    }

    /// Adds JIT code in place of any that had its addresses, and returns its frame.
    pub fn add_code(&mut self, out: &mut Builder, code: Code) -> FrameId {
        let last = code.start.saturating_add(code.len.max(1).into()) - 1;
        while let Some((&start, _)) =
            self.compiled.range(..=last).next_back().filter(|(_, old)| end(&old.code) > code.start)
        {
            self.free_code(start);
        }
        let frame = self.describe(&code.method, code.edited.as_deref());
        let (program_code, frame) = (is_program_code(&frame.name), out.add_frame(frame));
        self.compiled
            .insert(code.start, Compiled { code, frame, program_code, cached: Vec::new() });
        frame
    }

    pub fn free_code(&mut self, start: u64) {
        for address in self.compiled.remove(&start).into_iter().flat_map(|freed| freed.cached) {
            self.resolved.remove(&address);
        }
    }

    /// `told` serves if the metadata has no such method.
    fn describe(&self, method: &Method, told: Option<&str>) -> Frame {
        let (module, name) = match method {
            Method::Defined(id) => match id.name(&self.assemblies) {
                Some(name) => return self.assemblies.frame(id.module, id.token, name),
                None => (
                    id.module,
                    told.map_or_else(|| format!("[method {:#010x}]", id.token), Into::into),
                ),
            },
            Method::Named { module, name } => (*module, name.clone()),
        };
        Frame {
            name,
            module: self.assemblies.record(module),
            kind: FrameKind::Managed.into(),
            ..Frame::default()
        }
    }

    /// The frame that a method's code has.
    pub fn code_frame(&self, out: &mut Builder, method: &Method) -> FrameId {
        out.add_frame(self.describe(method, None))
    }

    /// The frame under which a method's calls are counted. The steps of an async method or an
    /// iterator are no calls of it, so here they have a frame of their own.
    pub fn method_frame(&self, out: &mut Builder, method: &Method) -> FrameId {
        let mut frame = self.describe(method, None);
        if let Method::Defined(id) = method
            && let Some(part) = id.name(&self.assemblies).and_then(|name| name.part)
        {
            frame
                .definition
                .iter_mut()
                .chain([&mut frame.name])
                .for_each(|name| *name += &format!(" [{part}]"));
        }
        out.add_frame(frame)
    }

    /// Adds to what is known of code that was added before.
    pub fn map_code(&mut self, start: u64, map: SourceMap) {
        let Some(compiled) = self.compiled.get_mut(&start) else { return };
        compiled.code.map = map;
        for address in compiled.cached.drain(..) {
            self.resolved.remove(&address);
        }
    }

    /// `None` if the metadata is missing, as it is for a type from `Reflection.Emit`.
    pub fn type_name(&mut self, out: &mut Builder, id: &TypeId) -> Option<TextId> {
        if let Some(&known) = self.type_names.get(id) {
            return Some(known);
        }
        let name = out.text(&id.names(&self.assemblies).pop()??);
        self.type_names.insert(id.clone(), name);
        Some(name)
    }

    /// As the compiler named it.
    pub fn field_name(&self, module: u64, token: u32) -> Option<String> {
        self.assemblies.field_name(module, token)
    }

    /// The line that makes delegates of a method, if that is beyond doubt.
    pub fn subscription(&self, out: &mut Builder, handler: &MethodId) -> Option<StackId> {
        let mut sources = Sources { out, access: &self.access, images: &self.images };
        self.assemblies.subscription(handler, &mut sources)
    }

    pub fn memory(&self) -> Option<Memory> {
        self.access.memory.clone()
    }

    /// The function at an address.
    pub fn frame_at(&mut self, out: &mut Builder, address: u64) -> Option<FrameId> {
        self.resolve(out, address)?.sites.first().map(|site| site.frame)
    }

    /// Whether the `catch` at an address is the compiler's, which puts the exception into a task.
    pub fn catches_for_task(&mut self, out: &mut Builder, address: u64) -> bool {
        self.resolve(out, address).is_some_and(|place| place.handler == Some(Handler::ForTask))
    }

    /// The same for a `catch` whose address is unknown.
    pub fn may_catch_for_task(&self, method: &Method) -> bool {
        let Method::Defined(id) = method else { return false };
        self.assemblies.handler(Some((id.module, id.token)), true) == Handler::ForTask
    }

    /// The handler that the runtime is about to call, from the frames that keep its address. They may
    /// still hold that of a `finally`, so with no `method` it must be in a dynamic one, as those go untold.
    pub fn handler_among(
        &mut self,
        out: &mut Builder,
        locals: StackCopy,
        method: Option<&Method>,
    ) -> Option<u64> {
        let words = locals.bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let mut handlers: Vec<_> =
            words.filter(|&word| self.starts_handler_of(word, method)).collect();
        handlers.sort_by_cached_key(|&address| !self.catches_for_task(out, address));
        handlers.first().copied()
    }

    fn starts_handler_of(&self, address: u64, method: Option<&Method>) -> bool {
        let wanted = match method {
            Some(Method::Defined(id)) => Some((id.module, id.token)),
            _ => None,
        };
        let Some(start) = self.compiled_at(address) else {
            return wanted.is_some() && self.assemblies.handler_starting_at(address) == wanted;
        };
        let (code, offset) = (&self.compiled[&start].code, (address - start) as u32);
        let found = match &code.method {
            Method::Defined(id) => Some((id.module, id.token)),
            Method::Named { .. } => None,
        };
        offset > 0
            && found == wanted
            && code.funclet_at(offset).is_some_and(|it| it.offset == offset)
    }

    /// The sites of a place while it does this, if they are not its usual ones.
    pub(crate) fn culprits(
        &self,
        out: &mut Builder,
        place: &ResolvedAddress,
        deed: Deed,
    ) -> Option<Rc<[Site]>> {
        let (start, mapping) = place.mapped.filter(|_| deed != Deed::Unknown)?;
        let find = || {
            let Compiled { code, frame, .. } = self.compiled.get(&start)?;
            let mut sources = Sources { out, access: &self.access, images: &self.images };
            self.assemblies.sites_doing(code, *frame, mapping, deed, &mut sources).map(Rc::from)
        };
        place.culprits.borrow_mut().entry(deed).or_insert_with(find).clone()
    }

    fn library_at(&self, address: u64) -> Option<&Mapped> {
        self.libraries
            .range(..=address)
            .next_back()
            .map(|(_, mapped)| mapped)
            .filter(|mapped| address < mapped.library.end && mapped.record.is_some())
    }

    fn compiled_at(&self, address: u64) -> Option<u64> {
        self.compiled
            .range(..=address)
            .next_back()
            .filter(|(_, found)| address < end(&found.code))
            .map(|(&start, _)| start)
    }

    fn locate(&self, address: u64) -> Option<Code> {
        const USER_ADDRESSES: Range<u64> = 0x1_0000..crate::arch::USER_ADDRESS_END;
        let locator = self.locator.as_ref().filter(|_| USER_ADDRESSES.contains(&address))?;
        let (missed, since) = &mut *self.missed.borrow_mut();
        if since.elapsed() > MISSES_HOLD {
            (*missed, *since) = (FxHashSet::default(), Instant::now());
        }
        let ask = || locator(address).filter(|code| (code.start..end(code)).contains(&address));
        let code = (!missed.contains(&address)).then(ask).flatten();
        missed.extend(code.is_none().then_some(address));
        code
    }

    pub(crate) fn starts_native_function(&self, address: u64) -> bool {
        self.library_at(address).is_some_and(|mapped| {
            let address = address.wrapping_sub(mapped.library.bias);
            mapped
                .binary
                .as_ref()
                .is_some_and(|binary| binary.borrow_mut().function_start(address) == Some(address))
        })
    }

    /// The bytes at an address, while the process lives.
    pub(crate) fn read<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.access.memory.as_ref()?(address, &mut bytes).then_some(bytes)
    }

    pub(crate) fn is_code(&self, address: u64) -> bool {
        self.compiled_at(address).is_some()
            || self.assemblies.holds(address)
            || self.library_at(address).is_some()
            || self.perf_map.holds(address)
            || self.locate(address).is_some()
    }

    pub(crate) fn is_managed(&self) -> bool {
        self.assemblies.records().next().is_some()
    }

    /// What `resolve` has found there before, if that is managed code.
    pub(crate) fn known_managed(&self, address: u64) -> Option<Rc<ResolvedAddress>> {
        self.resolved.get(&address).filter(|it| matches!(it.exit, Exit::Managed { .. })).cloned()
    }

    /// `None` for a stub, and for an address that is not code at all.
    pub(crate) fn resolve(
        &mut self,
        out: &mut Builder,
        address: u64,
    ) -> Option<Rc<ResolvedAddress>> {
        if let Some(known) = self.resolved.get(&address) {
            return Some(known.clone());
        }
        let mut sources = Sources { out, access: &self.access, images: &self.images };
        let place = Rc::new(if let Some(mapped) = self.library_at(address) {
            mapped.resolve(address, &mut sources)
        } else if let Some(place) = self.assemblies.precompiled(address, &mut sources) {
            place
        } else if !self.is_managed() && self.compiled.is_empty() && self.locator.is_none() {
            return self.perf_map.resolve(out, address);
        } else {
            let unreadable = self.assemblies.unreadable(address, out);
            if self.compiled_at(address).is_none() {
                let Some(code) = self.locate(address) else { return unreadable.map(Rc::new) };
                self.add_code(out, code);
            }
            let start = self.compiled_at(address)?;
            let compiled = self.compiled.get_mut(&start)?;
            compiled.cached.push(address);
            let map = &mut compiled.code.map;
            if !map.instructions.is_empty() && compiled.cached.len() == 1 {
                map.mappings = complete(&map.mappings, &map.instructions);
            }
            let exit = unreadable.map(|it| it.exit).or_else(|| jit_exit(&compiled.code, address));
            let exit = exit.unwrap_or(Exit::Unknown);
            let mut sources = Sources { out, access: &self.access, images: &self.images };
            let offset = (address - start) as u32;
            let place =
                self.assemblies.compiled(&compiled.code, compiled.frame, offset, &mut sources);
            ResolvedAddress { exit, program_code: compiled.program_code, ..place }
        });
        self.resolved.insert(address, place.clone());
        Some(place)
    }
}

fn end(code: &Code) -> u64 {
    code.start.saturating_add(code.len.into())
}

fn overlap(one: &Library, other: &Library) -> bool {
    one.start < other.end && other.start < one.end
}

fn jit_exit(code: &Code, address: u64) -> Option<Exit> {
    let offset = (address - code.start) as u32;
    let funclet = code.funclet_at(offset)?;
    Some(Exit::Managed {
        rule: Rule::parse(&funclet.unwind_info, offset - funclet.offset)?,
        function: code.start..end(code),
    })
}
