//! Keeps `web/e2e/fixtures/awkward.flare` current: what the browser tests need and no real program gives.
//!
//! Every name in it is markup, one stack has 20,000 frames, its heap snapshot is partial and holds
//! a chain of 20,000 objects, and its source files come from a machine that does not exist.

use flarewalk_recording::*;
use std::fs::File;

const MARKUP: &str = "</script><img src=x onerror=\"alert(1)\"><!--\u{1b}[31m&;\n=工 7";
const DEPTH: u32 = 20_000;
/// The browser tests write this into a checkout.
const CART: &str = "class Cart {\n  void Add() {}\n}\n";

fn recording() -> Recording {
    let mut builder = Builder::default();
    let name = |what: &str| format!("{what} {MARKUP}");
    builder.batch.run = Some(Run { awaits: true, ..Run::default() });
    builder.process(Process { runtime_events: true, rate_hz: 100, ..Process::default() });
    builder.thread(Thread { name: name("thread"), ..Thread::default() });
    let module = Some(builder.module(Module { name: name("module"), ..Module::default() }));

    let mut long: Vec<_> = (1..=9000).map(|line| format!("line {line}")).collect();
    long[7999] = MARKUP.replace('\n', "");
    let embedded =
        SourceFile { path: name("file"), text: Some(long.join("\n")), ..Default::default() };
    let elsewhere = SourceFile {
        path: r"Q:\build\Shop\Cart.cs".into(),
        checksum_kind: ChecksumKind::Sha256.into(),
        checksum: ChecksumKind::Sha256.of(CART.as_bytes()),
        text: None,
    };
    // Relative, so that it names a file which the test makes in the viewer's folder.
    let unproven = SourceFile { path: "private.txt".into(), ..SourceFile::default() };
    let [embedded, elsewhere, unproven] = [embedded, elsewhere, unproven].map(|f| builder.file(f));

    let tier = Some(builder.text(&name("tier")));
    let mut call = |parent, name: &str, file, line, inlined, awaiting| {
        let frame = builder.frame(name, module, FrameKind::Managed);
        let location = Some(builder.location(Location { file, line, tier, method: 0 }));
        builder.stack(Stack {
            handler_of: 0,
            parent,
            frame,
            location,
            inlined,
            awaiting,
            ..Stack::default()
        })
    };
    let main = call(EMPTY_STACK, "Main()", embedded, 1, false, true);
    let deep =
        (1..DEPTH).fold(main, |parent, _| call(parent, "Recurse()", embedded, 2, false, false));
    let hot = call(deep, &name("method"), embedded, 8000, true, false);
    let cart = call(main, "Cart.Add()", elsewhere, 2, true, false);
    let private = call(main, "Private()", unproven, u32::MAX, false, false);
    for (at, (stack, us)) in (0..).zip([(hot, 600_000), (cart, 300_000), (private, 100_000)]) {
        let (time_us, cpu_us, wall_us) = (at * 1_000_000, us, 1_000_000);
        builder.batch.samples.push(Sample { time_us, stack, cpu_us, wall_us, ..Sample::default() });
    }
    builder.batch.awaits.push(Awaits {
        stack: cart,
        count: 1,
        duration_us: 5000,
        ..Default::default()
    });
    let wait = Wait { stack: hot, duration_us: 200_000, ..Wait::default() };
    builder.batch.waits.extend((0..14).map(|at| Wait { time_us: at * 200_000, ..wait }));
    let type_name = builder.text(&name("type"));
    let throw = Exception { stack: hot, type_name, ..Exception::default() };
    builder.batch.exceptions.extend([throw; 5000]);

    let (link, root_name) = (builder.text("Link"), Some(builder.text(&name("field"))));
    let objects = DEPTH as usize + 1;
    builder.batch.snapshots.push(Snapshot {
        objects: DEPTH + 1,
        missing: Some(name("reason")),
        roots: vec![Root { object: 0, kind: RootKind::Static.into(), name: root_name }],
        type_names: [vec![link; objects - 1], vec![type_name]].concat(),
        bytes: [vec![50; objects - 1], vec![1_000_000]].concat(),
        reference_counts: [vec![1; objects - 1], vec![0]].concat(),
        references: (1..=DEPTH).collect(),
        ..Snapshot::default()
    });
    builder.batch.end = Some(End { time_us: 3_000_000, exit_code: Some(0) });
    builder.finish().unwrap()
}

#[test]
fn the_browser_tests_recording_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../web/e2e/fixtures/awkward.flare");
    let stored = File::open(path).ok().and_then(|file| read(file).ok());
    if stored.map(|opened| opened.recording) != Some(recording()) {
        recording().write(File::create(path).unwrap()).unwrap();
        panic!("web/e2e/fixtures/awkward.flare was out of date and has been rewritten; commit it");
    }
}
