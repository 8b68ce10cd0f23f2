//! What the collector reads of a target's native libraries: unwind tables, symbols and DWARF.

use crate::harness::{alone, random_for};
use crate::images::{BASE, image_parser, walk};
use crate::support::*;
use flarewalk_protocol::Library;
use flarewalk_recording::Builder;
use flarewalk_stacks::{AddressSpace, ImageCache};
use std::fs;

#[test]
fn native_libraries() {
    let _alone = alone();
    with_one_runtime(|dotnet, sandbox| {
        let path = sandbox.path("damaged").display().to_string();
        let parse = &|image: &[u8]| {
            fs::write(&path, image).unwrap();
            let (mut out, mut random) = (Builder::default(), random_for(image));
            let (end, path) = (BASE + image.len() as u64 * 2, path.clone());
            let library = Library { path, bias: BASE, start: BASE, end, build_id: Vec::new() };
            // The first library is the program, which would be read from this process.
            let program = Library { start: 0, end: 0, build_id: vec![0], ..library.clone() };
            let mut space = AddressSpace::new(0, None, ImageCache::new(false), None);
            space.set_libraries(&mut out, &[program, library]);
            let mut address = || random.u64(BASE..end);
            let stack = Vec::from_iter((0..64).flat_map(|_| address().to_le_bytes()));
            (0..2000).for_each(|_| walk(&mut space, &mut out, address(), &stack));
            let unnamed = |name: &str| name.starts_with('[') || name.starts_with("damaged+");
            out.batch.frames.iter().any(|frame| !unnamed(&frame.name))
        };
        let own = |name| target("Scenarios", &format!("lib{name}.so")).into();
        let of_runtime = dotnet.framework().join("libhostpolicy.so");
        let seeds = [own("interop"), own("stripped"), of_runtime];
        image_parser("libraries", parse)
            .fuzz(seeds.iter().map(|path| fs::read(path).unwrap()).collect());
    });
}
