//! Describes the JIT's code: where it is, which method it is, and how to unwind it.
//!
//! Code compiled during the session is described as it is made. Older code is looked up when the
//! collector first meets it, so that attaching to a large process costs nothing up front.

pub mod modules;
mod source;
pub mod unloads;

pub use source::private_event;

use crate::output::send;
use crate::{os, runtime};
use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::events::MethodCode;
use flarewalk_clr::image::{HEADER_BYTES, Headers};
use flarewalk_clr::names::MethodId;
use flarewalk_clr::profiling::{Class, Function, Info, Module};
use flarewalk_clr::signature::{Generics, SignatureReader};
use flarewalk_clr::unwind_info;
use flarewalk_protocol::{Code, Funclet, Message, Method, SourceMap, encode};
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

const MAX_ANSWERED_MAP_BYTES: usize = 48 << 10;

pub fn forget() {
    unloads::forget();
    source::forget();
}

pub fn compiled(info: Info, event: &MethodCode) {
    // SAFETY: an event's method id is its function id, and the method lives while it is compiled.
    let function = unsafe { Function::new(event.method_id) };
    unloads::dynamic_method_compiled(function);
    let method = match method_id(info, function).filter(|id| !is_emitted(info, id.module)) {
        Some(id) => Method::Defined(id),
        None => Method::Named { module: event.module_id, name: event.display_name() },
    };
    let may_be_optimized =
        !matches!(event.tier(), "unoptimized" | "tier 0" | "tier 0 instrumented");
    let body = source::Body { start: event.start, len: event.len, may_be_optimized };
    let map = source::of_new_code(info, function, &method, body);
    let edited = edited(info, &method).map(|_| event.display_name());
    let code = describe(function, method, event.start, event.len);
    send(&Message::Compiled(Code { tier: Some(event.tier().to_owned()), edited, map, ..code }));
}

pub fn locate(address: u64) -> Option<Code> {
    runtime::with(|info| {
        let freed = unloads::hold_between_modules()?;
        let (function, version) = info.function_at(address)?;
        (!freed.contains(&function.get())).then_some(())?;
        let bodies = info.bodies(function, version);
        let body = bodies.iter().find(|body| body.contains(&address))?;
        // NGen puts a method's rare paths elsewhere, and the map's offsets do not count from there.
        let is_cold = info.is_framework() && *body != bodies[0];
        let method = method(info, function)?;
        let (start, len) = (body.start, (body.end - body.start) as u32);
        let map = source::ask(
            info,
            function,
            &method,
            source::Body { start, len, may_be_optimized: true },
        );
        // An answer has to fit one message, and a name matters more than a line.
        let map = map.filter(|map| !is_cold && encode(map).len() <= MAX_ANSWERED_MAP_BYTES);
        let edited = edited(info, &method).and_then(|id| asked_name(info, id));
        Some(Code {
            edited,
            map: map.unwrap_or_default(),
            ..describe(function, method, start, len)
        })
    })?
}

/// The method, if hot reload has given it IL that is not in its assembly.
fn edited(info: Info, method: &Method) -> Option<&MethodId> {
    static HOT_RELOAD: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("DOTNET_MODIFIABLE_ASSEMBLIES").is_some());
    let (true, Method::Defined(id)) = (*HOT_RELOAD, method) else { return None };
    // SAFETY: the id came with a function that is alive.
    let module = unsafe { Module::new(id.module) };
    let base = info.module_info(module)?.base;
    let len = Headers::parse(&os::read_memory(base, HEADER_BYTES)?)?.loaded_len;
    (info.il_address(module, id.token)?.wrapping_sub(base) >= len.into()).then_some(id)
}

pub fn method(info: Info, function: Function) -> Option<Method> {
    Some(match method_id(info, function) {
        Some(id) if is_emitted(info, id.module) => {
            Method::Named { module: id.module, name: asked_name(info, &id)? }
        }
        Some(id) => Method::Defined(id),
        None => {
            let (module, name) = info.dynamic_name(function)?;
            Method::Named { module, name: with_parameters(name) }
        }
    })
}

/// Asking makes the runtime convert a module's metadata, unless that is one that can change.
fn asked_name(info: Info, id: &MethodId) -> Option<String> {
    // SAFETY: the module lives as long as its function.
    info.emitted_name(unsafe { Module::new(id.module) }, id.token).map(with_parameters)
}

/// Without an event's text, the classes among the parameters read `?`.
fn with_parameters((name, signature): (String, Range<u64>)) -> String {
    let signature = os::read_memory(signature.start, (signature.end - signature.start) as usize)
        .unwrap_or_default();
    let parameters =
        SignatureReader::new(Bytes(&signature), None, &Generics::default()).parameters();
    name + &format!("({})", parameters.map_or("?".into(), |list| list.join(", ")))
}

/// The runtime does not tell the class of shared code, which would turn `Dictionary<int, TValue>`
/// into `Dictionary<TKey, TValue>`. A function's record does: its third byte is its offset, in
/// words, in a chunk whose 24-byte header starts with the class. That is believed only after it
/// has given the right class of a function that is not shared.
fn method_id(info: Info, function: Function) -> Option<MethodId> {
    static LAYOUT_HOLDS: OnceLock<bool> = OnceLock::new();
    let from_record = || {
        let offset = *os::read_memory(function.get() + 2, 1)?.first()?;
        Bytes(&os::read_memory(function.get() - 8 * u64::from(offset) - 24, 8)?).u64()
    };
    info.method_id(function, |told| match told {
        Some(class) => {
            LAYOUT_HOLDS.get_or_init(|| from_record() == Some(class.get()));
            told
        }
        // SAFETY: the layout is proven, and the class lives as long as its function.
        None => (*LAYOUT_HOLDS.get()?).then(from_record)?.map(|class| unsafe { Class::new(class) }),
    })
}

fn is_emitted(info: Info, module: u64) -> bool {
    // SAFETY: the id came with a function that is alive.
    info.module_info(unsafe { Module::new(module) }).is_some_and(|found| found.dynamic)
}

fn describe(function: Function, method: Method, start: u64, len: u32) -> Code {
    Code {
        start,
        len,
        method,
        edited: None,
        funclets: funclets(function, start).unwrap_or_default(),
        tier: None,
        map: SourceMap::default(),
    }
}

/// A record whose length is inside it. Each read is a system call, and this one is usually enough.
struct ReadAhead {
    address: u64,
    start: Option<Vec<u8>>,
}

impl ReadAhead {
    fn at(address: u64) -> Self {
        Self { address, start: os::read_memory(address, 128) }
    }

    fn get(&self, offset: usize, len: usize) -> Option<Vec<u8>> {
        let known = self.start.as_ref().and_then(|start| start.get(offset..offset + len));
        known.map(<[u8]>::to_vec).or_else(|| os::read_memory(self.address + offset as u64, len))
    }
}

/// No API gives out the JIT's unwind data. The word before the code points to the runtime's
/// `RealCodeHeader`, in which the function id is followed by a count and that many
/// `RUNTIME_FUNCTION`s. Finding the id there proves the layout, and a wrong address cannot fault.
fn funclets(function: Function, start: u64) -> Option<Vec<Funclet>> {
    const MAX_FUNCLETS: u32 = 1 << 16;
    let header = Bytes(&os::read_memory(start.checked_sub(8)?, 8)?).u64()?;
    let record = ReadAhead::at(header);
    let fields = record.get(0, 48)?;
    let after_id = (fields
        .as_chunks()
        .0
        .iter()
        .position(|&word| u64::from_le_bytes(word) == function.get())?
        + 1)
        * 8;
    let count = Bytes::at(&fields, after_id)?.u32().filter(|&count| count <= MAX_FUNCLETS)?;
    let table = record.get(after_id + 4, count as usize * unwind_info::Function::BYTES)?;
    let first = Bytes(&table).u32()?;
    let base = start.checked_sub(first.into())?;
    let word_at = |rva: u32| Bytes(&os::read_memory(base + u64::from(rva), 4)?).u32();
    let funclet = |entry: &[u8]| {
        let entry = unwind_info::Function::parse(entry, word_at)?;
        let info = ReadAhead::at(base + u64::from(entry.unwind_info));
        Some(Funclet {
            offset: entry.code.start.checked_sub(first)?,
            len: entry.code.end.checked_sub(entry.code.start)?,
            unwind_info: unwind_info::read(|len| info.get(0, len as usize))?,
        })
    };
    table.chunks(unwind_info::Function::BYTES).map(funclet).collect()
}
