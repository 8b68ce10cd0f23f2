//! What the collector reads of a target's assemblies: headers, metadata, signatures, ReadyToRun, PDBs.

use crate::harness::{Parser, alone, random_for};
use crate::images::{BASE, image_parser, walk};
use crate::mutate;
use crate::support::*;
use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::image::{HEADER_BYTES, Headers};
use flarewalk_clr::metadata::{Metadata, table, token};
use flarewalk_clr::names::{MethodId, Modules, TypeId, type_name};
use flarewalk_clr::signature::{Generics, SignatureReader};
use flarewalk_protocol::{Code, Inlinee, Mapping, Method, Module, SourceMap};
use flarewalk_recording::Builder;
use flarewalk_stacks::{AddressSpace, ImageCache};
use std::fs;
use std::ops::Range;
use std::path::Path;

fn metadata_of(image: &[u8]) -> Vec<u8> {
    let headers = Headers::parse(image).unwrap();
    let read = |range: Range<u32>| {
        Some(image[headers.offset(range.start, true)? as usize..][..range.len()].to_vec())
    };
    read(headers.directories(read).unwrap().metadata).unwrap()
}

/// Small, precompiled, and full of generics.
fn framework_image(dotnet: &Dotnet) -> Vec<u8> {
    fs::read(dotnet.framework().join("System.Collections.dll")).unwrap()
}

struct Only(Metadata);

impl Modules for Only {
    fn metadata(&self, _: u64) -> Option<&Metadata> {
        Some(&self.0)
    }
}

#[test]
fn metadata_and_signatures() {
    let _alone = alone();
    with_one_runtime(|dotnet, _| {
        let own = fs::read(target("Scenarios", "Scenarios.dll")).unwrap();
        let seeds = vec![metadata_of(&own), metadata_of(&framework_image(dotnet))];
        let real = Metadata::parse(seeds[1].clone()).unwrap();
        let parse = &|bytes: &[u8]| {
            let Some(modules) = Metadata::parse(bytes.to_vec()).map(Only) else { return false };
            let (metadata, mut random) = (&modules.0, random_for(bytes));
            let _ = (metadata.assembly_name(), metadata.mvid());
            for _ in 0..200 {
                let mut any =
                    |table| token(table, random.u32(..metadata.rows(table).min(9999) + 2));
                let (token, arguments) = (any(table::METHOD_DEF), TypeId::default());
                MethodId { module: 0, token, arguments }.name(&modules);
                type_name(metadata, any(table::TYPE_DEF), vec!["int".into()]);
                type_name(metadata, any(table::TYPE_REF), Vec::new());
            }
            true
        };
        Parser { name: "metadata", megabytes: 64, mutate: |r, b| mutate::in_place(r, b), parse }
            .fuzz(seeds);

        let blob = |row| Some(real.blob(table::METHOD_DEF, row, 4)?.0.to_vec());
        let signatures = (1..=real.rows(table::METHOD_DEF)).filter_map(blob).collect();
        let generics = Generics { of_type: vec!["K".into()], of_method: vec!["V".into()] };
        let parse = &|bytes: &[u8]| {
            let reader = || SignatureReader::new(Bytes(bytes), Some(&real), &generics);
            let _ = (reader().named_type(), reader().type_list());
            reader().parameters().is_some()
        };
        Parser { name: "signatures", megabytes: 64, mutate: mutate::bytes, parse }.fuzz(signatures);
    });
}

/// A process that has loaded this image as module 1.
fn load(out: &mut Builder, path: &Path, image: &[u8]) -> AddressSpace {
    fs::write(path, image).unwrap();
    let mut space = AddressSpace::new(std::process::id(), None, ImageCache::new(false), None);
    let (path, headers) = (path.display().to_string(), &image[..HEADER_BYTES]);
    space
        .load_module(out, &Module { id: 1, path, base: BASE, flat: false, headers, metadata: &[] });
    space
}

#[test]
fn ready_to_run_images() {
    let _alone = alone();
    with_one_runtime(|dotnet, sandbox| {
        let parse = &|image: &[u8]| {
            let (mut out, mut random) = (Builder::default(), random_for(image));
            let mut space = load(&mut out, &sandbox.path("Image.dll"), image);
            let mut address = || BASE + random.u64(..image.len() as u64 * 2);
            let stack = Vec::from_iter((0..64).flat_map(|_| address().to_le_bytes()));
            (0..300).for_each(|_| walk(&mut space, &mut out, address(), &stack));
            out.batch.frames.iter().any(|frame| frame.name.starts_with("System.Collections."))
        };
        image_parser("ready-to-run", parse).fuzz(vec![framework_image(dotnet)]);
    });
}

#[test]
fn portable_pdbs_and_method_bodies() {
    let _alone = alone();
    let [pdb, image] = ["Shop.pdb", "Shop.dll"].map(|file| fs::read(target("Shop", file)).unwrap());
    let methods = Metadata::parse(metadata_of(&image)).unwrap().rows(table::METHOD_DEF);
    let sandbox = Sandbox::new();
    let parse = &|both: &[u8]| {
        let (mut out, mut random) = (Builder::default(), random_for(both));
        fs::write(sandbox.path("Shop.pdb"), &both[..pdb.len()]).unwrap();
        let mut space = load(&mut out, &sandbox.path("Shop.dll"), &both[pdb.len()..]);
        for row in 1..=methods {
            let id = |row| MethodId {
                module: 1,
                token: token(table::METHOD_DEF, row),
                arguments: TypeId::default(),
            };
            let inlinees = vec![Inlinee {
                method: id(random.u32(1..=methods)),
                parent: 0,
                call: random.u32(..50),
            }];
            let mappings = vec![Mapping { offset: 0, il: Some(random.u32(..300)), inlinee: 1 }];
            let (start, method, map) = (
                u64::from(row) << 20,
                Method::Defined(id(row)),
                SourceMap { inlinees, mappings, ..SourceMap::default() },
            );
            space.add_code(
                &mut out,
                Code {
                    edited: None,
                    start,
                    len: 16,
                    method,
                    funclets: Vec::new(),
                    tier: None,
                    map,
                },
            );
            walk(&mut space, &mut out, start + 1, &[]);
        }
        !out.batch.locations.is_empty()
    };
    image_parser("pdb", parse).fuzz(vec![[&pdb[..], &image].concat()]);
}
