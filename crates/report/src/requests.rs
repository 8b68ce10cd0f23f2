//! The views `endpoints`, `requests` and `awaits`.

use super::Report;
use super::json::{Keyed, write_noted};
use super::text::{self, count, counted, share, size, time, unless_zero};
use flarewalk_formats::printable;
use flarewalk_query::{Endpoint, Metric, Part, RequestRow, Tail, missing_requests};
use serde::Serialize;
use std::io::{self, Write};

const SAMPLED: &str = "Requests came so fast that only the slowest and a fair sample kept their detail. \
    Counts are exact, and percentiles within 2%.";

fn place(part: &Part) -> String {
    part.place.words().unwrap_or_default()
}

/// Such as `638 ms: 614 ms awaiting Stock.GetAsync, 9 ms running`.
fn in_a_line(duration_us: u64, parts: &[Part]) -> String {
    let shown = parts.iter().take(3).filter(|part| part.duration_us > duration_us / 1000);
    let shown: Vec<_> =
        shown.map(|part| format!("{} {}", time(part.duration_us), part.what)).collect();
    format!("{}: {}", time(duration_us), shown.join(", "))
}

impl Report<'_> {
    fn note_on_requests(&self, is_empty: bool) -> Option<&'static str> {
        match is_empty {
            true => Some(missing_requests(self.recording).unwrap_or("nothing passes the filters")),
            false => (!self.recording.served.is_empty()).then_some(SAMPLED),
        }
    }

    pub(super) fn endpoints(&self, out: &mut impl Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Json<'a> {
            endpoints: &'a [Endpoint<'a>],
            tails: Vec<Tail<'a>>,
        }
        let endpoints = self.selection.endpoints();
        let (note, shown) = (
            self.note_on_requests(endpoints.is_empty()),
            &endpoints[..endpoints.len().min(self.limit(30))],
        );
        let mut tails = self.selection.tails(shown);
        tails.sort_by_key(|tail| std::cmp::Reverse(tail.slow_us));
        if self.options.json {
            return write_noted(Json { endpoints: shown, tails }, note, out);
        } else if endpoints.is_empty() {
            return text::nothing(note, out);
        }
        let requests = endpoints.iter().map(|row| row.count).fold(0, u64::saturating_add);
        let line = format!(
            "Endpoints: {} to {}",
            counted(requests, "request"),
            counted(endpoints.len() as u64, "endpoint")
        );
        text::heading(&line, note, out)?;
        writeln!(out)?;
        self.endpoint_table(&endpoints, self.limit(30), out)?;
        let unfinished = self.selection.requests().iter().filter(|it| it.unfinished).count() as u64;
        if unfinished > 0 {
            writeln!(
                out,
                "  … and {} unfinished, which `--view requests` lists",
                count(unfinished)
            )?;
        }
        if !tails.is_empty() && !self.recording.run.attached {
            writeln!(
                out,
                "\nBelow, each endpoint's first requests are left out, since they wait for the JIT."
            )?;
        }
        for tail in tails.iter().take(self.limit(5)) {
            let (name, slow) = (printable(tail.endpoint), counted(tail.slow, "slow request"));
            let (slow_time, typical) = (time(tail.slow_us), time(tail.typical_us));
            writeln!(
                out,
                "\n{name}: {slow} of {slow_time} on average, against {typical} for a typical one"
            )?;
            let rows = tail.differences.iter().map(|it| {
                [
                    time(it.part.duration_us),
                    time(it.typical_us),
                    format!("{}  {}", it.part.what, place(&it.part)),
                ]
            });
            text::table(["Slow", "Typical", "<Where the difference is"], rows, self.limit(5), out)?;
        }
        Ok(())
    }

    pub(super) fn endpoint_table(
        &self,
        endpoints: &[Endpoint],
        limit: usize,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let all_cpu_us = self.selection.total(Metric::Cpu);
        let rows = endpoints.iter().map(|it| {
            let duration = |us| unless_zero(it.count, |_| time(us));
            [
                count(it.count),
                unless_zero(it.errors, count),
                duration(it.p50_us),
                duration(it.p99_us),
                duration(it.max_us),
                unless_zero(it.cpu_us, time),
                unless_zero(it.cpu_us, |us| share(us, all_cpu_us)),
                unless_zero(it.alloc_bytes, size),
                unless_zero(it.exceptions, count),
                it.name.to_owned(),
            ]
        });
        let headings = [
            "Requests",
            "Errors",
            "p50",
            "p99",
            "Slowest",
            "CPU",
            "Share",
            "Allocated",
            "Exceptions",
            "<Endpoint",
        ];
        text::table(headings, rows, limit, out)
    }

    pub(super) fn requests(&self, out: &mut impl Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Json<'a> {
            #[serde(flatten)]
            request: RequestRow<'a>,
            parts: Vec<Part<'a>>,
        }
        let all = self.selection.requests();
        let (note, shown) =
            (self.note_on_requests(all.is_empty()), &all[..all.len().min(self.limit(10))]);
        let breakdowns = self.selection.breakdowns(shown);
        let rows = shown.iter().map(|it| Json {
            request: RequestRow::new(self.recording, it),
            parts: breakdowns.of(it).0,
        });
        if self.options.json {
            return write_noted(Keyed("requests", rows.collect::<Vec<_>>()), note, out);
        } else if all.is_empty() {
            return text::nothing(note, out);
        } else if all.len() > 1 {
            text::heading("Requests, slowest first; `--request ID` shows one", note, out)?;
            writeln!(out)?;
        }
        for Json { request, parts } in rows {
            let outcome = match request.status {
                _ if request.unfinished => ", unfinished".to_owned(),
                Some(status) => format!(", status {status}"),
                None => if request.failed { ", failed" } else { "" }.to_owned(),
            };
            let trace =
                request.trace_id.map(|id| format!(", trace {}", printable(id))).unwrap_or_default();
            let (name, start) = (printable(request.endpoint), self.clock.moment(request.start_us));
            writeln!(out, "Request {}: {name}{outcome}, from {start}{trace}", request.id)?;
            writeln!(out, "  {}", printable(&in_a_line(request.duration_us, &parts)))?;
            if all.len() == 1 {
                writeln!(out)?;
                let rows = parts.iter().map(|it| {
                    [
                        time(it.duration_us),
                        share(it.duration_us, request.duration_us),
                        format!("{}  {}", it.what, place(it)),
                    ]
                });
                text::table(["Time", "Share", "<Where it went"], rows, self.limit(20), out)?;
                self.print_locks(out)?;
            }
        }
        text::more(all.len(), self.limit(10), out)
    }

    pub(super) fn awaits(&self, out: &mut impl Write) -> io::Result<()> {
        #[derive(serde::Serialize)]
        struct Json<'a> {
            sites: Vec<flarewalk_query::AwaitSite<'a>>,
            idle_us: u64,
        }
        let mut sites = self.busy.awaits();
        let note = self.note(Metric::Await, sites.is_empty() && self.idle_us == 0);
        if self.options.json {
            sites.truncate(self.limit(0));
            return write_noted(Json { sites, idle_us: self.idle_us }, note, out);
        } else if sites.is_empty() && self.idle_us == 0 {
            return text::nothing(note, out);
        }
        text::heading("Awaits by line, without what their callees await", note, out)?;
        self.print_idle(out)?;
        writeln!(out)?;
        let rows = sites.iter().map(|it| {
            let site = format!("{}  {}", it.method, it.place.words().unwrap_or_default());
            [
                count(it.count),
                time(it.await_us),
                time(it.p50_us),
                time(it.p99_us),
                time(it.max_us),
                site,
            ]
        });
        text::table(
            ["Awaits", "Total", "p50", "p99", "Longest", "<*Method"],
            rows,
            self.limit(20),
            out,
        )
    }
}
