//! The profiler's CPU time as a share of the target's.
//!
//! Both come from one run, so whatever slows the machine slows both, and 0.1% can be seen.

use super::footprint::{core_percent, threads_cpu_seconds};
use super::rig::{Profiler, Rig};
use super::table::{Series, Table};
use super::{compiler, events, kestrel};
use anyhow::{Context, Result};
use std::time::Duration;

const DEFAULT: Profiler = Profiler::Flarewalk("");

pub fn measure(rig: &Rig) -> Result<Table> {
    let header = ["Workload", "Inside the target", "The collector", "Both"];
    let mut table = Table::new("The profiler's share of CPU time", &header);
    let mut row = |name: &str, unit, run: &dyn Fn() -> Result<[f64; 2]>| -> Result<()> {
        let mut parts = [Series::default(), Series::default()];
        let both = rig.interleave(name, &[()], |()| {
            let shares = run()?;
            parts.iter_mut().zip(shares).for_each(|(series, share)| series.0.push(share));
            Ok(shares.iter().sum())
        })?;
        table.row(name, parts.iter().chain(&both).map(|series| series.interval(2, unit)));
        Ok(())
    };
    let whole = |line: &[String]| rig.seconds(DEFAULT, line).and_then(|_| shares(rig));
    for (name, scenario) in
        [("One busy thread", "busy 4000 0"), events::THROWING, events::ALLOCATING]
    {
        row(name, "%", &|| whole(&rig.scenario(scenario)))?;
    }
    let line = compiler::command(rig)?;
    row("The C# compiler", "%", &|| whole(&line))?;
    for (name, flags) in
        [("Kestrel, 15 s from its start", ""), ("The same with `--async`", "--async")]
    {
        row(name, "%", &|| {
            let mut server = rig.start(Profiler::Flarewalk(flags), &rig.app("Web"))?;
            kestrel::load(&server.text("port")?, 15)?;
            server.finish().and_then(|()| shares(rig))
        })?;
    }
    row("An idle process of 50 threads", "% of a core", &|| idle(rig))?;
    Ok(table)
}

/// As the last recording's summary has them.
fn shares(rig: &Rig) -> Result<[f64; 2]> {
    let summary: serde_json::Value = serde_json::from_str(&rig.report("--json")?)?;
    let figure = |key| summary["profiling"][key].as_f64().context("the summary has no cost");
    let (agent, collector) = (figure("agent_us")?, figure("collector_us")?);
    let percent = figure("percent")?;
    Ok([agent, collector].map(|part| percent * part / (agent + collector)))
}

/// By the kernel's clocks, once the runtime's own start-up work is over.
fn idle(rig: &Rig) -> Result<[f64; 2]> {
    const SECONDS: u64 = 5;
    let mut session = rig.start(DEFAULT, &rig.scenario("busy 0 50"))?;
    let target = session.text("ready")?.parse()?;
    std::thread::sleep(Duration::from_secs(3));
    let agent_seconds = || threads_cpu_seconds(target, |name| name == "flarewalk");
    let before = agent_seconds()?;
    let collector = core_percent(session.pid(), || {
        std::thread::sleep(Duration::from_secs(SECONDS));
        Ok(())
    })?;
    let agent = 100.0 * (agent_seconds()? - before) / SECONDS as f64;
    session.finish().map(|()| [agent, collector])
}
