//! What a profiler adds to a program that does nothing, and to the end of many threads.

use super::rig::{Profiler, Rig};
use super::table::Table;
use anyhow::Result;

pub fn measure(rig: &Rig) -> Result<Table> {
    let hello = rig.scenario("hello");
    let series =
        rig.interleave("Hello", &rig.samplers, |p| Ok(rig.seconds(p, &hello)? * 1000.0))?;
    let mut table = Table::beside("Start and end", &rig.samplers);
    table.row("Hello world, whole command", series.iter().map(|times| times.cell(0, " ms")));
    let exits = rig.scenario("confined exits");
    let pair = [Profiler::None, Profiler::Flarewalk("")];
    let series = rig.interleave("Exits", &pair, |profiler| {
        let mut session = rig.start(profiler, &exits)?;
        let joined_ms = session.number("joined_us")? / 1000.0;
        session.finish().map(|()| joined_ms)
    })?;
    table.ratios("4,000 threads that end together", " ms", &series);
    Ok(table)
}
