//! Runs of any length and date, fed to the real sinks without the wait.

use flarewalk_collect::{Progress, Sink, Target};
use flarewalk_recording::*;
use flarewalk_sinks::push::Pushes;
use flarewalk_sinks::{Folder, Output, Periods, Rotation, Status};
use std::path::PathBuf;
use std::time::Duration;

pub const MINUTE_US: u64 = 60 * SECOND_US;

pub struct MadeUp {
    pub run: Run,
    pub pid: u32,
    pub minutes: u64,
}

impl MadeUp {
    pub fn new(start: &str, minutes: u64) -> Self {
        let start = humantime::parse_rfc3339(start).unwrap().duration_since(std::time::UNIX_EPOCH);
        let run = Run { started_unix_us: start.unwrap().as_micros() as u64, ..Run::default() };
        Self { run, pid: 7, minutes }
    }

    /// Each minute has 6 s of CPU time in `Steady`, and what `fill` adds. Returns whether all was delivered.
    pub fn feed(
        &self,
        folder: Option<PathBuf>,
        pushes: Option<Pushes>,
        fill: impl Fn(&mut Builder, u64),
    ) -> bool {
        let hourly =
            |path| Rotation::new(Duration::from_secs(3600), Folder::open(path, u64::MAX).unwrap());
        let status = Status::new(&Target::Launch(Vec::new()), None);
        let mut sink = Box::new(Periods::new(None, folder.map(hourly), pushes, status));
        let (mut builder, mut segmenter) = (Builder::default(), Segmenter::default());
        builder.batch.run = Some(self.run.clone());
        builder.process(Process {
            pid: self.pid,
            runtime_events: true,
            engine: Engine::CpuTimer.into(),
            ..Process::default()
        });
        builder.thread(Thread { os_id: self.pid, name: "Worker".into(), ..Thread::default() });
        for minute in 0..self.minutes {
            work(&mut builder, &["Steady"], minute * MINUTE_US, 6_000_000, 60_000_000);
            fill(&mut builder, minute);
            let time_us = (minute + 1) * MINUTE_US;
            builder.batch.end =
                (minute + 1 == self.minutes).then_some(End { time_us, exit_code: None });
            sink.progress(&Progress {
                elapsed: Duration::from_micros(time_us),
                processes: 1,
                samples: 0,
            });
            if sink.wants_segment() {
                segmenter.cut();
            }
            sink.write(segmenter.take(&mut builder)).unwrap();
        }
        !sink.close().failed
    }
}

pub fn work(
    builder: &mut Builder,
    names: &[&str],
    time_us: u64,
    cpu_us: u32,
    wall_us: u32,
) -> StackId {
    let frames: Vec<_> =
        names.iter().map(|it| builder.frame(it, None, FrameKind::Managed)).collect();
    let stack = builder.stack_of(frames);
    builder.batch.samples.push(Sample {
        time_us,
        thread: 0,
        stack,
        cpu_us,
        wall_us,
        blocked: false,
    });
    stack
}

/// 40,000 stacks of a millisecond each, whose names alone take 6 MB.
pub fn crowd(builder: &mut Builder, minute: u64) {
    for number in (0..40_000).filter(|_| minute == 0) {
        work(builder, &["Crowd", &format!("Method{number:0150}")], 0, 1000, 1000);
    }
}
