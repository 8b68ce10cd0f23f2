//! The dictionary of one request. Entry 0 of each table is its zero, and no entry is there twice or unused.

use super::message::*;
use crate::printable;
use flarewalk_query::{Label, Tree};
use flarewalk_recording::{self as recording, FrameKind, Recording};
use indexmap::IndexSet;
use prost::Message;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::Hash;

struct Table<T> {
    entries: IndexSet<T, FxBuildHasher>,
    bytes: usize,
}

impl<T: Default + Eq + Hash + Message> Default for Table<T> {
    fn default() -> Self {
        Self { entries: IndexSet::from_iter([T::default()]), bytes: 0 }
    }
}

impl<T: Eq + Hash + Message> Table<T> {
    fn index(&mut self, entry: T) -> u32 {
        let bytes = entry.encoded_len();
        let (index, is_new) = self.entries.insert_full(entry);
        self.bytes += if is_new { bytes + 2 } else { 0 };
        index as u32
    }

    fn list(self) -> Vec<T> {
        self.entries.into_iter().collect()
    }
}

#[derive(Default)]
pub struct Tables {
    mappings: Table<Mapping>,
    locations: Table<Location>,
    functions: Table<Function>,
    links: Table<Link>,
    strings: Table<String>,
    attributes: Table<Attribute>,
    stacks: Table<Stack>,
    /// By node: its location, and the node that called that.
    placed: FxHashMap<u32, (u32, u32)>,
}

impl Tables {
    /// About as many as they take in a request.
    pub fn bytes(&self) -> usize {
        let Self { mappings, locations, functions, links, strings, attributes, stacks, .. } = self;
        mappings.bytes
            + locations.bytes
            + functions.bytes
            + links.bytes
            + strings.bytes
            + attributes.bytes
            + stacks.bytes
    }

    pub fn string(&mut self, text: &str) -> u32 {
        self.strings.index(printable(text).into_owned())
    }

    pub fn attribute(&mut self, key: &str, value: Value) -> u32 {
        let attribute =
            Attribute { key: self.string(key), value: Some(AnyValue { value: Some(value) }) };
        self.attributes.index(attribute)
    }

    pub fn link(&mut self, request: &recording::Request) -> Option<u32> {
        let trace_id = u128::from_str_radix(&request.trace_id, 16).ok()?.to_be_bytes().into();
        let span_id = u64::from_str_radix(&request.span_id, 16).ok()?.to_be_bytes().into();
        Some(self.links.index(Link { trace_id, span_id }))
    }

    pub fn stack(&mut self, recording: &Recording, tree: &Tree, mut node: u32) -> u32 {
        let mut locations = Vec::new();
        while node != 0 {
            let (location, caller) = self
                .placed
                .get(&node)
                .copied()
                .unwrap_or_else(|| self.place(recording, tree, node));
            locations.push(location);
            node = caller;
        }
        self.stacks.index(Stack { locations })
    }

    /// A location holds a frame with those that were inlined into it.
    fn place(&mut self, recording: &Recording, tree: &Tree, node: u32) -> (u32, u32) {
        let (mut lines, mut caller) = (Vec::new(), node);
        let outermost = loop {
            let label = tree.nodes[caller as usize].label;
            caller = tree.nodes[caller as usize].parent;
            let at = label.location(recording);
            let file = self.string(at.map_or("", |at| &recording.files[at.file as usize].path));
            let function = Function { name: self.string(&label.name(recording)), file };
            lines.push(Line {
                function: self.functions.index(function),
                number: at.map_or(0, |at| at.line),
            });
            if caller == 0
                || !matches!(label, Label::Line(id) if recording.stacks[id as usize].inlined)
            {
                break label;
            }
        };
        let module = outermost.module(recording).map_or("", |module| &module.name);
        let mapping = Mapping { file: self.string(module) };
        let kind = match outermost.without_line(recording) {
            Label::Frame(id) if recording.frames[id as usize].kind() == FrameKind::Native => {
                "native"
            }
            _ => "dotnet",
        };
        let attributes = vec![self.attribute("profile.frame.type", Value::Text(kind.into()))];
        let location = self.locations.index(Location {
            mapping: self.mappings.index(mapping),
            lines,
            attributes,
        });
        self.placed.insert(node, (location, caller));
        (location, caller)
    }

    pub fn finish(self) -> Dictionary {
        let mut links = self.links.list();
        // Some decoders insist on these lengths.
        links[0] = Link { trace_id: vec![0; 16], span_id: vec![0; 8] };
        Dictionary {
            mappings: self.mappings.list(),
            locations: self.locations.list(),
            functions: self.functions.list(),
            links,
            strings: self.strings.list(),
            attributes: self.attributes.list(),
            stacks: self.stacks.list(),
        }
    }
}
