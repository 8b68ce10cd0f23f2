//! Which object alone keeps which alive, by Georgiadis's semi-NCA algorithm.
//!
//! Its climb up the dominator tree is quadratic when many objects hang both from a root and from the
//! end of a long list, which real heaps do, so here it takes jumps. The time goes to cache misses:
//! what is read together lies together, and each array is dropped as soon as it can be.

use super::{Graph, Unseen};
use flarewalk_recording::ObjectId;

/// A place in depth-first order. Place 0 stands for all the roots together.
pub(super) type Place = u32;

const NONE: u32 = u32::MAX;
const BATCH: usize = 4096;
const LOOK_AHEAD: usize = 256;

/// The objects that a root reaches. Each comes after its dominator.
pub(super) struct Dominators {
    pub objects: Vec<ObjectId>,
    pub dominators: Vec<Place>,
}

pub(super) fn find(graph: &Graph, roots: &[ObjectId]) -> Dominators {
    let (objects, parents) = search(graph, roots);
    let semis = semidominators(Referrers::new(graph, roots, &objects), &parents);

    // A place's dominator is the nearest dominator of its parent that is not after its semidominator.
    let mut tree = Vec::with_capacity(objects.len());
    tree.push(Rung::default());
    for (parent, semi) in parents.into_iter().zip(semis).skip(1) {
        let mut dominator = parent;
        while dominator > semi {
            let rung = tree[dominator as usize];
            dominator = if rung.jump > semi { rung.jump } else { rung.dominator };
        }
        let above = tree[dominator as usize];
        let far = tree[above.jump as usize];
        tree.push(match above.length == far.length {
            true => Rung { dominator, jump: far.jump, length: 2 * far.length + 1 },
            false => Rung { dominator, jump: dominator, length: 1 },
        });
    }
    Dominators { objects, dominators: tree.iter().map(|rung| rung.dominator).collect() }
}

/// A place in the dominator tree. Two jumps of one length in a row make one of about double, so a
/// climb takes a logarithmic number of them.
#[derive(Clone, Copy, Default)]
struct Rung {
    dominator: Place,
    jump: Place,
    length: u32,
}

fn semidominators(
    Referrers { mut semis, ends, sources }: Referrers,
    parents: &[Place],
) -> Vec<Place> {
    let links = parents.iter().map(|&ancestor| Link { ancestor, semi: 0 }).collect();
    let mut forest = Forest { links, path: Vec::new() };
    for at in (1..semis.len()).rev() {
        if at.is_multiple_of(LOOK_AHEAD) {
            forest.fetch(&sources[ends[at - LOOK_AHEAD] as usize..ends[at] as usize]);
        }
        for &source in &sources[ends[at - 1] as usize..ends[at] as usize] {
            semis[at] = semis[at].min(forest.least_semi(source, at as Place));
        }
        forest.links[at].semi = semis[at];
    }
    semis
}

/// By place, the object and the place from which the search came to it.
fn search(graph: &Graph, roots: &[ObjectId]) -> (Vec<ObjectId>, Vec<Place>) {
    let (mut objects, mut parents) = (vec![NONE], vec![0]);
    let mut unseen = Unseen::new(graph.len());
    // The places on the way down that have references left to follow.
    let mut open: Vec<(Place, &[ObjectId])> = vec![(0, roots)];
    while let Some((place, targets)) = open.pop() {
        let Some(at) = targets.iter().position(|&target| unseen.take(target)) else { continue };
        if at + 1 < targets.len() {
            open.push((place, &targets[at + 1..]));
        }
        open.push((objects.len() as Place, graph.references(targets[at])));
        objects.push(targets[at]);
        parents.push(place);
    }
    (objects, parents)
}

/// The references turned round.
struct Referrers {
    /// By place, the first place that refers to it, which is all that matters of the earlier ones.
    semis: Vec<Place>,
    /// The later places that refer to a place end at its entry here.
    ends: Vec<u32>,
    sources: Vec<Place>,
}

impl Referrers {
    fn new(graph: &Graph, roots: &[ObjectId], objects: &[ObjectId]) -> Self {
        let mut places = vec![0; graph.len()];
        (0..).zip(objects).skip(1).for_each(|(place, &object)| places[object as usize] = place);

        let (mut semis, mut ends) = (vec![NONE; objects.len()], vec![0u32; objects.len()]);
        roots.iter().for_each(|&root| semis[places[root as usize] as usize] = 0);
        in_batches(graph, &places, |references| {
            for &(source, target) in references.iter() {
                semis[target as usize] = semis[target as usize].min(source);
                ends[target as usize] += u32::from(source > target);
            }
        });
        let mut sources = vec![0; super::starts_from_counts(&mut ends) as usize];
        in_batches(graph, &places, |references| {
            references.retain(|&(source, target)| source > target);
            for (_, target) in references.iter_mut() {
                ends[*target as usize] += 1;
                *target = ends[*target as usize] - 1;
            }
            references.iter().for_each(|&(source, slot)| sources[slot as usize] = source);
        });
        Self { semis, ends, sources }
    }
}

/// Visits every reference between places. In a short loop over many, cache misses overlap.
fn in_batches(graph: &Graph, places: &[Place], mut visit: impl FnMut(&mut Vec<(Place, Place)>)) {
    let mut batch = Vec::new();
    let mut flush = |batch: &mut Vec<(Place, ObjectId)>| {
        batch.iter_mut().for_each(|(_, target)| *target = places[*target as usize]);
        visit(batch);
        batch.clear();
    };
    for (object, &source) in (0..).zip(places).filter(|(_, source)| **source != 0) {
        for &target in graph.references(object).iter().filter(|&&to| (to as usize) < places.len()) {
            batch.push((source, target));
            if batch.len() == BATCH {
                flush(&mut batch);
            }
        }
    }
    flush(&mut batch);
}

/// A way up the depth-first tree, and the least semidominator on it.
#[derive(Clone, Copy)]
struct Link {
    ancestor: Place,
    semi: Place,
}

/// The part of the depth-first tree that is done, with its paths compressed.
struct Forest {
    links: Vec<Link>,
    path: Vec<Place>,
}

impl Forest {
    /// Brings the first links above some places into the cache. One climb waits for each miss in
    /// turn, but here those of many overlap.
    fn fetch(&mut self, places: &[Place]) {
        self.path.extend(places.iter().take(BATCH));
        for _ in 0..8 {
            self.path.iter_mut().for_each(|place| *place = self.links[*place as usize].ancestor);
        }
        std::hint::black_box(&mut self.path).clear();
    }

    /// On the way from `from` up through all the places after `current`.
    fn least_semi(&mut self, mut from: Place, current: Place) -> Place {
        let mut above = self.links[from as usize];
        while above.ancestor > current {
            self.path.push(std::mem::replace(&mut from, above.ancestor));
            above = self.links[from as usize];
        }
        while let Some(place) = self.path.pop() {
            above.semi = above.semi.min(self.links[place as usize].semi);
            self.links[place as usize] = above;
        }
        above.semi
    }
}
