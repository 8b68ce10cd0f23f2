//! The cost for each object or call of the modes that see every one.

use super::rig::{Profiler, Rig};
use super::table::Table;
use anyhow::Result;

pub fn measure(rig: &Rig) -> Result<Table> {
    let mut table = Table::new("Exact modes", &["Operation", "No profiler", "Profiled", "Added"]);
    let (objects, calls) = ("objects 10000000 30", "call-loop 50000000");
    for (name, flags, scenario, millions) in [
        ("An object at 30 frames, `--alloc exact`", "--alloc exact", objects, 10.0),
        ("A call that `--calls` traces", "--calls Scenarios.CallLoop.Step", calls, 50.0),
        (
            "A call that `--calls` does not trace",
            "--calls Scenarios.CallLoop.Bystander",
            calls,
            50.0,
        ),
    ] {
        let profilers = [Profiler::None, Profiler::Flarewalk(flags)];
        let series =
            rig.interleave(name, &profilers, |p| Ok(rig.elapsed_ms(p, scenario)? / millions))?;
        let added = series[1].paired(&series[0], |own, base| own - base);
        table.row(name, [&series[0], &series[1], &added].map(|times| times.cell(1, " ns")));
    }
    Ok(table)
}
