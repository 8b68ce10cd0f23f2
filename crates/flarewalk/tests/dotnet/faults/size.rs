//! Big processes and big recordings.

use super::scale::{count, random};
use crate::support::*;
use flarewalk_recording::{Builder, End, Engine, FrameKind, Process, Sample, Thread, Writer};
use std::fs::File;

#[test]
fn millions_of_objects_are_all_counted_and_all_in_the_snapshot() {
    each_runtime(|dotnet, sandbox| {
        let objects = count(200_000, 20_000_000);
        let line = dotnet.scenario(&format!("faults heap {objects}"));
        let Recorded { run, profile } = sandbox.record("--alloc exact --heap", &line);
        assert_eq!(run.number("chains"), objects / 1000);
        let is_link = |name| profile.text(name) == "Scenarios.Faults.Link";
        let made = profile.allocations.iter().filter(|made| is_link(made.type_name));
        assert_eq!(made.map(|made| made.objects).sum::<u64>(), objects);
        let [snapshot] = &profile.snapshots[..] else { panic!("no snapshot: {}", run.stderr) };
        assert_eq!(snapshot.why_partial(), None);
        assert_eq!(
            snapshot.type_names.iter().filter(|&&name| is_link(name)).count() as u64,
            objects
        );
        assert_says(&sandbox.report("--view heap").stdout, "Scenarios.Faults.Link");
    });
}

#[test]
fn millions_of_samples_slightly_out_of_order_add_up_beside_a_deep_stack() {
    const THREADS: u64 = 32;
    const DEPTH: usize = 20_000;
    let (sandbox, mut random, mut out) = (Sandbox::new(), random(), Builder::default());
    out.process(Process { engine: Engine::CpuTimer.into(), rate_hz: 250, ..Process::default() });
    (0..THREADS).for_each(|_| _ = out.thread(Thread::default()));
    let frames: Vec<_> =
        (0..1000).map(|id| out.frame(&format!("Method{id}()"), None, FrameKind::Managed)).collect();
    let mut stacks: Vec<_> = (0..2000)
        .map(|_| out.stack_of((0..random.usize(1..30)).map(|_| frames[random.usize(1..1000)])))
        .collect();
    stacks.push(out.stack_of([frames[0]; DEPTH]));

    let mut writer = Writer::new(File::create(sandbox.path(Sandbox::FILE)).unwrap()).unwrap();
    let (samples, mut total_us) = (count(500_000, 50_000_000), 0);
    for index in 0..samples {
        let cpu_us = random.u32(1..4000);
        total_us += u64::from(cpu_us);
        out.batch.samples.push(Sample {
            time_us: index / THREADS * 4000 + random.u64(..10_000),
            thread: (index % THREADS) as u32,
            stack: stacks[random.usize(..stacks.len())],
            cpu_us,
            wall_us: 4000,
            blocked: false,
        });
        if index % 8000 == 0 {
            writer.write(&out.take()).unwrap();
        }
    }
    out.batch.end = Some(End { time_us: samples / THREADS * 4000 + 20_000, exit_code: None });
    writer.write(&out.take()).unwrap();

    assert_eq!(sandbox.report("--json").json()["samples"], samples);
    let folded = sandbox.folded("");
    assert_eq!(folded.iter().map(|line| line.1).sum::<u64>(), total_us);
    assert_eq!(folded.iter().map(|line| line.0.matches("Method0()").count()).max(), Some(DEPTH));
}
