//! Writes a made-up heap snapshot for the benchmark: `large_heap FILE mixed|chain|wide OBJECTS`.
//!
//! `mixed` is a tree of 1,000 types in which each object also refers to one anywhere in the heap,
//! so that few references are near in memory. `chain` is one linked list, and `wide` one array.

use flarewalk_recording::*;
use std::{error::Error, fs::File};

const TYPES: u32 = 1000;
const OBJECTS_PER_CHUNK: u32 = 100_000;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, shape, objects] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: large_heap FILE mixed|chain|wide OBJECTS".into());
    };
    let objects: u32 = objects.parse()?;
    let scatter = |seed: u32, below: u32| {
        ((u64::from(seed).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % u64::from(below)) as u32
    };

    let mut builder = Builder::default();
    builder.process(Process::default());
    (0..TYPES).for_each(|id| _ = builder.text(&format!("Large.Type{id}")));
    let name = Some(builder.text("Large.Cache.All"));
    let mut roots = vec![Root { object: 0, kind: RootKind::Static.into(), name }];
    let mut writer = Writer::new(File::create(path)?)?;
    for first in (0..objects).step_by(OBJECTS_PER_CHUNK as usize) {
        let roots = std::mem::take(&mut roots);
        let mut part = Snapshot { objects, roots, ..Snapshot::default() };
        for object in first..objects.min(first + OBJECTS_PER_CHUNK) {
            let (type_name, mut references) = match shape.as_str() {
                "mixed" => {
                    let references = vec![2 * object + 1, 2 * object + 2, scatter(object, objects)];
                    (scatter(object, 1 + scatter(!object, TYPES)), references)
                }
                "chain" => (0, vec![object + 1]),
                "wide" if object == 0 => (0, (1..objects).collect()),
                "wide" => (1, Vec::new()),
                _ => return Err("the shape is mixed, chain or wide".into()),
            };
            references.retain(|&target| target < objects);
            part.type_names.push(type_name);
            part.bytes.push(24 + 8 * references.len() as u64);
            part.reference_counts.push(references.len() as u32);
            part.references.extend(references);
        }
        builder.batch.snapshots.push(part);
        writer.write(&builder.take())?;
    }
    builder.batch.end = Some(End::default());
    Ok(writer.write(&builder.take())?)
}
