//! Tells a path as its program's author would: by fields, and without the insides of collections and events.

use super::{RootPath, Step};
use crate::names::short;
use crate::plumbing::bare_name;
use flarewalk_recording::{Recording, Snapshot};
use serde::Serialize;

/// The field of a delegate that lists an event's handlers.
pub(super) const HANDLERS: &str = "_invocationList";
/// Of one of several ways to an object, so many of the last steps are told.
const STEPS_TO_SHARED: usize = 2;
const PARTS: [&str; 8] = [
    "Entry",
    "Node",
    "VolatileNode",
    "Tables",
    "Slot",
    "LinkedListNode",
    "ConcurrentQueueSegment",
    "TreeSet",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ToldStep<'a> {
    #[serde(rename = "type")]
    pub type_name: &'a str,
    /// The field that leads on to the next step.
    pub field: Option<&'a str>,
    /// For a delegate, the method that it calls on the next step.
    pub handler: Option<&'a str>,
    /// Such as `Bus.PricesChanged`, `handler Cart.OnPrices` or `List<Order>`. The last is its type's whole name.
    pub label: String,
    pub objects: u64,
    /// Steps between this and the one before are left out.
    pub after_gap: bool,
}

impl RootPath {
    pub fn tell<'a>(&self, recording: &'a Recording, snapshot: &Snapshot) -> Vec<ToldStep<'a>> {
        let text = |id| recording.texts[id as usize].as_str();
        let (mut told, mut shared_at) = (Vec::<ToldStep>::new(), 0);
        let (mut in_collection, mut in_event, mut was_hidden, mut after_gap) =
            (false, false, false, false);
        for (at, &Step { type_name, objects, is_shared, .. }) in self.steps.iter().enumerate() {
            let (type_name, next) = (text(type_name), self.steps.get(at + 1));
            let onward =
                next.filter(|next| !next.after_gap).and_then(|next| snapshot.field(next.field));
            let [field, handler] = [false, true]
                .map(|wanted| onward.filter(|it| it.is_handler == wanted).map(|it| text(it.name)));
            let is_inside =
                in_collection && (is_part(type_name) || type_name.ends_with(']') && !was_hidden);
            let is_hidden = is_inside || in_event || field == Some(HANDLERS);
            (in_collection, in_event, was_hidden) =
                (is_inside || is_collection(type_name), field == Some(HANDLERS), is_inside);
            after_gap |= self.steps[at].after_gap;
            if is_hidden && next.is_some() {
                continue;
            }
            let field = field.filter(|_| !in_collection);
            let label = match (field, handler) {
                _ if next.is_none() => type_name.to_owned(),
                (Some(field), _) => format!("{}.{field}", without_namespaces(type_name)),
                (_, Some(method)) => format!("handler {}", short(method)),
                _ => without_namespaces(type_name),
            };
            shared_at = if is_shared { told.len() } else { shared_at };
            told.push(ToldStep {
                type_name,
                field,
                handler,
                label,
                objects,
                after_gap: std::mem::take(&mut after_gap),
            });
        }
        if let Some(kept) = shared_at.checked_sub(STEPS_TO_SHARED).filter(|&kept| kept > 3) {
            told[kept].after_gap = true;
            told.drain(1..kept);
        }
        told
    }
}

fn is_collection(name: &str) -> bool {
    name.starts_with("System.Collections.") && !name.ends_with(']')
}

/// A `.gcdump` has nested types without the type around them.
fn is_part(name: &str) -> bool {
    let bare = bare_name(name);
    match bare.strip_prefix("System.Collections.") {
        Some(rest) => {
            rest.matches('.').count() > 1
                || PARTS.iter().any(|part| rest.rsplit('.').next() == Some(part))
        }
        None => name.contains('<') && PARTS.contains(&bare.as_str()),
    }
}

/// `System.Collections.Generic.List<Shop.Order>` becomes `List<Order>`.
pub(crate) fn without_namespaces(name: &str) -> String {
    let mut short = String::new();
    for piece in name.split_inclusive('.') {
        short += piece;
        let is_name = |letter: char| letter.is_alphanumeric() || letter == '_';
        let start = short.strip_suffix('.').map(|before| before.trim_end_matches(is_name).len());
        short.truncate(start.filter(|&start| start + 1 < short.len()).unwrap_or(short.len()));
    }
    short
}
