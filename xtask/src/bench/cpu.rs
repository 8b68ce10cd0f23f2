//! A fixed amount of work on one thread, alone and beside threads that only sleep.

use super::rig::Rig;
use super::table::Table;
use anyhow::Result;

pub fn measure(rig: &Rig) -> Result<Table> {
    let mut table = Table::beside("One busy thread", &rig.samplers);
    for (name, scenario) in [
        ("Alone", "busy 100 0"),
        ("With 200 idle threads", "busy 100 200"),
        ("With 2,000 idle threads", "busy 50 2000"),
    ] {
        let series = rig.interleave(name, &rig.samplers, |p| rig.elapsed_ms(p, scenario))?;
        table.ratios(name, " ms", &series);
    }
    Ok(table)
}
