//! Paths from a root, told by their types and fields so that a million alike read as one.
//!
//! Objects whose paths read the same share a route. A route does not grow where an object refers
//! to one of its own type, and falls back to an earlier step where a reference between two types
//! comes round again, so lists and trees of any size take a few steps.

use super::{Graph, ROOTS, Retention, UNROOTED, Unseen};
use crate::add;
use crate::rank::RankBy;
use flarewalk_recording::{ObjectId, Recording, Root, RootKind, Snapshot, TextId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// Past this many steps, only the last is told.
const MAX_STEPS: u8 = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub type_name: TextId,
    /// How many objects at this step are on the way to what was asked for.
    pub objects: u64,
    /// Steps between this and the one before are left out.
    pub after_gap: bool,
    /// The field of the step before that leads here, as in [`Snapshot::reference_fields`].
    pub field: u32,
    /// No one object retains it, so the steps before it are only one of several ways.
    pub is_shared: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RootPath {
    /// `None` if no listed root reaches the objects.
    pub root: Option<Root>,
    /// From the object that the root holds to those that were asked for.
    pub steps: Vec<Step>,
    /// This and the sizes are of the objects at the end.
    pub objects: u64,
    pub bytes: u64,
    /// Over all the paths to a type, these add up to what the type retains.
    pub retained_bytes: u64,
}

impl RootPath {
    /// Such as `static Shop.Catalog.Cache` or `GC handle`.
    pub fn root_name(&self, recording: &Recording) -> String {
        let Some(root) = self.root else { return "no known root".to_owned() };
        let name = root.name.map(|id| &recording.texts[id as usize]);
        let kind = match root.kind() {
            RootKind::Static if name.is_some() => "static",
            RootKind::Static => "static field",
            RootKind::ThreadStatic => "thread-static",
            RootKind::Stack if name.is_some() => "local variable",
            // Since .NET 9, the runtime lists a thread's static fields with its stack.
            RootKind::Stack => "local variable or thread-static field",
            RootKind::Handle => "GC handle",
            RootKind::PinnedHandle => "pinned GC handle",
            RootKind::Finalizer => "finalizer queue",
            RootKind::Other => "runtime",
        };
        name.map_or(kind.to_owned(), |name| format!("{kind} {name}"))
    }
}

/// The roots, those that last longest first.
pub(super) fn best_roots(snapshot: &Snapshot) -> Vec<&Root> {
    use RootKind::*;
    let order = [Static, ThreadStatic, Handle, PinnedHandle, Stack, Finalizer, Other];
    let mut roots: Vec<_> = snapshot.listed_roots().collect();
    roots.rank_by(|r| (order.iter().position(|&kind| kind == r.kind()), r.name.is_none()));
    roots
}

/// For each object, the one before it on its path, and the field between them.
pub(super) struct Referrers(Vec<(ObjectId, u32)>);

/// The shortest paths from the kind of root that lasts longest. A local variable that is nearer does not
/// explain an object that a static field holds too.
pub(super) fn shortest(snapshot: &Snapshot, graph: &Graph) -> Referrers {
    let mut referrers = vec![(UNROOTED, 0); graph.len()];
    let (mut queue, mut unseen, mut next) = (Vec::new(), Unseen::new(graph.len()), 0);
    for roots in best_roots(snapshot).chunk_by(|a, b| a.kind == b.kind) {
        for root in roots.iter().filter(|root| unseen.take(root.object)) {
            referrers[root.object as usize].0 = ROOTS;
            queue.push(root.object);
        }
        while let Some(&source) = queue.get(next) {
            for (place, &target) in graph.places(source).zip(graph.references(source)) {
                if unseen.take(target) {
                    referrers[target as usize] =
                        (source, snapshot.reference_fields.get(place).copied().unwrap_or(0));
                    queue.push(target);
                }
            }
            next += 1;
        }
    }
    Referrers(referrers)
}

impl Retention {
    /// The paths to the objects of a type, by what they retain.
    pub fn paths(&self, snapshot: &Snapshot, type_name: TextId, limit: usize) -> Vec<RootPath> {
        let mut routes = Routes::new(self, snapshot);
        // By route: objects, bytes and retained bytes.
        let mut ends = FxHashMap::<RouteId, [u64; 3]>::default();
        for (object, _) in snapshot.type_names.iter().enumerate().filter(|(_, t)| **t == type_name)
        {
            let [objects, bytes, retained] = ends.entry(routes.of(object as ObjectId)).or_default();
            *objects += 1;
            add(bytes, snapshot.bytes[object]);
            add(retained, if self.nested[object] { 0 } else { self.retained_bytes[object] });
        }
        let mut ends: Vec<_> = ends.into_iter().collect();
        ends.rank_by(|&(route, [_, bytes, retained])| (Reverse((retained, bytes)), route));
        ends.into_iter().take(limit).map(|(route, figures)| routes.path(route, figures)).collect()
    }

    pub fn path_to(&self, snapshot: &Snapshot, object: ObjectId) -> RootPath {
        let mut routes = Routes::new(self, snapshot);
        let (route, at) = (routes.of(object), object as usize);
        routes.path(route, [1, snapshot.bytes[at], self.retained_bytes[at]])
    }
}

/// An index into [`Routes::routes`], where 0 stands for none.
type RouteId = u32;
/// A root's kind and name.
type RootKey = (i32, Option<TextId>);

#[derive(Clone, Copy, Default)]
struct Route {
    /// For a first step, the object whose root it has.
    before: u32,
    type_name: TextId,
    field: u32,
    is_shared: bool,
    objects: u32,
    /// From 1.
    steps: u8,
}

/// The routes of the objects asked about, and of those on the way to them.
struct Routes<'a> {
    referrers: &'a [(ObjectId, u32)],
    dominators: &'a [ObjectId],
    type_names: &'a [TextId],
    roots: FxHashMap<ObjectId, Root>,
    by_object: Vec<RouteId>,
    routes: Vec<Route>,
    firsts: FxHashMap<(Option<RootKey>, TextId), RouteId>,
    nexts: FxHashMap<(RouteId, u32, TextId), RouteId>,
    unrouted: Vec<ObjectId>,
}

impl<'a> Routes<'a> {
    fn new(retention: &'a Retention, snapshot: &'a Snapshot) -> Self {
        Self {
            referrers: &retention.referrers.0,
            dominators: &retention.dominators,
            type_names: &snapshot.type_names,
            roots: best_roots(snapshot).into_iter().rev().map(|r| (r.object, *r)).collect(),
            by_object: vec![0; snapshot.type_names.len()],
            routes: vec![Route::default()],
            firsts: FxHashMap::default(),
            nexts: FxHashMap::default(),
            unrouted: Vec::new(),
        }
    }

    fn of(&mut self, mut object: ObjectId) -> RouteId {
        while self.by_object.get(object as usize) == Some(&0) {
            self.unrouted.push(object);
            object = self.referrers[object as usize].0;
        }
        let mut route = self.by_object.get(object as usize).copied().unwrap_or(0);
        while let Some(object) = self.unrouted.pop() {
            route = if route == 0 { self.first(object) } else { self.next(route, object) };
            self.routes[route as usize].objects += 1;
            self.by_object[object as usize] = route;
        }
        route
    }

    fn first(&mut self, object: ObjectId) -> RouteId {
        let root = self.roots.get(&object).map(|root| (root.kind, root.name));
        let type_name = self.type_names[object as usize];
        *self.firsts.entry((root, type_name)).or_insert_with(|| {
            self.routes.push(Route { before: object, type_name, steps: 1, ..Route::default() });
            self.routes.len() as RouteId - 1
        })
    }

    fn next(&mut self, from: RouteId, object: ObjectId) -> RouteId {
        let (type_name, field) =
            (self.type_names[object as usize], self.referrers[object as usize].1);
        let last = self.routes[from as usize];
        if last.type_name == type_name {
            return from;
        }
        let before = if last.steps > MAX_STEPS { last.before } else { from };
        if let Some(&known) = self.nexts.get(&(before, field, type_name)) {
            return known;
        }
        let type_of = |route: RouteId| self.routes[route as usize].type_name;
        let mut references = self.upwards(before).zip(self.upwards(before).skip(1));
        let same = |&(to, from): &_| {
            (type_of(from), type_of(to)) == (last.type_name, type_name)
                && self.routes[to as usize].field == field
        };
        let earlier = references.find(same).filter(|_| last.steps < MAX_STEPS);
        drop(references);
        let route = earlier.map(|(to, _)| to).unwrap_or_else(|| {
            let steps = last.steps.min(MAX_STEPS) + 1;
            let is_shared = self.dominators[object as usize] == ROOTS;
            self.routes.push(Route { before, type_name, field, is_shared, objects: 0, steps });
            self.routes.len() as RouteId - 1
        });
        self.nexts.insert((before, field, type_name), route);
        route
    }

    fn upwards(&self, last: RouteId) -> impl Iterator<Item = RouteId> {
        std::iter::successors(Some(last), |&id| {
            Some(self.routes[id as usize]).filter(|route| route.steps > 1).map(|r| r.before)
        })
    }

    fn path(&self, last: RouteId, [objects, bytes, retained_bytes]: [u64; 3]) -> RootPath {
        let mut routes: Vec<_> = self.upwards(last).map(|id| self.routes[id as usize]).collect();
        routes.reverse();
        let step = |route: &Route| Step {
            type_name: route.type_name,
            objects: route.objects.into(),
            after_gap: route.steps > MAX_STEPS,
            field: route.field,
            is_shared: route.is_shared,
        };
        let root = self.roots.get(&routes[0].before).copied();
        RootPath { root, steps: routes.iter().map(step).collect(), objects, bytes, retained_bytes }
    }
}
