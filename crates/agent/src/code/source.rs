//! Tells where each stretch of JIT code came from: which IL offset, of which inlined method.
//!
//! A runtime that was started with rich debug info says so in an event, just after it announces
//! the code. Any other has to be asked, and knows nothing of inlining.

use super::method_id;
use crate::output::send;
use crate::{lock, os};
use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::image::{HEADER_BYTES, Headers};
use flarewalk_clr::profiling::{Function, Info, Module};
use flarewalk_protocol::{Inlinee, Mapping, Message, Method, SourceMap};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

const RICH_DEBUG_INFO: u32 = 189;
const NODE_BYTES: usize = 20;
const MAPPING_BYTES: usize = 13;

static EVENTS_COME: AtomicBool = AtomicBool::new(false);
/// The chunks so far of an event that comes in several, by the start of the code.
static UNFINISHED: Mutex<BTreeMap<u64, Vec<u8>>> = Mutex::new(BTreeMap::new());
static HAS_PDB: Mutex<BTreeMap<u64, bool>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The function that this thread compiled last, and its code.
    static LATEST: Cell<Option<(Function, Body)>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub struct Body {
    pub start: u64,
    pub len: u32,
    pub may_be_optimized: bool,
}

impl Body {
    fn instructions(self) -> Vec<u8> {
        self.may_be_optimized
            .then(|| os::read_memory(self.start, self.len as usize))
            .flatten()
            .unwrap_or_default()
    }
}

pub fn forget_modules() {
    lock(&HAS_PDB).clear();
}

pub fn forget() {
    EVENTS_COME.store(false, Ordering::Relaxed);
    lock(&UNFINISHED).clear();
    forget_modules();
}

pub fn of_new_code(info: Info, function: Function, method: &Method, body: Body) -> SourceMap {
    LATEST.set(Some((function, body)));
    (!EVENTS_COME.load(Ordering::Relaxed))
        .then(|| ask(info, function, method, body))
        .flatten()
        .unwrap_or_default()
}

/// The runtime keeps what it works out for an answer, so it is asked only where a line can come of it.
pub fn ask(info: Info, function: Function, method: &Method, body: Body) -> Option<SourceMap> {
    let Method::Defined(id) = method else { return None };
    let known = lock(&HAS_PDB).get(&id.module).copied();
    let useful = known.unwrap_or_else(|| {
        let found = may_have_pdb(info, id.module) == Some(true);
        lock(&HAS_PDB).insert(id.module, found);
        found
    });
    let mut entries = useful.then(|| info.il_map(function, body.start))??;
    // Of those that start together, all but the last are empty.
    entries.sort_by_key(|&[_, start, end]| (start, end != start));
    let mappings = entries.iter().filter_map(|&[il, start, _]| Mapping::from_runtime(start, il, 0));
    Some(SourceMap {
        inlinees: Vec::new(),
        mappings: mappings.collect(),
        instructions: body.instructions(),
    })
}

fn may_have_pdb(info: Info, module: u64) -> Option<bool> {
    // SAFETY: the id came with a function that is alive.
    let module = info.module_info(unsafe { Module::new(module) })?;
    let headers = Headers::parse(&os::read_memory(module.base, HEADER_BYTES)?)?;
    let read = |range: Range<u32>| {
        os::read_memory(module.base + headers.offset(range.start, module.flat)?, range.len())
    };
    let pdb = headers.pdb(read)?;
    let path = Path::new(&module.path);
    Some(
        pdb.embedded.is_some()
            || !path.is_absolute()
            || path.with_file_name(pdb.file_name()).exists(),
    )
}

/// An event of the runtime's private provider.
pub fn private_event(info: Info, event: u32, payload: &[u8]) {
    if event == RICH_DEBUG_INFO {
        EVENTS_COME.store(true, Ordering::Relaxed);
        take_chunk(info, Bytes(payload));
    }
}

fn take_chunk(info: Info, mut payload: Bytes) -> Option<()> {
    const LAST: u32 = 1 << 31;
    let (_runtime, function, _versions) = (payload.u16()?, payload.u64()?, payload.take(16)?);
    let (chunk, len) = (payload.u32()?, payload.u32()?);
    let data = payload.take(len as usize)?;
    // The runtime repeats these events for code that it is about to free. Nothing announced those.
    let (_, body) = LATEST.get().filter(|(latest, _)| latest.get() == function)?;
    let start = body.start;
    let whole;
    let data = if chunk == LAST {
        data
    } else {
        let mut unfinished = lock(&UNFINISHED);
        unfinished.entry(start).or_default().extend(data);
        whole = (chunk & LAST != 0).then(|| unfinished.remove(&start))??;
        &whole
    };
    LATEST.take();
    let map = SourceMap { instructions: body.instructions(), ..parse(info, Bytes(data))? };
    send(&Message::CodeMapped { start, map });
    Some(())
}

struct Node {
    function: u64,
    call: u32,
    child: usize,
    sibling: usize,
    parent: usize,
    /// Its number in the map, once it has one.
    number: Option<u32>,
}

/// Most inlined methods get no code of their own, and those are left out.
fn parse(info: Info, mut data: Bytes) -> Option<SourceMap> {
    let (node_count, mapping_count) = (data.u32()? as usize, data.u32()? as usize);
    let node = |bytes| {
        let mut bytes = Bytes(bytes);
        let (function, call, child, sibling) =
            (bytes.u64()?, bytes.u32()?, bytes.u32()? as usize, bytes.u32()? as usize);
        Some(Node { function, call, child, sibling, parent: 0, number: None })
    };
    let mut nodes: Vec<Node> =
        data.take(node_count * NODE_BYTES)?.chunks(NODE_BYTES).map(node).collect::<Option<_>>()?;
    // The size proves the layout, on which it rests that the ids are real.
    (data.0.len() == mapping_count * MAPPING_BYTES).then_some(())?;
    nodes.first_mut()?.number = Some(0);
    for parent in 0..nodes.len() {
        let mut child = nodes[parent].child;
        for _ in 0..nodes.len() {
            let Some(node) = nodes.get_mut(child).filter(|_| child > parent) else { break };
            (node.parent, child) = (parent, node.sibling);
        }
    }
    let mut map = SourceMap::default();
    let mut entries = data
        .0
        .chunks(MAPPING_BYTES)
        .filter_map(|entry| {
            let mut entry = Bytes(entry);
            Some((entry.u32()?, entry.u32()? as usize, entry.u32()?))
        })
        .peekable();
    while let Some((il, node, offset)) = entries.next() {
        // A statement that came to no code gives way to the next.
        if entries.peek().is_none_or(|&(.., next)| next != offset) {
            let mapping = match number(info, &mut nodes, node, &mut map.inlinees) {
                Some(inlinee) => Mapping::from_runtime(offset, il, inlinee),
                None => Some(Mapping { offset, il: None, inlinee: 0 }),
            };
            map.mappings.extend(mapping);
        }
    }
    // The code of a method that takes an inlined result can pass for that of the one before it.
    let mut follows_code = vec![false; nodes.len()];
    for index in 1..nodes.len() {
        let Node { parent, number: known, .. } = nodes[index];
        if std::mem::replace(&mut follows_code[parent], known.is_some()) {
            number(info, &mut nodes, index, &mut map.inlinees);
        }
    }
    Some(map)
}

/// A node's number in `inlinees`, to which it is added after its ancestors. A stub has none.
fn number(
    info: Info,
    nodes: &mut [Node],
    index: usize,
    inlinees: &mut Vec<Inlinee>,
) -> Option<u32> {
    let &Node { function, call, parent, number: known, .. } = nodes.get(index)?;
    if known.is_none() {
        let parent = number(info, nodes, parent, inlinees)?;
        // SAFETY: a method lives at least as long as the code that it was inlined into.
        let method = method_id(info, unsafe { Function::new(function) })?;
        inlinees.push(Inlinee { method, parent, call });
        nodes[index].number = Some(inlinees.len() as u32);
    }
    nodes[index].number
}
