//! The longest time for which a thread makes no progress while the profiler attaches and leaves.

use super::rig::{Profiler, Rig};
use super::table::Table;
use anyhow::Result;
use std::time::Duration;

pub fn measure(rig: &Rig) -> Result<Table> {
    let series = rig.interleave("Attach", &[false, true], |attach| {
        // A new process each time, because only a first attach loads the agent.
        let mut program = rig.start(Profiler::None, &rig.scenario("methods 200000"))?;
        let pid = program.text("ready")?.parse()?;
        let mut longest_pause_ms = || {
            program.send_line()?;
            anyhow::Ok(program.number("longest_pause_us")? / 1000.0)
        };
        // Leave out the pauses of the thread's own start.
        std::thread::sleep(Duration::from_millis(300));
        longest_pause_ms()?;
        if attach {
            rig.attach(pid)?;
        } else {
            std::thread::sleep(Duration::from_secs(1));
        }
        longest_pause_ms()
    })?;
    let mut table = Table::new("Attach", &["Longest pause", "Left alone", "Attached to"]);
    table.row("200,000 compiled methods", series.iter().map(|pauses| pauses.cell(1, " ms")));
    Ok(table)
}
