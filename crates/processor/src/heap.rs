//! Gathers a heap snapshot, and turns its addresses into the numbers of objects.
//!
//! The collector may share a machine with a large program, so the lists stay packed, at about 12 bytes
//! an object, and are unpacked a piece at a time as they are written.

use flarewalk_clr::names::{TypeId, spelling};
use flarewalk_protocol::{FieldId, HeapObject, HeapPart, Holder, Method, decode};
use flarewalk_recording::{Builder, HeapField, ObjectId, Root, RootKind, Snapshot, TextId};
use flarewalk_stacks::AddressSpace;
use rustc_hash::{FxHashMap, FxHashSet};

/// What is kept of a heap's lists. Real heaps reach it at about 100 million objects.
const MAX_PACKED_BYTES: usize = 1 << 30;
/// Objects and references in one record.
const PIECE_ENTRIES: usize = 1 << 20;
/// One object's references must fit a chunk of the file.
const MAX_REFERENCES: usize = 40_000_000;
/// The line that subscribes is sought for the commonest handlers, of those with so many delegates.
const MANY_DELEGATES: u32 = 50;
const SOUGHT_HANDLERS: usize = 20;
const PAGE_BITS: u32 = 16;
/// Names what the runtime keeps among the static fields and does not list.
const UNLISTED_STATIC: &str = "[field of a generic class]";

#[derive(Default)]
pub(crate) struct HeapDump {
    parts: u64,
    classes: Vec<TypeId>,
    objects: Vec<Box<[u8]>>,
    references: Vec<Box<[u8]>>,
    fields: Vec<FieldId>,
    reference_fields: Vec<Box<[u8]>>,
    at_exit: bool,
    packed_bytes: usize,
    roots: Vec<(u64, Holder)>,
    dependents: FxHashMap<u64, Vec<u64>>,
    /// Once a part is missing, what follows it in the lists cannot be placed.
    missing: Option<&'static str>,
    pause_ns: Option<u64>,
    time_us: u64,
}

impl HeapDump {
    pub fn take(&mut self, time_us: u64, number: u64, part: HeapPart) {
        if self.parts == 0 {
            self.time_us = time_us;
        }
        if number != std::mem::replace(&mut self.parts, number.saturating_add(1)) {
            self.missing.get_or_insert("the collector could not keep up with the program");
        } else if self.packed_bytes > MAX_PACKED_BYTES {
            self.missing.get_or_insert("the heap is past the limit of about 100 million objects");
        }
        let mut keep = |list: &mut Vec<Box<[u8]>>, packed: &[u8]| {
            self.packed_bytes += packed.len();
            list.push(packed.into());
        };
        match part {
            HeapPart::Objects { .. } | HeapPart::References(_) if self.missing.is_some() => {}
            HeapPart::Objects { new_classes, new_fields, packed, fields } => {
                self.classes.extend(new_classes);
                self.fields.extend(new_fields);
                keep(&mut self.reference_fields, fields);
                keep(&mut self.objects, packed);
            }
            HeapPart::References(packed) => keep(&mut self.references, packed),
            HeapPart::Roots(roots) => self.roots.extend(roots),
            HeapPart::Dependents(pairs) => {
                for (key, value) in pairs {
                    self.dependents.entry(key).or_default().push(value);
                }
            }
            HeapPart::End { pause_ns, at_exit } => {
                (self.pause_ns, self.at_exit) = (Some(pause_ns), at_exit)
            }
        }
    }

    /// The records of the snapshot, which lack its id and process. `None` if there was none.
    pub fn finish(self, out: &mut Builder, space: &mut AddressSpace) -> Option<Pieces> {
        let (mut numbers, mut too_wide) = (Numbers::default(), false);
        let mut tables = StaticTables::new(&self.roots);
        for (address, object) in self.objects.iter().flat_map(|packed| unpack_objects(packed)) {
            tables.consider(address, object.bytes);
            numbers.push(address);
            too_wide |= object.references > MAX_REFERENCES as u64;
        }
        (!numbers.offsets.is_empty()).then_some(())?;
        let fields = self.name_fields(out, space);
        let mut seen = FxHashSet::default();
        let mut roots = Vec::new();
        for (address, holder) in self.roots {
            let Some(object) = numbers.find(address) else { continue };
            let (kind, name) = if tables.addresses.contains(&address) {
                (RootKind::Static, Some(out.text(UNLISTED_STATIC)))
            } else {
                describe(out, space, holder)
            };
            if seen.insert((object, kind, name)) {
                roots.push(Root { object, kind: kind.into(), name });
            }
        }
        let missing = (self.missing)
            .or(self
                .pause_ns
                .is_none()
                .then_some("the program or the recording ended while it was taken"))
            .or(too_wide.then_some("an array holds over 40 million references"));
        let head = Snapshot {
            time_us: self.time_us,
            pause_us: self.pause_ns.unwrap_or(0) / 1000,
            objects: numbers.offsets.len() as u32,
            missing: missing.map(str::to_owned),
            roots,
            fields,
            at_exit: self.at_exit,
            ..Snapshot::default()
        };
        let name = |id| space.type_name(out, id).unwrap_or_else(|| out.text("[unknown type]"));
        let objects = self.objects.into_iter().flat_map(|packed| unpack_objects(&packed));
        let references = self.references.into_iter().flat_map(|packed| {
            addresses(decode::<Vec<i64>>(&packed).unwrap_or_default(), |&step| step)
                .map(|(address, _)| address)
        });
        Some(Pieces {
            head: Some(head),
            class_names: self.classes.iter().map(name).collect(),
            objects: Box::new(objects),
            references: Box::new(references),
            fields: Box::new(self.reference_fields.into_iter().flat_map(|it| unpack_fields(&it))),
            dependents: self.dependents,
            numbers,
        })
    }

    fn name_fields(&self, out: &mut Builder, space: &AddressSpace) -> Vec<HeapField> {
        let mut uses = vec![0u32; self.fields.len()];
        for number in self.reference_fields.iter().flat_map(|packed| unpack_fields(packed)) {
            uses.get_mut((number as usize).wrapping_sub(1)).into_iter().for_each(|uses| *uses += 1);
        }
        let handlers =
            self.fields.iter().zip(&uses).filter(|it| matches!(it.0, FieldId::Handler(_)));
        let mut counts: Vec<_> = handlers.map(|(_, &uses)| uses).collect();
        counts.sort_unstable();
        let least =
            counts.iter().nth_back(SOUGHT_HANDLERS).map_or(0, |&it| it + 1).max(MANY_DELEGATES);
        let named = self.fields.iter().zip(uses).map(|(field, uses)| {
            let name = field_name(out, space, field);
            let handler = if let FieldId::Handler(method) = field { Some(method) } else { None };
            let site = handler.filter(|_| uses >= least).and_then(|it| space.subscription(out, it));
            HeapField {
                name: out.text(&name),
                is_handler: handler.is_some(),
                site: site.unwrap_or_default(),
            }
        });
        named.collect()
    }
}

fn field_name(out: &mut Builder, space: &AddressSpace, field: &FieldId) -> String {
    match field {
        &FieldId::Declared { module, token } => space
            .field_name(module, token)
            .map_or("[field]".into(), |name| spelling::field(&name).into()),
        FieldId::Handler(method) => {
            let frame = space.code_frame(out, &Method::Defined(method.clone()));
            out.frame_at(frame).name.clone()
        }
    }
}

fn describe(
    out: &mut Builder,
    space: &mut AddressSpace,
    holder: Holder,
) -> (RootKind, Option<TextId>) {
    let (kind, name) = match holder {
        Holder::Static { owner, field, .. } => {
            let field = spelling::field(&field);
            let owner = owner.and_then(|owner| space.type_name(out, &owner));
            let name =
                owner.map_or(field.to_owned(), |owner| format!("{}.{field}", out.text_at(owner)));
            (RootKind::Static, Some(name))
        }
        Holder::Found { owner, field, is_per_thread } => {
            let (owner, field) = (space.type_name(out, &owner), field_name(out, space, &field));
            let kind = if is_per_thread { RootKind::ThreadStatic } else { RootKind::Static };
            (kind, owner.map(|owner| format!("{}.{field}", out.text_at(owner))))
        }
        Holder::Stack(method) => {
            let frame = method.map(|id| space.method_frame(out, &Method::Defined(id)));
            (RootKind::Stack, frame.map(|frame| out.frame_at(frame).name.clone()))
        }
        Holder::Handle => (RootKind::Handle, None),
        Holder::PinnedHandle => (RootKind::PinnedHandle, None),
        Holder::Finalizer => (RootKind::Finalizer, None),
        Holder::Other => (RootKind::Other, None),
    };
    (kind, name.map(|name| out.text(&name)))
}

/// Finds the arrays in which the runtime keeps static fields. A handle holds each, and so does any frame
/// that has the address of one field, which would then be blamed for all of them.
struct StaticTables {
    /// In order.
    slots: Vec<u64>,
    addresses: FxHashSet<u64>,
}

impl StaticTables {
    fn new(roots: &[(u64, Holder)]) -> Self {
        let slots = roots.iter().filter_map(|(_, holder)| match holder {
            Holder::Static { slot, .. } => Some(*slot),
            _ => None,
        });
        let mut slots: Vec<_> = slots.collect();
        slots.sort_unstable();
        Self { slots, addresses: FxHashSet::default() }
    }

    fn consider(&mut self, address: u64, bytes: u64) {
        let next = self.slots.get(self.slots.partition_point(|&slot| slot < address));
        if next.is_some_and(|slot| slot - address < bytes) {
            self.addresses.insert(address);
        }
    }
}

fn addresses<T>(list: Vec<T>, step: fn(&T) -> i64) -> impl Iterator<Item = (u64, T)> {
    list.into_iter().scan(0u64, move |address, entry| {
        *address = address.wrapping_add_signed(step(&entry));
        Some((*address, entry))
    })
}

fn unpack_objects(packed: &[u8]) -> impl Iterator<Item = (u64, HeapObject)> + use<> {
    addresses(decode::<Vec<HeapObject>>(packed).unwrap_or_default(), |object| object.step)
}

fn unpack_fields(packed: &[u8]) -> Vec<u32> {
    decode(packed).unwrap_or_default()
}

/// Finds an object by its address. The runtime lists its regions in any order, but the objects of one
/// region by address, so those in one page follow each other.
#[derive(Default)]
struct Numbers {
    /// Each object's place in its page.
    offsets: Vec<u16>,
    /// The runs of objects in each page. Only a page that two regions share has more than one.
    pages: FxHashMap<u64, Vec<(ObjectId, ObjectId)>>,
    last: u64,
}

impl Numbers {
    fn push(&mut self, address: u64) {
        let number = self.offsets.len() as ObjectId;
        let runs = self.pages.entry(address >> PAGE_BITS).or_default();
        match runs.last_mut() {
            Some((_, end)) if *end == number && address > self.last => *end += 1,
            _ => runs.push((number, number + 1)),
        }
        self.offsets.push(address as u16);
        self.last = address;
    }

    /// `None` for an object outside the heap, such as a string literal.
    fn find(&self, address: u64) -> Option<ObjectId> {
        const MAX_RUNS: usize = 64;
        self.pages.get(&(address >> PAGE_BITS))?.iter().take(MAX_RUNS).find_map(|&(start, end)| {
            let run = &self.offsets[start as usize..end as usize];
            Some(start + run.binary_search(&(address as u16)).ok()? as ObjectId)
        })
    }
}

pub struct Pieces {
    head: Option<Snapshot>,
    class_names: Vec<TextId>,
    objects: Box<dyn Iterator<Item = (u64, HeapObject)>>,
    references: Box<dyn Iterator<Item = u64>>,
    fields: Box<dyn Iterator<Item = u32>>,
    dependents: FxHashMap<u64, Vec<u64>>,
    numbers: Numbers,
}

impl Iterator for Pieces {
    type Item = Snapshot;

    fn next(&mut self) -> Option<Snapshot> {
        let mut piece = self.head.take().unwrap_or_default();
        while piece.type_names.len() + piece.references.len() < PIECE_ENTRIES
            && let Some((address, object)) = self.objects.next()
        {
            let before = piece.references.len();
            let own = self.references.by_ref().take(object.references as usize);
            let mut fields = self
                .fields
                .by_ref()
                .take(object.references as usize * usize::from(object.has_fields));
            for target in own.chain(self.dependents.remove(&address).into_iter().flatten()) {
                let field = fields.next().unwrap_or(0);
                if piece.references.len() - before < MAX_REFERENCES
                    && let Some(target) = self.numbers.find(target)
                {
                    piece.references.push(target);
                    piece.reference_fields.push(field);
                }
            }
            // Numbers count on every object being listed, so a class that was never sent ends the list.
            piece.type_names.push(*self.class_names.get(object.class as usize)?);
            piece.bytes.push(object.bytes);
            piece.reference_counts.push((piece.references.len() - before) as u32);
        }
        (!piece.type_names.is_empty()).then_some(piece)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use flarewalk_protocol::encode;
    use flarewalk_stacks::ImageCache;

    /// Three objects, of which the first refers to the others, in three parts and an end.
    fn snapshot(wanted: impl Fn(u64) -> bool) -> Snapshot {
        let object = |step, references| HeapObject {
            step,
            bytes: 24,
            class: 0,
            references,
            has_fields: false,
        };
        let (high, low) =
            (encode(&vec![object(0x9_0000, 3), object(24, 0)]), encode(&vec![object(0x100, 0)]));
        let references = encode(&vec![0x9_0018i64, -0x8_FF18, 8]);
        let parts = [
            HeapPart::Objects {
                new_classes: vec![TypeId(vec![flarewalk_clr::names::TypePart::Unknown])],
                new_fields: Vec::new(),
                packed: &high,
                fields: &[],
            },
            HeapPart::References(&references),
            HeapPart::Objects {
                new_classes: Vec::new(),
                new_fields: Vec::new(),
                packed: &low,
                fields: &[],
            },
            HeapPart::End { pause_ns: 5000, at_exit: false },
        ];
        let mut dump = HeapDump::default();
        for (number, part) in (0..).zip(parts).filter(|&(number, _)| wanted(number)) {
            dump.take(7, number, part);
        }
        let mut space = AddressSpace::new(0, None, ImageCache::default(), None);
        dump.finish(&mut Builder::default(), &mut space).unwrap().next().unwrap()
    }

    #[test]
    fn addresses_become_numbers_and_those_outside_the_heap_are_dropped() {
        let whole = snapshot(|_| true);
        assert_eq!(
            (&whole.references[..], &whole.reference_counts[..]),
            (&[1, 2][..], &[2, 0, 0][..])
        );
        assert_eq!((whole.why_partial(), whole.pause_us), (None, 5));
    }

    #[test]
    fn a_lost_part_or_a_missing_end_makes_it_partial() {
        let gap = snapshot(|number| number != 1);
        assert_eq!(gap.objects, 2);
        assert!(gap.why_partial().unwrap().contains("keep up"));
        assert!(snapshot(|number| number != 3).why_partial().unwrap().contains("ended"));
    }
}
