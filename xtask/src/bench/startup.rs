//! What a profiler adds to a program that does nothing, from the command's start to its end.

use super::rig::Rig;
use super::table::Table;
use anyhow::Result;

pub fn measure(rig: &Rig) -> Result<Table> {
    let hello = rig.scenario("hello");
    let series =
        rig.interleave("Hello", &rig.samplers, |p| Ok(rig.seconds(p, &hello)? * 1000.0))?;
    let mut table = Table::beside("Start and end", &rig.samplers);
    table.row("Hello world, whole command", series.iter().map(|times| times.cell(0, " ms")));
    Ok(table)
}
