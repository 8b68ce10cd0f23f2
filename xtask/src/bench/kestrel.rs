//! Kestrel under wrk, on loopback. The two share the machine's cores.

use super::rig::Rig;
use super::table::Table;
use crate::programs::Run;
use anyhow::{Context, Result, ensure};
use std::process::Command;

pub fn measure(rig: &Rig) -> Result<Table> {
    let series = rig.interleave("Kestrel", &rig.samplers, |profiler| {
        let mut server = rig.start(profiler, &rig.app("Web"))?;
        let port = server.text("port")?;
        // The first load lets tiered compilation settle.
        load(&port, 3)?;
        let rate = load(&port, 2)?;
        server.finish().map(|()| 1e6 / rate)
    })?;
    let mut table = Table::beside("A web server", &rig.samplers);
    table.ratios("Kestrel, time per request", " µs", &series);
    Ok(table)
}

/// Loads the `Web` target for some seconds, and returns the requests served per second.
pub fn load(port: &str, seconds: u32) -> Result<f64> {
    let url = format!("http://127.0.0.1:{port}/orders/7");
    let report =
        Command::new("wrk").args(["-t1", "-c32", &format!("-d{seconds}s"), &url]).read()?;
    ensure!(!report.contains("Non-2xx"), "some requests failed:\n{report}");
    let rate = report.lines().find_map(|line| line.strip_prefix("Requests/sec:"));
    Ok(rate.context("wrk printed no rate")?.trim().parse()?)
}
