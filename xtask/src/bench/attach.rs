//! The longest time for which a thread makes no progress while the profiler attaches and leaves.

use super::rig::{Profiler, Rig, Session};
use super::table::{Series, Table};
use anyhow::Result;
use std::thread::sleep;
use std::time::Duration;

pub fn measure(rig: &Rig) -> Result<Table> {
    let mut alone = Series::default();
    let attached = rig.interleave("Attach", &[()], |()| {
        // A new process each time, because only a first attach loads the agent.
        let mut program = rig.start(Profiler::None, &rig.scenario("methods 200000"))?;
        let pid = program.text("ready")?.parse()?;
        // Leave out the pauses of the thread's own start.
        sleep(Duration::from_millis(300));
        longest_pause_ms(&mut program)?;
        sleep(Duration::from_secs(1));
        alone.0.push(longest_pause_ms(&mut program)?);
        rig.attach(pid)?;
        longest_pause_ms(&mut program)
    })?;
    let mut table = Table::new("Attach", &["Longest pause", "Left alone", "Attached to"]);
    table.row("200,000 compiled methods", [&alone, &attached[0]].map(|ms| ms.cell(1, " ms")));
    Ok(table)
}

/// Since the last time that it was asked.
fn longest_pause_ms(program: &mut Session) -> Result<f64> {
    program.send_line()?;
    Ok(program.number("longest_pause_us")? / 1000.0)
}
