//! Which object alone keeps which alive: the simple form of Lengauer and Tarjan's algorithm.
//!
//! The usual shortcut, semi-NCA, is quadratic when many objects hang both from a root and from the
//! end of a long list, which real heaps do. Every array here has four bytes an object, and is
//! dropped as soon as it can be.

use super::Graph;
use flarewalk_recording::ObjectId;

/// A place in depth-first order. Place 0 stands for all the roots together.
pub(super) type Place = u32;

const NONE: u32 = u32::MAX;

/// The objects that a root reaches. Each comes after its dominator.
pub(super) struct Dominators {
    pub objects: Vec<ObjectId>,
    pub dominators: Vec<Place>,
}

pub(super) fn find(graph: &Graph, roots: &[ObjectId]) -> Dominators {
    let Search { objects, parents, places } = Search::new(graph, roots);
    let referrers = Referrers::new(graph, &objects, places);
    let count = objects.len();

    let mut semis: Vec<Place> = (0..count as u32).collect();
    roots.iter().for_each(|&root| semis[referrers.places[root as usize] as usize] = 0);
    let Referrers { ends, sources, places } = referrers;
    drop(places);
    let mut forest = Forest { best: (0..count as u32).collect(), ancestors: parents, path: vec![] };
    // The places that wait under their semidominator form lists, linked through `dominators`.
    let mut waiting = vec![NONE; count];
    let mut dominators = vec![0; count];
    for place in (1..count).rev() {
        let mut next = waiting[place];
        while next != NONE {
            let best = forest.best(next, place as Place, &semis);
            let dominator =
                if semis[best as usize] < place as Place { best } else { place as Place };
            next = std::mem::replace(&mut dominators[next as usize], dominator);
        }
        for &source in &sources[ends[place - 1] as usize..ends[place] as usize] {
            let semi = match source as usize <= place {
                true => source,
                false => semis[forest.best(source, place as Place, &semis) as usize],
            };
            semis[place] = semis[place].min(semi);
        }
        if semis[place] != 0 {
            dominators[place] =
                std::mem::replace(&mut waiting[semis[place] as usize], place as Place);
        }
    }
    for place in 1..count {
        if dominators[place] != semis[place] {
            dominators[place] = dominators[dominators[place] as usize];
        }
    }
    Dominators { objects, dominators }
}

struct Search {
    objects: Vec<ObjectId>,
    parents: Vec<Place>,
    /// By object; 0 for one that no root reaches.
    places: Vec<Place>,
}

impl Search {
    fn new(graph: &Graph, roots: &[ObjectId]) -> Self {
        let (mut objects, mut parents) = (vec![NONE], vec![0]);
        let mut places = vec![0; graph.len()];
        // For each object on the way down, how many of its references have been followed.
        let mut followed = vec![0u32];
        let mut place = 0;
        while let Some(done) = followed.last_mut() {
            let targets = if place == 0 { roots } else { graph.references(objects[place]) };
            let is_new = |&target: &ObjectId| places.get(target as usize) == Some(&0);
            if let Some(skipped) = targets[*done as usize..].iter().position(is_new) {
                let target = targets[*done as usize + skipped];
                *done += skipped as u32 + 1;
                parents.push(place as Place);
                place = objects.len();
                objects.push(target);
                places[target as usize] = place as Place;
                followed.push(0);
            } else {
                followed.pop();
                place = parents[place] as usize;
            }
        }
        Self { objects, parents, places }
    }
}

/// The references turned round: those to a place end at its entry in `ends`.
struct Referrers {
    ends: Vec<u32>,
    sources: Vec<Place>,
    places: Vec<Place>,
}

impl Referrers {
    fn new(graph: &Graph, objects: &[ObjectId], places: Vec<Place>) -> Self {
        let each = |visit: &mut dyn FnMut(Place, usize)| {
            for (object, &source) in (0..).zip(&places).filter(|(_, source)| **source != 0) {
                let targets = graph.references(object).iter();
                let targets = targets.filter_map(|&target| places.get(target as usize));
                targets.for_each(|&target| visit(source, target as usize));
            }
        };
        let mut ends = vec![0u32; objects.len()];
        each(&mut |_, target| ends[target] += 1);
        let total = super::starts_from_counts(&mut ends);
        let mut sources = vec![0; total as usize];
        each(&mut |source, target| {
            sources[ends[target] as usize] = source;
            ends[target] += 1;
        });
        Self { ends, sources, places }
    }
}

/// The part of the depth-first tree that is done, with its paths compressed.
struct Forest {
    ancestors: Vec<Place>,
    best: Vec<Place>,
    path: Vec<Place>,
}

impl Forest {
    /// The place with the least semidominator from `from` upwards, among those after `current`.
    fn best(&mut self, from: Place, current: Place, semis: &[Place]) -> Place {
        let mut top = from as usize;
        while self.ancestors[top] > current {
            self.path.push(top as Place);
            top = self.ancestors[top] as usize;
        }
        while let Some(below) = self.path.pop().map(|place| place as usize) {
            if semis[self.best[top] as usize] < semis[self.best[below] as usize] {
                self.best[below] = self.best[top];
            }
            self.ancestors[below] = self.ancestors[top];
            top = below;
        }
        self.best[from as usize]
    }
}
