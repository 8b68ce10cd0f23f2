//! Kestrel under wrk, on loopback. The two share the machine's cores.
//!
//! The machine's speed drifts by more than a profiler costs. So all variants are warmed up first, and
//! then take short turns, while the others are stopped.

use super::latency;
use super::quota::HalfCore;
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
        server.turn(|port| load(port, WARM_UP_SECONDS)).map(|_| server)
    }

    fn turn<T>(&mut self, work: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        self.set_stopped(false)?;
        let result = work(&self.port)?;
        self.set_stopped(true).map(|()| result)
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

/// Gives each server its turns, and returns what each one's gave.
fn take_turns(
    servers: &mut [Server],
    round: usize,
    work: impl Fn(&str) -> Result<Vec<f64>>,
) -> Result<Vec<Vec<f64>>> {
    let mut results = vec![Vec::new(); servers.len()];
    for turn in 0..TURNS {
        for index in rotation(servers.len(), turn + round) {
            results[index].extend(servers[index].turn(&work)?);
        }
    }
    Ok(results)
}

pub fn measure(rig: &Rig) -> Result<Table> {
    let mut profilers = rig.samplers.clone();
    profilers.splice(2..2, ["--requests", "--async", "--native-alloc"].map(Profiler::Flarewalk));
    let [mut full, mut median, mut p99, mut limited] =
        [(); 4].map(|()| vec![Series::default(); profilers.len()]);
    let add = |row: &mut [Series], figures: Vec<f64>| {
        row.iter_mut().zip(figures).for_each(|(series, figure)| series.0.push(figure))
    };
    for round in 0..rig.rounds {
        eprintln!("Kestrel: round {} of {}", round + 1, rig.rounds);
        let groups = (0..profilers.len()).map(|index| HalfCore::create(&index.to_string()));
        let groups = groups.collect::<Result<Vec<_>>>();
        let start = |&profiler: &Profiler| Server::start(rig, profiler);
        let mut servers = profilers.iter().map(start).collect::<Result<Vec<_>>>()?;
        let time_per_request = |servers: &mut [Server]| -> Result<Vec<f64>> {
            let rates = take_turns(servers, round, |port| Ok(vec![load(port, 1)?]))?;
            Ok(rates.iter().map(|rates| 1e6 * TURNS as f64 / rates.iter().sum::<f64>()).collect())
        };
        add(&mut full, time_per_request(&mut servers)?);

        let mut times = take_turns(&mut servers, round, latency::one_second)?;
        for (row, percent) in [(&mut median, 50), (&mut p99, 99)] {
            add(row, times.iter_mut().map(|times| latency::percentile(times, percent)).collect());
        }

        match &groups {
            Ok(groups) => {
                for (server, group) in servers.iter().zip(groups) {
                    server.pids.split(' ').try_for_each(|pid| group.add(pid))?;
                }
                add(&mut limited, time_per_request(&mut servers)?);
            }
            Err(error) => eprintln!("Leaving the limit of half a core out: {error:#}"),
        }
        for server in &mut servers {
            server.set_stopped(false)?;
            server.session.finish()?;
        }
    }
    let mut table = Table::beside("Kestrel", &profilers);
    let rate = latency::PER_SECOND;
    table.ratios("Time per request, both cores busy", " µs", &full);
    if !limited[0].0.is_empty() {
        table.ratios("The same, on half a core with the profiler", " µs", &limited);
    }
    table.ratios(&format!("Median latency at {rate} requests a second"), " µs", &median);
    table.ratios("Its 99th percentile", " µs", &p99);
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
