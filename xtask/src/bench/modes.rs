//! What inlined frames, `--async` and `--heap` each add.

use super::footprint::megabytes;
use super::rig::{Profiler, Rig};
use super::table::Table;
use super::{compiler, kestrel};
use anyhow::{Context, Result};

const WITHOUT_INLINES: [Profiler; 2] =
    [Profiler::Flarewalk("--no-inlines"), Profiler::Flarewalk("")];

pub fn measure(rig: &Rig) -> Result<Table> {
    let mut table = Table::new("The optional modes", &["Measure", "Without", "With"]);

    let (name, line) = ("Inlined frames: the C# compiler", compiler::command(rig)?);
    let series = rig.interleave(name, &WITHOUT_INLINES, |profiler| rig.seconds(profiler, &line))?;
    table.ratios(name, " s", &series);

    let name = "Inlined frames: the memory of Kestrel, warmed up";
    let series = rig.interleave(name, &WITHOUT_INLINES, |profiler| {
        let mut server = rig.start(profiler, &rig.app("Web"))?;
        kestrel::load(&server.text("port")?, 4)?;
        let resident = megabytes(server.text("ready")?.parse()?, "VmRSS:")?;
        server.finish().map(|()| resident)
    })?;
    table.row(name, series.iter().map(|resident| resident.cell(1, " MB")));

    const AWAITS: f64 = 200_000.0;
    let (name, profilers) =
        ("`--async`: an await that suspends", ["", "--async"].map(Profiler::Flarewalk));
    let series = rig.interleave(name, &profilers, |profiler| {
        Ok(rig.elapsed_ms(profiler, &format!("awaits loop {AWAITS}"))? * 1000.0 / AWAITS)
    })?;
    table.row(name, series.iter().map(|times| times.cell(2, " µs")));

    let name = "`--heap`: the pause for ten million objects";
    let series = rig.interleave(name, &[Profiler::Flarewalk("--heap")], |profiler| {
        rig.seconds(profiler, &rig.scenario("holders 10000000"))?;
        let report = rig.report("--view heap --json")?;
        let pause =
            report.split("\"pause_us\":").nth(1).and_then(|rest| rest.split([',', '\n']).next());
        Ok(pause.context("the report has no pause")?.trim().parse::<f64>()? / 1000.0)
    })?;
    table.row(name, [String::new(), series[0].cell(0, " ms")]);
    Ok(table)
}
