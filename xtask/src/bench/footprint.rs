//! What a default recording takes besides the target's time.

use super::kestrel;
use super::rig::{Profiler, Rig};
use super::table::{Series, Table};
use anyhow::{Context, Result};
use std::fs;
use std::time::Instant;

struct Usage {
    /// Of the process that was started, which under Flarewalk is the collector.
    warm_up_seconds: f64,
    core_percent: f64,
    peak_mb: f64,
    target_mb: f64,
    file_kb_per_second: f64,
}

pub fn measure(rig: &Rig) -> Result<Table> {
    let header = [
        "Workload",
        "Collector CPU, warming up",
        "Collector CPU, then",
        "Collector memory",
        "Added to the target",
        "`.flare`",
        "`.nettrace`",
    ];
    let mut table = Table::new("Footprint", &header);
    for (name, web) in [("One busy and 200 idle threads", false), ("Kestrel under load", true)] {
        let mut ours = Vec::new();
        let mut nettrace = Series::default();
        let profilers = [Profiler::None, Profiler::Flarewalk(""), Profiler::EventPipe];
        let target = rig.interleave(name, &profilers, |profiler| {
            let usage = observe(rig, profiler, web)?;
            let target_mb = usage.target_mb;
            match profiler {
                Profiler::Flarewalk(_) => ours.push(usage),
                Profiler::EventPipe => nettrace.0.push(usage.file_kb_per_second),
                _ => {}
            }
            Ok(target_mb)
        })?;
        let own = |figure: fn(&Usage) -> f64| Series(ours.iter().map(figure).collect());
        let cells = [
            own(|usage| usage.warm_up_seconds).cell(2, " s"),
            own(|usage| usage.core_percent).cell(1, "% of a core"),
            own(|usage| usage.peak_mb).cell(0, " MB"),
            target[1].paired(&target[0], |own, base| own - base).cell(1, " MB"),
            own(|usage| usage.file_kb_per_second).cell(0, " kB/s"),
            nettrace.cell(0, " kB/s"),
        ];
        table.row(name, cells);
    }
    Ok(table)
}

/// One long run, which shows whether anything grows with time.
pub fn drift(rig: &Rig) -> Result<Table> {
    const STEP_SECONDS: u32 = 20;
    let header = ["Time", "Collector CPU", "Collector memory", "Target memory", "File"];
    let mut table = Table::new("Kestrel under load, over time", &header);
    let mut session = rig.start(Profiler::Flarewalk(""), &rig.app("Web"))?;
    let (port, target) = (session.text("port")?, session.text("ready")?.parse()?);
    for step in 1..=6 {
        eprintln!("Drift: step {step} of 6");
        let percent = core_percent(session.pid(), || kestrel::load(&port, STEP_SECONDS).map(drop))?;
        let cells = [
            format!("{percent:.1}% of a core"),
            format!("{:.0} MB", megabytes(session.pid(), "VmRSS:")?),
            format!("{:.0} MB", megabytes(target, "VmRSS:")?),
            format!("{:.1} MB", fs::metadata(rig.output())?.len() as f64 / 1e6),
        ];
        table.row(&format!("{} s", step * STEP_SECONDS), cells);
    }
    session.finish().map(|()| table)
}

/// The collector's own memory beside a program that never repeats itself, under each kind of output.
pub fn endless(rig: &Rig, minutes: u32) -> Result<Table> {
    const STEPS: u32 = 10;
    let outputs = ["-o plain.flare", "--rotate 1m -o rotated", "--keep 1m -o kept.flare"];
    let mut table =
        Table::new("Endless new things", &["Time", "Plain", "`--rotate 1m`", "`--keep 1m`"]);
    let line = rig.scenario("endless methods stacks messages threads children");
    let mut sessions = Vec::new();
    for output in outputs {
        sessions.push(rig.start(Profiler::Flarewalk(output), &line)?);
    }
    let began = Instant::now();
    for step in 1..=STEPS {
        let seconds = u64::from(60 * minutes * step / STEPS);
        let mut peaks = outputs.map(|_| 0f64);
        while began.elapsed().as_secs() < seconds {
            for (session, peak) in sessions.iter_mut().zip(&mut peaks) {
                session.text("made")?;
                *peak = peak.max(megabytes(session.pid(), "RssAnon:")?);
            }
        }
        eprintln!("Endless: step {step} of {STEPS}: {peaks:.0?} MB");
        table.row(&format!("{seconds} s"), peaks.map(|peak| format!("{peak:.1} MB")));
    }
    sessions.iter_mut().try_for_each(|session| session.finish()).map(|()| table)
}

pub fn core_percent(pid: u32, during: impl FnOnce() -> Result<()>) -> Result<f64> {
    let (start, before) = (Instant::now(), cpu_seconds(pid)?);
    during()?;
    Ok(100.0 * (cpu_seconds(pid)? - before) / start.elapsed().as_secs_f64())
}

/// Warming up is reading symbols and, under Kestrel, hearing of every method that the JIT recompiles.
fn observe(rig: &Rig, profiler: Profiler, web: bool) -> Result<Usage> {
    let start = Instant::now();
    let line = if web { rig.app("Web") } else { rig.scenario("busy 300 200") };
    let mut session = rig.start(profiler, &line)?;
    let (started, mut port, mut target) = (session.pid(), String::new(), String::new());
    if web {
        port = session.text("port")?;
        kestrel::load(&port, 4)?;
    } else {
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
    let warm_up_seconds = cpu_seconds(started)?;
    let core_percent = core_percent(started, || {
        if web {
            kestrel::load(&port, 3)?;
        }
        session.text("ready").map(|pid| target = pid)
    })?;
    let target_mb = megabytes(target.parse()?, "VmRSS:")?;
    let seconds = start.elapsed().as_secs_f64();
    let peak_mb = megabytes(session.pid(), "VmHWM:")?;
    session.finish()?;
    let bytes = if profiler == Profiler::None { 0 } else { fs::metadata(rig.output())?.len() };
    Ok(Usage {
        warm_up_seconds,
        core_percent,
        peak_mb,
        target_mb,
        file_kb_per_second: bytes as f64 / 1e3 / seconds,
    })
}

pub fn megabytes(pid: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    Ok(value.with_context(|| format!("no {field}"))?.trim().parse::<f64>()? * 1024.0 / 1e6)
}

fn cpu_seconds(pid: u32) -> Result<f64> {
    threads_cpu_seconds(pid, |_| true)
}

/// That of the living threads with a wanted name, which `schedstat` gives in nanoseconds.
pub fn threads_cpu_seconds(pid: u32, is_wanted: impl Fn(&str) -> bool) -> Result<f64> {
    let read = |task: fs::DirEntry| {
        let text = |name| fs::read_to_string(task.path().join(name)).ok();
        is_wanted(text("comm")?.trim_end()).then_some(())?;
        text("schedstat")?.split(' ').next()?.parse::<f64>().ok()
    };
    Ok(fs::read_dir(format!("/proc/{pid}/task"))?.flatten().filter_map(read).sum::<f64>() / 1e9)
}
