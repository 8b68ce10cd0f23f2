//! The `.gcdump` files of dotnet-gcdump and PerfView: a graph of objects, in PerfView's serialization.
//!
//! Its roots are nodes too, in a tree of groups with names in brackets. It has no fields.

use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::spelling;
use flarewalk_recording::{
    Builder, End, ObjectId, Process, Recording, Root, RootKind, Run, Snapshot,
};

pub const MAGIC: &[u8] = b"\x14\0\0\0!FastSerialization.1";
const BEGIN: u8 = 4;
const END: u8 = 6;
const NULL: u8 = 1;
const OLDEST_VERSION: u32 = 9;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is a file of PerfView's, but no heap dump; give a .gcdump or a .nettrace file")]
    OtherKind,
    #[error(
        "it is a .gcdump of version {0}, which is too old or too new; take it again with dotnet-gcdump"
    )]
    Version(u32),
    #[error("the .gcdump is cut short or damaged; copy it or take it again")]
    Damaged,
}

struct Graph<'a> {
    root: u32,
    /// The name of each, and the size of an object that does not tell its own.
    types: Vec<(String, u32)>,
    /// Where each node is in `nodes`.
    starts: &'a [[u8; 4]],
    nodes: &'a [u8],
}

struct Node<'a> {
    id: u32,
    type_index: usize,
    bytes: u64,
    children: u32,
    rest: Bytes<'a>,
}

pub fn read(file: &[u8]) -> Result<Recording, Error> {
    let mut bytes = Bytes(file.strip_prefix(MAGIC).ok_or(Error::OtherKind)?);
    match begin(&mut bytes).ok_or(Error::Damaged)? {
        (name, ..) if name != "GCHeapDump" => return Err(Error::OtherKind),
        (_, version, reader) if version < OLDEST_VERSION || reader > 10 => {
            return Err(Error::Version(version));
        }
        _ => {}
    }
    let graph = Graph::read(&mut bytes).ok_or(Error::Damaged)?;
    let is_sampled = is_sampled(&mut bytes, graph.starts.len()).ok_or(Error::Damaged)?;
    let mut out = Builder::default();
    let process = out.process(Process::default()).id;
    let mut snapshot = Snapshot { process, ..graph.snapshot(&mut out).ok_or(Error::Damaged)? };
    snapshot.missing = is_sampled.then(|| "PerfView kept only a sample of the objects".into());
    out.batch.snapshots.push(snapshot);
    out.batch.end = Some(End::default());
    out.batch.run = Some(Run { recorder: "gcdump".into(), ..Run::default() });
    out.batch.notes.push(
        "A .gcdump holds one heap snapshot without the names of fields, and nothing else.".into(),
    );
    out.finish().map_err(|_| Error::Damaged)
}

/// The name of an object's class, its version, and the oldest version that can read it.
fn begin(bytes: &mut Bytes) -> Option<(String, u32, u32)> {
    (bytes.take(3)? == [BEGIN, BEGIN, NULL]).then_some(())?;
    let (version, reader, name) = (bytes.u32()?, bytes.u32()?, text(bytes)?);
    (bytes.u8()? == END).then_some((name, version, reader))
}

/// Its length counts UTF-16 units, and each unit is written as UTF-8 would write it.
fn text(bytes: &mut Bytes) -> Option<String> {
    let units = (0..bytes.u32()?.cast_signed()).map(|_| {
        let first = bytes.u8()?;
        let (high, more) = match first {
            ..0x80 => (first, 0),
            0x80..0xE0 => (first & 0x1F, 1),
            _ => (first & 0xF, 2),
        };
        Some(
            bytes
                .take(more)?
                .iter()
                .fold(high.into(), |unit: u16, byte| unit << 6 | u16::from(byte & 0x3F)),
        )
    });
    Some(String::from_utf16_lossy(&units.collect::<Option<Vec<_>>>()?))
}

/// Seven bits a byte, the highest first, with a sign.
fn number(bytes: &mut Bytes) -> Option<i32> {
    let mut byte = bytes.u8()?;
    let mut value = i32::from((byte << 1).cast_signed() >> 1);
    for _ in 0..4 {
        if byte < 0x80 {
            break;
        }
        byte = bytes.u8()?;
        value = value << 7 | i32::from(byte & 0x7F);
    }
    Some(value)
}

/// After the graph come its addresses, its end, and the factor by which it was thinned.
fn is_sampled(bytes: &mut Bytes, nodes: usize) -> Option<bool> {
    const TAGGED_BYTE: u8 = 8;
    let addresses = Some(bytes.u32()? as usize).filter(|&count| count <= nodes)?;
    bytes.take(addresses * 8)?;
    bytes.take(if *bytes.0.first()? == TAGGED_BYTE { 2 } else { 0 })?;
    let (end, _is_64_bit, factor) = (bytes.u8()?, bytes.u8()?, f32::from_bits(bytes.u32()?));
    (end == END).then_some(factor > 1.001)
}

impl<'a> Graph<'a> {
    fn read(bytes: &mut Bytes<'a>) -> Option<Self> {
        let (_class, _total_bytes, root) = (begin(bytes)?, bytes.u64()?, bytes.u32()?);
        let types = (0..bytes.u32()?)
            .map(|_| text(bytes).zip(bytes.u32()).filter(|_| text(bytes).is_some()));
        let types = types.collect::<Option<_>>()?;
        let [starts, nodes] =
            [4, 1].map(|each| bytes.u32().and_then(|count| bytes.take(count as usize * each)));
        Some(Self { root, types, starts: starts?.as_chunks().0, nodes: nodes? })
    }

    fn node(&self, id: u32) -> Option<Node<'a>> {
        let mut rest =
            Bytes::at(self.nodes, u32::from_le_bytes(*self.starts.get(id as usize)?) as usize)?;
        let head = number(&mut rest)?;
        let (type_index, usual) = ((head >> 1) as usize, self.types.get((head >> 1) as usize)?.1);
        let bytes = if head & 1 == 1 { number(&mut rest)? } else { usual.cast_signed() };
        let children = number(&mut rest)?.try_into().ok()?;
        Some(Node { id, type_index, bytes: bytes.max(0) as u64, children, rest })
    }

    /// The name of a group of roots.
    fn group(&self, node: &Node) -> Option<&str> {
        let name = self.types[node.type_index].0.strip_prefix('[')?.strip_suffix(']')?;
        (node.bytes == 0 && !name.starts_with(']')).then_some(name)
    }

    fn snapshot(&self, out: &mut Builder) -> Option<Snapshot> {
        let nodes = || (0..self.starts.len() as u32).map(|id| self.node(id));
        // Nodes could share their bytes, and so have many times as many references as the file has room for.
        let references =
            nodes().try_fold(0u64, |sum, node| Some(sum + u64::from(node?.children)))?;
        (references <= self.nodes.len() as u64).then_some(())?;
        // Type 0 is that of an object that was referred to and never listed.
        let is_object = |node: &Node| {
            node.type_index != 0 && node.id != self.root && self.group(node).is_none()
        };
        let mut objects = 0..;
        let numbers: Vec<_> = nodes()
            .flatten()
            .map(|node| is_object(&node).then(|| objects.next()).flatten())
            .collect();
        let names: Vec<_> = self.types.iter().map(|(name, _)| out.text(&type_name(name))).collect();
        let mut heap = Snapshot { objects: objects.start, ..Snapshot::default() };
        for node in nodes().flatten().filter(is_object) {
            heap.type_names.push(names[node.type_index]);
            heap.bytes.push(node.bytes);
            let before = heap.references.len();
            heap.references
                .extend(node.children().filter_map(|child| *numbers.get(child as usize)?));
            heap.reference_counts.push((heap.references.len() - before) as u32);
        }
        heap.roots = self.roots(&numbers, out)?;
        Some(heap)
    }

    fn roots(&self, numbers: &[Option<ObjectId>], out: &mut Builder) -> Option<Vec<Root>> {
        let (mut roots, mut is_seen) = (Vec::new(), vec![false; numbers.len()]);
        let mut groups = vec![(self.node(self.root)?, RootKind::Other)];
        while let Some((node, outer)) = groups.pop() {
            let (kind, name) =
                root_kind(self.group(&node).unwrap_or_default()).unwrap_or((outer, None));
            for child in node.children() {
                if let Some(object) = *numbers.get(child as usize)? {
                    // dotnet-gcdump puts the type of the object where the field's class should be.
                    let own_type = type_name(&self.types[self.node(child)?.type_index].0) + ".";
                    let name = name.as_ref().map(|it| {
                        out.text(
                            it.strip_prefix(&own_type).filter(|it| !it.contains('.')).unwrap_or(it),
                        )
                    });
                    roots.push(Root { object, kind: kind.into(), name });
                } else if !std::mem::replace(&mut is_seen[child as usize], true) {
                    groups.push((self.node(child)?, kind));
                }
            }
        }
        Some(roots)
    }
}

impl Node<'_> {
    fn children(mut self) -> impl Iterator<Item = u32> {
        (0..self.children)
            .map_while(move |_| Some(self.id.wrapping_add_signed(number(&mut self.rest)?)))
    }
}

fn root_kind(group: &str) -> Option<(RootKind, Option<String>)> {
    let field = |prefix| {
        let path = group.strip_prefix(prefix)?;
        let (owner, field) = path
            .rsplit_once('.')
            .map_or((String::new(), path), |(owner, field)| (type_name(owner) + ".", field));
        Some(Some(owner + spelling::field(field)))
    };
    let words = group.to_lowercase();
    let kinds = [
        ("static var", RootKind::Static),
        ("local var", RootKind::Stack),
        ("stack", RootKind::Stack),
        ("finalizer", RootKind::Finalizer),
        ("pinn", RootKind::PinnedHandle),
        ("handle", RootKind::Handle),
    ];
    let named = field("static var ").map(|it| (RootKind::Static, it));
    let named =
        named.or_else(|| field("thread static var ").map(|it| (RootKind::ThreadStatic, it)));
    named.or_else(|| {
        kinds.into_iter().find(|(word, _)| words.contains(word)).map(|(_, kind)| (kind, None))
    })
}

/// As C# writes it, and as one type whatever the size of the object.
fn type_name(text: &str) -> String {
    let text = [" (Bytes > ", " (NoPtrs", " (Ptrs"]
        .iter()
        .fold(text, |text, remark| text.split(remark).next().unwrap_or(text));
    let mut name = String::new();
    for piece in
        text.replace("[]c", "<>c").replace('+', ".").split_inclusive(['<', '>', ',', '[', ']'])
    {
        let word = piece.trim_end_matches(['<', '>', ',', '[', ']']);
        name += if name.ends_with(',') && !word.is_empty() && !word.starts_with(' ') {
            " "
        } else {
            ""
        };
        name += spelling::keyword(word).unwrap_or(word);
        name += &piece[word.len()..];
    }
    if name.is_empty() { "[unknown type]".into() } else { name }
}
