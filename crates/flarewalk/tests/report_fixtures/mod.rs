//! Recordings made by hand, whose figures are round, for the tests of `report`, `export` and `diff`.

// Each test binary uses its own part of this.
#![allow(dead_code)]

mod answers;

#[allow(unused_imports)]
pub use answers::*;

use crate::support::Sandbox;
use flarewalk_recording::*;
use std::fs::File;

/// Each is the name of a method, a thread, a type and a message in [`hostile`].
pub const HOSTILE_NAMES: [&str; 9] = [
    "\u{1b}[2J\u{9b}31mred",
    "</title><script>document.title='run'</script>&\"]]>",
    "semi;colon",
    "two\nlines\r\u{2028}",
    "購物車.加入",
    "=SUM(1,2)",
    "Worker 12",
    "# remark",
    "\u{202e}reversed\0",
];

pub fn save(sandbox: &Sandbox, name: &str, mut builder: Builder) {
    builder.batch.end.get_or_insert_default();
    let mut writer = Writer::new(File::create(sandbox.path(name)).unwrap()).unwrap();
    writer.write(&builder.take()).unwrap();
}

/// A sandbox whose recording is this one.
pub fn holding(builder: Builder) -> Sandbox {
    let sandbox = Sandbox::new();
    save(&sandbox, Sandbox::FILE, builder);
    sandbox
}

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(String::from).collect()
}

pub fn managed_process(builder: &mut Builder, pid: u32, command: &str) -> Process {
    builder.process(Process {
        pid,
        command: words(command),
        runtime_version: Some("10.0.0".into()),
        engine: Engine::CpuTimer.into(),
        rate_hz: 250,
        allocation_mode: AllocationMode::Sampled.into(),
        runtime_events: true,
        ..Process::default()
    })
}

pub fn thread(builder: &mut Builder, process: ProcessId, os_id: u32, name: &str) -> ThreadId {
    builder.thread(Thread { process, os_id, name: name.into(), ..Thread::default() }).id
}

fn frame(builder: &mut Builder, name: &str) -> FrameId {
    let (module, origin, kind) = match name {
        _ if name.starts_with('[') => return builder.frame(name, None, FrameKind::Broken),
        _ if name.starts_with("System.") => {
            ("System.Private.CoreLib", Origin::Framework, FrameKind::Managed)
        }
        _ if name.starts_with("libclrjit.so+") => {
            ("libclrjit.so", Origin::Runtime, FrameKind::Native)
        }
        "memcpy" => ("libc.so.6", Origin::Native, FrameKind::Native),
        _ => ("Shop", Origin::Own, FrameKind::Managed),
    };
    let module =
        builder.module(Module { name: module.into(), origin: origin.into(), ..Module::default() });
    builder.frame(name, Some(module), kind)
}

/// The stack of frames that are given root first, with `>` between them.
pub fn stack(builder: &mut Builder, names: &str) -> StackId {
    let frames: Vec<_> = names.split(" > ").map(|name| frame(builder, name)).collect();
    builder.stack_of(frames)
}

/// Fills a span of milliseconds with running samples, 4 ms each.
pub fn run(builder: &mut Builder, thread: ThreadId, stack: StackId, ms: std::ops::Range<u64>) {
    for time_us in ms.step_by(4).map(|ms| ms * 1000) {
        let sample = Sample { time_us, thread, stack, cpu_us: 4000, wall_us: 4000, blocked: false };
        builder.batch.samples.push(sample);
    }
}

/// One second of two processes, with 1.2 s of CPU time, 2.2 s of wall time and every kind of event.
pub fn shop() -> Builder {
    let mut builder = Builder::default();
    let b = &mut builder;
    b.batch.run = Some(Run {
        command: words("dotnet Shop.dll"),
        started_unix_us: 1_700_000_000_000_000,
        recorder: "flarewalk 0.1.0".into(),
        platform: "linux x86_64".into(),
        cores: 4,
        live: true,
        call_patterns: words("Shop.Cart.*"),
        ..Run::default()
    });
    let shop = managed_process(b, 100, "dotnet Shop.dll").id;
    let tool = managed_process(b, 200, "/usr/bin/indexer").id;
    let (main, worker) = (thread(b, shop, 100, "Main"), thread(b, shop, 101, "Worker"));
    let indexer = thread(b, tool, 200, "");

    let add = stack(b, "Shop.Main() > Shop.Cart.Add(int)");
    let copy = stack(
        b,
        "Shop.Main() > Shop.Cart.Add(int) > System.String.Concat(string, string) > memcpy",
    );
    let total = stack(b, "Shop.Main() > Shop.Cart.Total() > Shop.Cart.Total() > Shop.Cart.Total()");
    let broken = stack(b, "[no unwind information] > memcpy");
    let wait = stack(b, "Shop.Work() > System.Threading.Monitor.Enter(object)");
    let index = stack(b, "Indexer.Main()");
    run(b, main, add, 0..400);
    run(b, main, copy, 400..600);
    run(b, main, total, 600..980);
    run(b, main, broken, 980..1000);
    run(b, indexer, index, 0..200);
    let blocked = Sample {
        thread: worker,
        stack: wait,
        wall_us: 1_000_000,
        blocked: true,
        ..Sample::default()
    };
    b.batch.samples.push(blocked);

    let mut allocation = |time_us, stack, type_name, bytes, objects, heap: Heap| {
        let type_name = b.text(type_name);
        let allocation = Allocation {
            time_us,
            thread: main,
            stack,
            type_name,
            bytes,
            objects,
            heap: heap.into(),
            ..Allocation::default()
        };
        b.batch.allocations.push(allocation);
        allocation
    };
    let lines = allocation(100_000, add, "Shop.Line", 6_000_000, 150_000, Heap::Small);
    let strings = allocation(450_000, copy, "string", 3_000_000, 30, Heap::Large);
    allocation(700_000, total, "byte[]", 1_000_000, 10, Heap::Pinned);
    b.survivor(Allocation { bytes: 2_000_000, ..lines });
    let survivor = b.survivor(strings);
    b.batch.survivors.push(Survivor { freed_us: Some(800_000), ..survivor });

    let (type_name, catcher) = (b.text("System.FormatException"), Some(frame(b, "Shop.Main()")));
    for (time_us, message) in [(10_000, "bad price"), (20_000, "bad price"), (30_000, "bad size")] {
        let message = Some(b.text(message));
        b.batch.exceptions.push(Exception {
            time_us,
            thread: main,
            stack: add,
            type_name,
            message,
            catcher,
            ..Exception::default()
        });
    }
    let type_name = b.text("System.NullReferenceException");
    b.batch.exceptions.push(Exception {
        time_us: 999_000,
        thread: main,
        stack: total,
        type_name,
        unhandled: true,
        ..Exception::default()
    });

    for (number, generation, kind) in
        [(1, 0, CollectionKind::Blocking), (2, 2, CollectionKind::Background)]
    {
        let time_us = 300_000 * u64::from(number);
        let pauses = (0..number.into())
            .map(|n: u64| Pause { time_us: time_us + n * 20_000, duration_us: 2000 });
        b.batch.collections.push(Collection {
            time_us,
            thread: main,
            stack: add,
            number,
            generation,
            reason: "small allocation".into(),
            kind: kind.into(),
            duration_us: 22_000,
            pauses: pauses.collect(),
            generation_bytes: vec![0, 1_000_000, 1_000_000, 3_000_000, 0],
            promoted_bytes: 1_000_000,
            heap_before_bytes: Some(8_000_000),
        });
    }
    let method = frame(b, "Shop.Cart.Add(int)");
    for (time_us, tier, duration_us, code_bytes) in
        [(1000, "tier 0", 300, 120), (200_000, "tier 1", 1500, 80)]
    {
        let tier = b.text(tier);
        b.batch.compilations.push(Compilation {
            time_us,
            thread: main,
            stack: add,
            method,
            tier,
            duration_us,
            code_bytes,
        });
    }
    for (time_us, duration_us, kind) in
        [(0, 400_000, WaitKind::Lock), (500_000, 250_000, WaitKind::Handle)]
    {
        b.batch.waits.push(Wait {
            spinning: false,
            borrowed_stack: false,
            time_us,
            thread: worker,
            stack: wait,
            duration_us,
            kind: kind.into(),
            ..Wait::default()
        });
    }
    let (outer, inner) =
        (stack(b, "Shop.Cart.Total()"), stack(b, "Shop.Cart.Total() > Shop.Cart.Total()"));
    for (stack, count, self_ns) in [(outer, 10, 4_000_000), (inner, 90, 16_000_000)] {
        b.batch.calls.push(Calls { time_us: 1_000_000, thread: main, stack, count, self_ns });
    }
    b.batch.call_spans.push(CallSpan {
        time_ns: 600_000_500,
        thread: main,
        stack: outer,
        duration_ns: 2_000_000,
    });
    for (time_us, cpu_us, megabytes) in [(500_000, 500_000, 40), (1_000_000, 750_000, 50)] {
        let (resident_bytes, heap_bytes) = (megabytes * 1_000_000, Some(megabytes * 100_000));
        b.batch.readings.push(Reading {
            time_us,
            process: shop,
            cpu_us,
            resident_bytes,
            heap_bytes,
            pool_threads: Some(3),
            ..Reading::default()
        });
    }
    b.batch.losses.push(Loss { time_us: 5000, what: "samples".into(), count: 7 });
    b.batch.end = Some(End { time_us: 1_000_000, exit_code: Some(134) });
    builder
}

/// Every hostile name in every place that holds a target's text, with 4 ms of CPU time each.
pub fn hostile() -> Builder {
    let mut builder = Builder::default();
    let b = &mut builder;
    let command = HOSTILE_NAMES.map(String::from).to_vec();
    b.batch.run = Some(Run { command, platform: HOSTILE_NAMES[0].into(), ..Run::default() });
    for (id, name) in (1..).zip(HOSTILE_NAMES) {
        let process = managed_process(b, id, name).id;
        let thread = thread(b, process, id, name);
        let module = b.module(Module { name: name.into(), ..Module::default() });
        let method = b.frame(name, Some(module), FrameKind::Managed);
        let text = b.text(name);
        let file = b.file(SourceFile {
            path: name.into(),
            text: Some(name.into()),
            ..SourceFile::default()
        });
        let lost = b.file(SourceFile { path: name.into(), ..SourceFile::default() });
        let stack = [lost, file].into_iter().fold(EMPTY_STACK, |parent, file| {
            let location =
                Some(b.location(Location { file, line: 1, tier: Some(text), method: 0 }));
            b.stack(Stack { parent, frame: method, location, ..Stack::default() })
        });
        run(b, thread, stack, 0..4);
        let batch = &mut b.batch;
        batch.allocations.push(Allocation {
            thread,
            stack,
            type_name: text,
            bytes: 8,
            objects: 1,
            ..Allocation::default()
        });
        // Enough for a finding.
        let (message, catcher) = (Some(text), Some(method));
        let thrown =
            Exception { thread, stack, type_name: text, message, catcher, ..Exception::default() };
        batch.exceptions.extend(vec![thrown; if id == 1 { 1000 } else { 1 }]);
        batch.snapshots.push(Snapshot {
            id: process,
            process,
            objects: 1,
            missing: Some(name.into()),
            roots: vec![Root { object: 0, kind: RootKind::Static.into(), name: Some(text) }],
            type_names: vec![text],
            bytes: vec![8],
            reference_counts: vec![0],
            ..Snapshot::default()
        });
        batch.collections.push(Collection { thread, reason: name.into(), ..Collection::default() });
        batch.compilations.push(Compilation {
            thread,
            method,
            tier: text,
            ..Compilation::default()
        });
        batch.waits.push(Wait { thread, stack, duration_us: 1, ..Wait::default() });
        batch.calls.push(Calls { thread, stack, count: 1, ..Calls::default() });
        batch.losses.push(Loss { what: name.into(), count: 1, ..Loss::default() });
        batch.notes.push(name.into());
    }
    builder
}

/// One sample of 4 ms on a stack of 20,000 frames, in which two methods call each other.
pub fn deep() -> Builder {
    let mut builder = Builder::default();
    let process = managed_process(&mut builder, 1, "deep").id;
    let thread = thread(&mut builder, process, 1, "Main");
    let stack = stack(&mut builder, &["Ping()", "Pong()"].repeat(10_000).join(" > "));
    run(&mut builder, thread, stack, 0..4);
    builder
}

#[track_caller]
pub fn assert_inert(text: &str, what: &str) {
    let active = |c: char| c != '\n' && (c.is_control() || ['\u{2028}', '\u{202e}'].contains(&c));
    assert!(
        !text.replace("\r\n", "\n").contains(active),
        "{what} has a control character: {text:?}"
    );
    assert!(!text.contains("two\nlines"), "{what} has a name's line break: {text}");
}
