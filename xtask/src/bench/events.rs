//! The default recording's runtime events, on work that does little but cause them.

use super::rig::{Profiler, Rig};
use super::table::Table;
use anyhow::Result;

pub fn measure(rig: &Rig) -> Result<Table> {
    let profilers = [Profiler::None, Profiler::Flarewalk(""), Profiler::EventPipe];
    let mut table = Table::beside("Default events", &profilers);
    for (name, scenario) in [
        ("50 million allocations", "objects 50000000 30"),
        ("100,000 exceptions on 8 threads", "exceptions 100000"),
        ("One lock shared by 4 threads", "lock-loop 6000"),
    ] {
        let series = rig.interleave(name, &profilers, |p| rig.elapsed_ms(p, scenario))?;
        table.ratios(name, " ms", &series);
    }
    Ok(table)
}
