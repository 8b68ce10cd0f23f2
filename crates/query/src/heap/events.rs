//! The objects that nothing but an event keeps alive.

use super::telling::{HANDLERS, without_namespaces};
use super::{Graph, Unseen};
use crate::sum;
use flarewalk_recording::{HeapField, ObjectId, Recording, RootKind, Snapshot, TextId};
use std::collections::BTreeMap;

/// Each event takes a pass over the heap.
const MOST_EVENTS: usize = 3;

pub(crate) struct Subscribers {
    /// Such as `Bus.PricesChanged`.
    pub event: String,
    /// The commonest, as is the type.
    pub handler: HeapField,
    pub type_name: TextId,
    pub objects: u64,
    /// All that would be freed with them.
    pub bytes: u64,
}

/// Of the events that have at least so many handlers.
pub(crate) fn subscribers(
    recording: &Recording,
    snapshot: &Snapshot,
    least: usize,
) -> Vec<Subscribers> {
    let (fields, text) = (&snapshot.reference_fields, |id| recording.texts[id as usize].as_str());
    let list_fields = (1..).zip(&snapshot.fields).filter(|(_, it)| text(it.name) == HANDLERS);
    let list_fields: Vec<u32> = list_fields.map(|(number, _)| number).collect();
    let lists = fields.iter().zip(&snapshot.references).filter(|it| list_fields.contains(it.0));
    let sized =
        lists.filter_map(|(_, &list)| Some((*snapshot.reference_counts.get(list as usize)?, list)));
    let mut lists: Vec<_> = sized.filter(|&(handlers, _)| handlers as usize >= least).collect();
    lists.sort_unstable();
    lists.dedup();
    if lists.is_empty() || fields.len() != snapshot.references.len() {
        return Vec::new();
    }
    let graph = Graph::new(snapshot);
    let holder_of = |object| {
        let place = snapshot.references.iter().position(|&it| it == object)?;
        Some((graph.starts.partition_point(|&start| start as usize <= place) - 1, fields[place]))
    };
    let name_of = |list| {
        let delegate = holder_of(list)?.0 as ObjectId;
        let root = snapshot
            .roots
            .iter()
            .filter(|root| root.object == delegate && root.kind() != RootKind::Stack)
            .find_map(|root| root.name);
        root.map(|name| crate::names::short(text(name))).or_else(|| {
            let (owner, field) = holder_of(delegate)?;
            Some(format!(
                "{}.{}",
                without_namespaces(text(snapshot.type_names[owner])),
                text(snapshot.field(field)?.name)
            ))
        })
    };
    let held_by = |&(_, list): &(u32, ObjectId)| {
        let mut unseen = Unseen::new(graph.len());
        unseen.take(list);
        reach(&graph, &mut unseen, snapshot.listed_roots().map(|root| root.object).collect());
        let (mut kinds, mut targets) = (BTreeMap::<_, u64>::new(), Vec::new());
        let delegates = graph.references(list).iter().filter(|&&it| (it as usize) < graph.len());
        for place in delegates.flat_map(|&delegate| graph.places(delegate)) {
            let target = snapshot.references[place];
            if snapshot.field(fields[place]).is_some_and(|it| it.is_handler) && unseen.has(target) {
                *kinds.entry((fields[place], snapshot.type_names[target as usize])).or_default() +=
                    1;
                targets.push(target);
            }
        }
        targets.sort_unstable();
        targets.dedup();
        let ((field, type_name), _) = kinds.into_iter().max_by_key(|&(_, count)| count)?;
        let (event, objects) =
            (name_of(list).unwrap_or_else(|| "an event".into()), targets.len() as u64);
        let bytes = sum(reach(&graph, &mut unseen, targets)
            .into_iter()
            .map(|it| snapshot.bytes[it as usize]));
        Some(Subscribers { event, handler: snapshot.field(field)?, type_name, objects, bytes })
    };
    lists.iter().rev().take(MOST_EVENTS).filter_map(held_by).collect()
}

/// The objects that were unseen until now, and that these lead to.
fn reach(graph: &Graph, unseen: &mut Unseen, mut found: Vec<ObjectId>) -> Vec<ObjectId> {
    found.retain(|&object| unseen.take(object));
    let mut next = 0;
    while let Some(&object) = found.get(next) {
        found.extend(graph.references(object).iter().filter(|&&it| unseen.take(it)));
        next += 1;
    }
    found
}
