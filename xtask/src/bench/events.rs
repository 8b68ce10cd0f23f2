//! The default recording's runtime events, on work that does little but cause them.

use super::rig::{Profiler, Rig};
use super::table::Table;
use anyhow::Result;

pub const THROWING: (&str, &str) = ("Nothing but exceptions, on 8 threads", "exceptions 1000000");
pub const ALLOCATING: (&str, &str) =
    ("Nothing but allocations of 96 bytes", "storm small 200000000");

pub fn measure(rig: &Rig) -> Result<Table> {
    let mut profilers = vec![Profiler::None, Profiler::Flarewalk("")];
    profilers.extend(rig.samplers.iter().filter(|&&sampler| sampler == Profiler::EventPipe));
    let mut table = Table::beside("Default events", &profilers);
    for (name, scenario) in [
        THROWING,
        ("Exceptions that are awaited and rethrown", "storm rethrows 50000"),
        ("Nothing but allocations of 24 bytes, at 30 frames", "objects 200000000 30"),
        ALLOCATING,
        ("Nothing but allocations of 1 kB", "storm bytes 30000000"),
        ("One lock shared by 4 threads", "lock-loop 6000"),
    ] {
        let series = rig.interleave(name, &profilers, |p| rig.elapsed_ms(p, scenario))?;
        table.ratios(name, " ms", &series);
    }
    Ok(table)
}
