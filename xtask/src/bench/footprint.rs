//! What a default recording takes besides the target's time.

use super::kestrel;
use super::rig::{Profiler, Rig};
use super::table::{Series, Table};
use anyhow::{Context, Result};
use std::fs;
use std::time::Instant;

struct Usage {
    /// Of the process that was started, which under Flarewalk is the collector.
    core_percent: f64,
    peak_mb: f64,
    target_mb: f64,
    file_kb_per_second: f64,
}

pub fn measure(rig: &Rig) -> Result<Table> {
    let header = [
        "Workload",
        "Collector CPU",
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

fn observe(rig: &Rig, profiler: Profiler, web: bool) -> Result<Usage> {
    let start = Instant::now();
    let line = if web { rig.app("Web") } else { rig.scenario("busy 200 200") };
    let mut session = rig.start(profiler, &line)?;
    if web {
        kestrel::load(&session.text("port")?, 2)?;
    }
    let target_mb = megabytes(session.text("ready")?.parse()?, "VmRSS:")?;
    let seconds = start.elapsed().as_secs_f64();
    let core_percent = 100.0 * cpu_seconds(session.pid())? / seconds;
    let peak_mb = megabytes(session.pid(), "VmHWM:")?;
    session.finish()?;
    let bytes = if profiler == Profiler::None { 0 } else { fs::metadata(rig.output())?.len() };
    Ok(Usage { core_percent, peak_mb, target_mb, file_kb_per_second: bytes as f64 / 1e3 / seconds })
}

fn megabytes(pid: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    Ok(value.with_context(|| format!("no {field}"))?.trim().parse::<f64>()? * 1024.0 / 1e6)
}

/// User and system time, which `stat` gives in hundredths of a second.
fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat.rsplit_once(") ").context("no command name in stat")?.1.split(' ');
    fields.skip(11).take(2).map(|ticks| Ok(ticks.parse::<f64>()? / 100.0)).sum()
}
