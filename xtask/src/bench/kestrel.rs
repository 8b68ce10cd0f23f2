//! Kestrel under wrk, on loopback. The two share the machine's cores.
//!
//! The machine's speed drifts by more than a profiler costs. So all variants are warmed up first, and
//! then take short turns, while the others are stopped.

use super::rig::{Profiler, Rig, Session, rotation};
use super::table::{Series, Table};
use crate::programs::Run;
use anyhow::{Context, Result, ensure};
use std::process::Command;

/// Tiered compilation takes about this long to settle.
const WARM_UP_SECONDS: u32 = 10;
const TURNS: usize = 8;

struct Server {
    session: Session,
    port: String,
    /// Of the program and its profiler.
    pids: String,
    profiler: Profiler,
    stopped: bool,
}

impl Server {
    fn start(rig: &Rig, profiler: Profiler) -> Result<Self> {
        let mut session = rig.start(profiler, &rig.app("Web"))?;
        let port = session.text("port")?;
        let pids = format!("{} {}", session.text("ready")?, session.pid());
        let mut server = Self { session, port, pids, profiler, stopped: false };
        server.turn(WARM_UP_SECONDS).map(|_| server)
    }

    fn turn(&mut self, seconds: u32) -> Result<f64> {
        self.set_stopped(false)?;
        let rate = load(&self.port, seconds)?;
        self.set_stopped(true).map(|()| rate)
    }

    /// perf takes a stop for the program's end, and costs nothing while that is idle.
    fn set_stopped(&mut self, stopped: bool) -> Result<()> {
        if std::mem::replace(&mut self.stopped, stopped) == stopped
            || self.profiler == Profiler::Perf
        {
            return Ok(());
        }
        let name = if stopped { "STOP" } else { "CONT" };
        Command::new("sh").args(["-c", &format!("kill -{name} {}", self.pids)]).run()
    }
}

impl Drop for Server {
    /// The session then waits for it to end.
    fn drop(&mut self) {
        let _ = self.set_stopped(false);
    }
}

pub fn measure(rig: &Rig) -> Result<Table> {
    let count = rig.samplers.len();
    let mut series = vec![Series::default(); count];
    for round in 0..rig.rounds {
        eprintln!("Kestrel: round {} of {}", round + 1, rig.rounds);
        let start = |&profiler: &Profiler| Server::start(rig, profiler);
        let mut servers = rig.samplers.iter().map(start).collect::<Result<Vec<_>>>()?;
        let mut rates = vec![0.0; count];
        for turn in 0..TURNS {
            for index in rotation(count, turn + round) {
                rates[index] += servers[index].turn(1)? / TURNS as f64;
            }
        }
        for (index, server) in servers.iter_mut().enumerate() {
            server.set_stopped(false)?;
            server.session.finish()?;
            series[index].0.push(1e6 / rates[index]);
        }
    }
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
