//! Writes the made-up recording that the viewer's benchmark opens: `large_recording FILE SAMPLES`.
//! With a third argument, `exceptions`, each sample comes with an exception.
//!
//! It has 32 threads at 100 Hz, 20,000 methods, and a call tree of 100,000 nodes whose stacks are
//! about 40 frames deep. As in a real profile, a few stacks are far hotter than the rest.

use flarewalk_recording::*;
use std::{error::Error, fs::File};

const THREADS: u32 = 32;
const METHODS: u64 = 20_000;
const NODES: usize = 100_000;
const TRUNK: usize = 25;
const PERIOD_US: u32 = 10_000;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, samples, extra @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: large_recording FILE SAMPLES [exceptions]".into());
    };
    let mut state = 1u64;
    let mut random = |below: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % below
    };

    let mut builder = Builder::default();
    builder.process(Process {
        rate_hz: 100,
        engine: Engine::CpuTimer.into(),
        ..Process::default()
    });
    for os_id in 0..THREADS {
        builder.thread(Thread { os_id, name: format!("Worker {os_id}"), ..Thread::default() });
    }
    let modules = [Origin::Own, Origin::Framework, Origin::Runtime].map(|origin| {
        builder.module(Module {
            name: format!("{origin:?}"),
            origin: origin.into(),
            ..Module::default()
        })
    });
    for id in 0..METHODS {
        let name = format!("Large.Area{}.Type{}.Method{id}(int, string)", id / 500, id / 10);
        builder.frame(&name, Some(modules[id as usize % modules.len()]), FrameKind::Managed);
    }
    let mut stacks = vec![builder.stack_of(0..TRUNK as FrameId)];
    while stacks.len() < NODES {
        let mut parent = stacks[random(stacks.len() as u64) as usize];
        for _ in 0..=random(3) {
            let frame = random(METHODS) as FrameId;
            parent = builder.stack(Stack { parent, frame, ..Stack::default() });
            stacks.push(parent);
        }
    }

    let mut writer = Writer::new(File::create(path)?)?;
    let ticks = samples.parse::<u64>()? / u64::from(THREADS);
    for tick in 0..ticks {
        for thread in 0..THREADS {
            let among = 1 + random(stacks.len() as u64);
            builder.batch.samples.push(Sample {
                time_us: tick * u64::from(PERIOD_US) + u64::from(thread),
                thread,
                stack: stacks[random(among) as usize],
                cpu_us: PERIOD_US - random(200) as u32,
                wall_us: PERIOD_US,
                blocked: false,
            });
            if extra == ["exceptions"] {
                let Sample { time_us, stack, .. } =
                    builder.batch.samples[builder.batch.samples.len() - 1];
                let type_name = builder.text(&format!("Large.Failure{}", random(20)));
                let message = Some(builder.text(&format!("Order {} was not found", random(5000))));
                let thrown = Exception {
                    time_us,
                    thread,
                    stack,
                    type_name,
                    message,
                    ..Exception::default()
                };
                builder.batch.exceptions.push(thrown);
            }
        }
        if tick % 100 == 0 {
            writer.write(&builder.take())?;
        }
    }
    builder.batch.end = Some(End { time_us: ticks * u64::from(PERIOD_US), exit_code: Some(0) });
    Ok(writer.write(&builder.take())?)
}
