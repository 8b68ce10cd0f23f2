//! The files that users open: recordings, .nettrace, .gcdump and pprof files, and folded stacks.

use crate::choices::choices;
use crate::harness::{Parser, alone, random_for};
use crate::support::*;
use crate::{FLAGS, SCENARIO, mutate};
use fastrand::Rng;
use flarewalk_formats::{chrome, csv, firefox, folded, nettrace, pprof, speedscope, svg};
use flarewalk_query::{Comparison, Filter, GroupBy, Metric, Retention, Selection, Shape, Sort};
use flarewalk_recording::{Batch, Merger, Recording, Writer};
use prost::Message;
use std::{fs, io};

const VERSION_1: &[u8] = include_bytes!("../../../recording/tests/fixtures/version-1.flare");
const VERSION_2: &[u8] = include_bytes!("../../../recording/tests/fixtures/version-2.flare");

/// Asks what reports, exports and the viewer ask, of one metric and filter.
fn analyse(recording: &Recording, mut random: Rng) -> bool {
    let filter = match random.u8(..4) {
        0 => Filter { from_us: 1000, to_us: Some(recording.duration_us / 2), ..Filter::default() },
        1 => Filter { keep: vec!["e".into()], drop: vec!["x*y".into()], ..Filter::default() },
        2 => Filter { without_idle: Some(Metric::Await), ..Filter::default() },
        _ => Filter::default(),
    };
    let (selection, metric) =
        (&Selection::new(recording, &filter), random.choice(Metric::ALL).unwrap());
    let own_code = random.bool();
    let group_by =
        [GroupBy::Method, GroupBy::Method, GroupBy::Type, GroupBy::Namespace, GroupBy::Category]
            [random.usize(..5)];
    let shape = Shape { by_thread: random.bool(), own_code, group_by, ..Shape::default() };
    let _ = (selection.summary(), selection.threads(), selection.readings(), selection.gc());
    let _ = (selection.jit(), selection.locks(), selection.exceptions(), selection.allocations());
    let _ = (selection.calls(&shape), selection.thread_series(metric, 50));
    let _ = (selection.findings(), selection.lines(metric), selection.memory());
    for snapshot in selection.snapshots() {
        let retention = Retention::new(snapshot);
        let _ = random.choice(&snapshot.type_names).map(|&name| retention.paths(snapshot, name, 3));
    }
    let tree = selection.tree(metric, &shape);
    let _ = (tree.functions(), tree.inverted(0), tree.pruned(1), selection.series(metric, 200));
    let _ = Comparison::new(&Selection::all(recording), selection, metric, &shape);

    let (profile, out) =
        (&flarewalk_formats::Profile { selection, metric, shape }, &mut io::sink());
    let _ = match random.u8(..7) {
        0 => chrome::write(profile, out),
        1 => csv::write(profile, Sort::ByTotal, out),
        2 => firefox::write(profile, out),
        3 => folded::write(profile, out),
        4 => pprof::write(profile, out),
        5 => speedscope::write(profile, out),
        _ => svg::write(profile, false, 0, out),
    };
    true
}

/// A file of one chunk, whose checksum is right whatever it holds.
fn file(packed: &[u8], plain_len: usize) -> Vec<u8> {
    let header = [packed.len() as u32, plain_len as u32, crc32fast::hash(packed)];
    let start = Writer::new(Vec::new()).unwrap().into_inner();
    [&start, header.map(u32::to_le_bytes).as_flattened(), packed].concat()
}

fn pack(plain: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(plain, -5).unwrap()
}

fn is_valid(plain: &[u8]) -> bool {
    Batch::decode(plain).is_ok_and(|batch| Merger::default().append(batch).is_ok())
}

/// Piles up changes that the reader lets through, and sometimes ends with one that it may not.
fn damage(random: &mut Rng, plain: &mut Vec<u8>) {
    for _ in 0..1 << random.u8(..6) {
        let mut changed = plain.clone();
        mutate::field(random, &mut changed);
        if is_valid(&changed) {
            *plain = changed;
        } else if random.u8(..30) == 0 {
            return *plain = changed;
        }
    }
}

/// The first few records of each kind, with their ids bent to fit. Small inputs are many times faster.
fn thinned(recording: Recording) -> Vec<u8> {
    const KEPT: u32 = 60;
    fn cut<T>(records: &mut Vec<T>, ids: impl Fn(&mut T) -> Vec<&mut u32>) {
        records.truncate(KEPT as usize);
        records.iter_mut().flat_map(ids).for_each(|id| *id %= KEPT);
    }
    let mut batch = Batch::default();
    recording.each_batch(|part| Ok(batch.merge(&*part.encode_to_vec())?)).unwrap();
    cut(&mut batch.frames, |_| Vec::new());
    cut(&mut batch.texts, |_| Vec::new());
    cut(&mut batch.locations, |it| it.tier.iter_mut().collect());
    cut(&mut batch.stacks, |it| vec![&mut it.frame]);
    let locations = batch.locations.len() as u32;
    for (id, stack) in (0..).zip(&mut batch.stacks) {
        stack.location = (id % 2 == 0).then(|| u32::checked_rem(id, locations)).flatten();
    }
    cut(&mut batch.samples, |it| vec![&mut it.stack]);
    cut(&mut batch.allocations, |it| vec![&mut it.stack, &mut it.type_name]);
    cut(&mut batch.native_allocations, |it| vec![&mut it.stack, &mut it.type_name]);
    cut(&mut batch.survivors, |it| vec![&mut it.allocation.stack, &mut it.allocation.type_name]);
    cut(&mut batch.exceptions, |it| {
        let optional = it.message.iter_mut().chain(&mut it.catcher);
        optional.chain([&mut it.stack, &mut it.type_name]).collect()
    });
    cut(&mut batch.collections, |it| vec![&mut it.stack]);
    cut(&mut batch.compilations, |it| vec![&mut it.stack, &mut it.method, &mut it.tier]);
    cut(&mut batch.waits, |it| vec![&mut it.stack]);
    cut(&mut batch.calls, |it| vec![&mut it.stack]);
    cut(&mut batch.call_spans, |it| vec![&mut it.stack]);
    cut(&mut batch.awaits, |it| vec![&mut it.stack]);
    for snapshot in &mut batch.snapshots {
        cut(&mut snapshot.roots, |it| it.name.iter_mut().chain([&mut it.object]).collect());
        cut(&mut snapshot.type_names, |it| vec![it]);
        cut(&mut snapshot.bytes, |_| Vec::new());
        cut(&mut snapshot.reference_counts, |it| vec![it]);
        snapshot.references.truncate(snapshot.reference_counts.iter().sum::<u32>() as usize);
        snapshot.references.iter_mut().for_each(|object| *object %= KEPT);
        cut(&mut snapshot.fields, |it| vec![&mut it.name, &mut it.site]);
        snapshot.reference_fields.truncate(snapshot.references.len());
        snapshot.reference_fields.iter_mut().for_each(|field| *field %= KEPT);
    }
    batch.encode_to_vec()
}

/// A recording of today and one of the first release.
fn batches(dotnet: &Dotnet, sandbox: &Sandbox) -> Vec<Vec<u8>> {
    let fresh = sandbox.record(FLAGS, &dotnet.scenario(SCENARIO)).profile.clone();
    [fresh, flarewalk_recording::read(VERSION_1).unwrap().recording].map(thinned).into()
}

#[test]
fn the_chunks_of_a_recording() {
    let _alone = alone();
    let opens = |bytes: &[u8]| flarewalk_recording::read(bytes).is_ok_and(|it| it.damage.is_none());
    let parse = &|bytes: &[u8]| {
        flarewalk_recording::read(bytes).is_ok_and(|it| !it.recording.frames.is_empty())
    };
    // A chunk may claim to unpack to 256 MiB.
    Parser { name: "chunks", megabytes: 300, mutate: mutate::bytes, parse }
        .fuzz(vec![VERSION_1.to_vec(), VERSION_2.to_vec()]);

    let plain = thinned(flarewalk_recording::read(VERSION_1).unwrap().recording);
    let parse = &|packed: &[u8]| opens(&file(packed, plain.len()));
    Parser { name: "compression", megabytes: 64, mutate: mutate::bytes, parse }
        .fuzz(vec![pack(&plain)]);
}

#[test]
fn the_records_of_a_recording_through_analysis_and_export() {
    let _alone = alone();
    with_one_runtime(|dotnet, sandbox| {
        let parse = &|plain: &[u8]| {
            let opened = flarewalk_recording::read(&*file(&pack(plain), plain.len())).unwrap();
            opened.damage.is_none() && analyse(&opened.recording, random_for(plain))
        };
        let seeds = batches(dotnet, sandbox);
        Parser { name: "records", megabytes: 128, mutate: damage, parse }.fuzz(seeds);
    });
}

#[test]
fn the_records_of_a_recording_through_every_command() {
    let _alone = alone();
    with_one_runtime(|dotnet, sandbox| {
        let seeds = batches(dotnet, sandbox);
        let mut commands = vec!["diff test.flare test.flare".to_owned()];
        for words in ["report test.flare --view", "export test.flare --format"] {
            commands
                .extend(choices(sandbox, words).iter().map(|choice| format!("{words} {choice}")));
        }
        let parse = &|plain: &[u8]| {
            if !is_valid(plain) {
                return false;
            }
            fs::write(sandbox.path(Sandbox::FILE), file(&pack(plain), plain.len())).unwrap();
            let mut random = random_for(plain);
            for _ in 0..3 {
                let words = random.choice(&commands).unwrap();
                let metric = match random.bool() {
                    true => format!("--metric {}", random.choice(Metric::ALL).unwrap()),
                    false => String::new(),
                };
                let run =
                    crate::confined(sandbox, &sandbox.flarewalk(&format!("{words} {metric}")))
                        .run();
                assert!(run.code <= 2, "{words} {metric} exits with {}: {}", run.code, run.stderr);
            }
            true
        };
        Parser { name: "commands", megabytes: 256, mutate: damage, parse }.fuzz(seeds);
    });
}

/// No runtime at hand writes format 6, so this has a block of each kind.
fn trace_of_format_6() -> Vec<u8> {
    let words =
        |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let sized = |bytes: &[u8]| [&(bytes.len() as u16).to_le_bytes(), bytes].concat();
    let provider = b"\x01\x23Microsoft-DotNETCore-SampleProfiler\x00";
    let sample = b"\x8F\x01\x00\x01\x00\x01\x01\x64\x04\x02\0\0\0";
    let blocks = [
        (1, words(&[0x1_07EA, 0x1_0004, 0, 0, 0, 0, 1_000_000, 0, 8, 0])),
        (3, [sized(&[]), sized(provider)].concat()),
        (6, sized(b"\x01\x01\x04main\x02\x07\x03\x08\x04\x01k\x01v")),
        (5, words(&[1, 1, 16, 0x1000, 0, 0x2000, 0])),
        (2, [words(&[0x1_0004]), sample.repeat(5)].concat()),
        (4, [words(&[500, 0, 1, 1]), vec![1, 5]].concat()),
        (7, vec![1, 5]),
        (0, Vec::new()),
    ];
    let blocks =
        blocks.map(|(kind, body)| [words(&[kind << 24 | body.len() as u32]), body].concat());
    [nettrace::MAGIC.to_vec(), words(&[0, 6, 0]), blocks.concat()].concat()
}

#[test]
fn nettrace_files() {
    let _alone = alone();
    with_one_runtime(|dotnet, sandbox| {
        let providers = "Microsoft-DotNETCore-SampleProfiler:0:4,\
                         Microsoft-Windows-DotNETRuntime:C000000C019:5";
        let trace = |scenario, rundown| {
            let mut command = sandbox.command(&dotnet.scenario(scenario));
            command.env("DOTNET_EnableEventPipe", "1").env("DOTNET_EventPipeConfig", providers);
            command
                .env("DOTNET_EventPipeRundown", rundown)
                .env("DOTNET_EventPipeOutputPath", "trace");
            command.run().success();
            fs::read(sandbox.path("trace")).unwrap()
        };
        let seeds = vec![trace(SCENARIO, "0"), trace("hello", "1"), trace_of_format_6()];
        let parse = &|bytes: &[u8]| {
            nettrace::read(bytes)
                .is_ok_and(|it| analyse(&it.recording, random_for(bytes)) && it.damage.is_none())
        };
        Parser { name: "nettrace", megabytes: 128, mutate: mutate::bytes, parse }.fuzz(seeds);
    });
}

#[test]
fn heap_dumps() {
    let _alone = alone();
    let parse = &|bytes: &[u8]| {
        flarewalk_formats::gcdump::read(bytes).is_ok_and(|it| analyse(&it, random_for(bytes)))
    };
    Parser { name: "gcdump", megabytes: 256, mutate: mutate::bytes, parse }.fuzz(vec![gcdump(20)]);
}

#[test]
fn pprof_files() {
    let _alone = alone();
    let plain = thinned(flarewalk_recording::read(VERSION_1).unwrap().recording);
    let recording =
        flarewalk_recording::read(&*file(&pack(&plain), plain.len())).unwrap().recording;
    let (selection, mut packed, mut seed) = (&Selection::all(&recording), Vec::new(), Vec::new());
    pprof::write(
        &flarewalk_formats::Profile { selection, metric: Metric::Cpu, shape: Shape::default() },
        &mut packed,
    )
    .unwrap();
    io::copy(&mut flate2::read::GzDecoder::new(&*packed), &mut seed).unwrap();
    let parse = &|bytes: &[u8]| {
        pprof::could_start(bytes)
            && pprof::read(bytes).is_ok_and(|it| analyse(&it, random_for(bytes)))
    };
    Parser { name: "pprof", megabytes: 256, mutate: mutate::field, parse }.fuzz(vec![seed]);
}

#[test]
fn folded_stacks() {
    let _alone = alone();
    let plain = thinned(flarewalk_recording::read(VERSION_1).unwrap().recording);
    let recording =
        flarewalk_recording::read(&*file(&pack(&plain), plain.len())).unwrap().recording;
    let (selection, mut real) = (&Selection::all(&recording), Vec::new());
    let profile =
        flarewalk_formats::Profile { selection, metric: Metric::Cpu, shape: Shape::default() };
    folded::write(&profile, &mut real).unwrap();
    let typed = "\u{feff}# a comment\r\nmain;工作 0.25\r\nmain; b\t1e3\r\n\r\n;; 70000000000\n";
    let wide = typed.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let parse = &|bytes: &[u8]| {
        let recording = folded::read(bytes).and_then(|stacks| {
            let scale = stacks.scale();
            stacks.into_recording(scale)
        });
        folded::could_start(bytes) && recording.is_ok_and(|it| analyse(&it, random_for(bytes)))
    };
    Parser { name: "folded", megabytes: 256, mutate: mutate::bytes, parse }.fuzz(vec![
        real,
        typed.into(),
        wide,
    ]);
}
