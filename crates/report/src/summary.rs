//! The `summary` view, and its short form for the end of `record`.

use super::Report;
use super::clock;
use super::text::{self, count, counted, notes, size, time};
use super::timeline::gap_words;
use flarewalk_formats::{printable, write_json};
use flarewalk_query::{Category, Finding, Metric, ProcessRow, Sort, Summary, missing_requests};
use flarewalk_recording::exit_code_words;
use std::io::{self, Write};

/// A kind of event: whether there was any, its name, and the figures or why there are none.
type Line = (bool, &'static str, String);

impl Report<'_> {
    pub(super) fn summary(&self, out: &mut impl Write) -> io::Result<()> {
        let summary = self.selection.summary();
        if self.options.json {
            #[derive(serde::Serialize)]
            struct Json<'a> {
                findings: Vec<Finding<'a>>,
                #[serde(flatten)]
                summary: Summary<'a>,
            }
            return write_json(&Json { findings: self.selection.findings(), summary }, out);
        }
        if self.recording.run.sample_us > 0 {
            field("Weight", &Metric::Cpu.unit_in(self.recording).show(summary.cpu_us), out)?;
            self.hottest(self.limit(10), out)?;
            return notes(&summary.notes, out);
        }
        self.findings(self.limit(6), out)?;
        if !summary.command.is_empty() {
            field("Command", &summary.command.join(" "), out)?;
        }
        field("Recorded", &circumstances(&summary), out)?;
        for gap in self.selection.gaps().take(self.limit(10)) {
            field("Gap", &gap_words(&gap, |us| self.clock.moment(us)), out)?;
        }
        text::more(summary.gaps.len(), self.limit(10), out)?;
        for process in summary
            .processes
            .iter()
            .filter(|it| it.pid > 0 || !self.recording.run.timeless)
            .take(self.limit(20))
        {
            field("Process", &describe(process, summary.processes.len() > 1), out)?;
        }
        text::more(summary.processes.len(), self.limit(20), out)?;
        if !self.recording.run.timeless {
            field("Samples", &samples(&summary), out)?;
            field("Lost", &losses(&summary), out)?;
        }
        summary.profiling.iter().try_for_each(|cost| field("Profiling", &cost.words(), out))?;
        writeln!(out)?;
        for (_, name, words) in self.kinds(&summary) {
            field(name, &words, out)?;
        }
        self.costliest(self.limit(8), out)?;
        self.hottest(self.limit(10), out)?;
        notes(&summary.notes, out)
    }

    pub(super) fn brief(&self, out: &mut impl Write) -> io::Result<()> {
        let summary = self.selection.summary();
        self.findings(3, out)?;
        let mut parts = vec![time(summary.duration_us), counted(summary.samples, "sample")];
        if summary.processes.len() > 1 {
            parts.push(counted(summary.processes.len() as u64, "process"));
        }
        parts.push(counted(summary.threads as u64, "thread"));
        if summary.broken_percent >= 1.0 {
            parts.push(format!("{:.1}% of stacks broken", summary.broken_percent));
        }
        if let Some(code) = summary.exit_code.filter(|&code| code != 0) {
            parts.push(format!("exit code {}", exit_code_words(code)));
        }
        field("Recorded", &parts.join(", "), out)?;
        if summary.lost > 0 {
            field("Lost", &losses(&summary), out)?;
        }
        for (_, name, words) in self.kinds(&summary).into_iter().filter(|line| line.0) {
            field(name, &words, out)?;
        }
        summary.profiling.iter().try_for_each(|cost| field("Profiling", &cost.words(), out))?;
        self.costliest(5, out)?;
        self.hottest(8, out)?;
        // The lines above already label the estimates.
        let recorded = self.recording.notes.iter().map(String::as_str).chain(self.selection.hint());
        notes(&recorded.chain(Metric::Cpu.caveat(self.recording)).collect::<Vec<_>>(), out)
    }

    fn costliest(&self, limit: usize, out: &mut impl Write) -> io::Result<()> {
        if missing_requests(self.recording).is_some() {
            return Ok(());
        }
        let endpoints = self.selection.endpoints();
        writeln!(out, "\nEndpoints, costliest first (`report --view endpoints`)")?;
        self.endpoint_table(&endpoints[..endpoints.len().min(limit)], limit, out)
    }

    fn hottest(&self, limit: usize, out: &mut impl Write) -> io::Result<()> {
        if self.options.stacks.threads {
            return writeln!(out).and_then(|()| self.top(out));
        }
        let metric = self.metric();
        let tree = self.busy.tree(metric, &self.shape());
        let mut functions = self.rows(&tree);
        functions.retain(|it| it.self_value > 0 || self.options.stacks.sort() == Sort::ByTotal);
        functions.truncate(limit);
        if !functions.is_empty() {
            writeln!(out, "\n{}, hottest first", metric.title())?;
        }
        self.print_idle(out)?;
        self.function_table(&functions, tree.total(), limit, out)?;
        let is_own = |it: &flarewalk_query::CategoryTotal| it.category == Category::Own;
        let categories = self.selection.categories();
        let is_plain = self.shape() == flarewalk_query::Shape::default();
        if metric == Metric::Cpu
            && is_plain
            && categories.iter().position(is_own).is_some_and(|rank| rank > 0)
        {
            writeln!(
                out,
                "Most of this is not your code; `report --own-code` charges it to the methods that called it."
            )?;
        }
        Ok(())
    }

    fn kinds(&self, s: &Summary) -> Vec<Line> {
        let line = |name, metric: Metric, value: u64, words: String| match value {
            0 if metric.is_recorded(self.recording) => (false, name, "none seen".to_owned()),
            0 => (false, name, format!("not recorded{}", flag(metric))),
            _ => (true, name, words),
        };
        let uses = |mode| s.processes.iter().any(|process| process.allocation_mode == mode);
        let accuracy = if uses("rough") {
            "estimated; the split by type is rough, use `--alloc exact`"
        } else if uses("sampled") || self.recording.run.timeless {
            "estimated"
        } else {
            "exact"
        };
        let busy = s.cpu_us as f64 / s.recorded_us.max(1) as f64;
        let cpu = format!("{}, {busy:.2} cores on average", time(s.cpu_us));
        let allocated =
            format!("{} in {} ({accuracy})", size(s.alloc_bytes), counted(s.objects, "object"));
        let (thrown, unhandled) = (count(s.exceptions), count(s.unhandled_exceptions));
        let gc = format!(
            "{}, paused {} ({:.1}% of the run)",
            counted(s.collections, "collection"),
            time(s.gc_pause_us),
            s.gc_pause_percent
        );
        let jit = format!("{} in {}", counted(s.compilations, "compilation"), time(s.jit_us));
        let sampled = Metric::Exceptions.caveat(self.recording).map_or("", |_| " (stacks sampled)");
        let event = |name, value: u64, words| match (value, self.selection.missing_runtime_events())
        {
            (0, Some(_)) => (false, name, "not recorded".to_owned()),
            (0, None) => (false, name, "none seen".to_owned()),
            _ => (true, name, words),
        };
        let mut lines = vec![
            line("CPU", Metric::Cpu, s.cpu_us, cpu),
            line("Allocated", Metric::Alloc, s.alloc_bytes, allocated),
            line(
                "Live",
                Metric::Live,
                s.live_bytes,
                size(s.live_bytes) + " at the end (estimated)",
            ),
            line(
                "Exceptions",
                Metric::Exceptions,
                s.exceptions,
                format!("{thrown} thrown, {unhandled} unhandled{sampled}"),
            ),
            event("GC", s.collections, gc),
            event("JIT", s.compilations, jit),
            line("Locks", Metric::Lock, s.lock_us, time(s.lock_us) + " waited"),
            (
                false,
                "Wait handles",
                line("", Metric::Wait, s.wait_us, time(s.wait_us) + " waited").2,
            ),
            line("Calls", Metric::Calls, s.calls, count(s.calls) + " traced"),
        ];
        if s.categories.len() > 1 {
            let shown = s.categories.iter().filter(|it| text::percent(it.cpu_us, s.cpu_us) >= 0.5);
            let shares =
                shown.map(|it| format!("{} {:.0}%", it.name, text::percent(it.cpu_us, s.cpu_us)));
            lines.insert(1, (true, "Categories", shares.collect::<Vec<_>>().join(", ")));
        }
        if Metric::Await.is_recorded(self.recording) {
            lines.push(line(
                "Awaiting",
                Metric::Await,
                s.await_us,
                time(s.await_us) + " over all async methods",
            ));
        }
        if self.recording.run.native_allocations {
            let [all, kept] = [s.native_alloc_bytes, s.native_live_bytes].map(size);
            let words = format!(
                "{all} allocated, {kept} not freed (estimated; `report --metric native_live`)"
            );
            lines.push((
                true,
                "Native",
                line("", Metric::NativeAlloc, s.native_alloc_bytes.max(s.native_live_bytes), words)
                    .2,
            ));
        }
        for snapshot in self.selection.snapshots() {
            let bytes = snapshot.bytes.iter().copied().fold(0, u64::saturating_add);
            let objects = counted(snapshot.bytes.len() as u64, "object");
            let partial = snapshot.why_partial().map_or("", |_| ", partial");
            lines.push((
                true,
                "Heap snapshot",
                format!("{} in {objects}{partial} (`report --view heap`)", size(bytes)),
            ));
        }
        if s.processes.iter().all(|p| p.runtime_version.is_none() && !p.runtime_events) {
            lines.retain(|line| line.0 || line.1 == "CPU" && !self.recording.run.timeless);
        }
        let peaks = [
            s.peak_resident_bytes.map(|bytes| size(bytes) + " resident"),
            s.peak_heap_bytes.map(|bytes| size(bytes) + " of heap"),
            s.peak_pool_threads.map(|threads| counted(threads.into(), "pool thread")),
        ];
        let peaks: Vec<_> = peaks.into_iter().flatten().collect();
        if !peaks.is_empty() {
            lines.push((false, "Peaks", peaks.join(", ")));
        }
        lines
    }
}

fn flag(metric: Metric) -> &'static str {
    match metric {
        Metric::Alloc => " (`record --alloc sampled`)",
        Metric::Live => " (`record --live`)",
        Metric::Calls => " (`record --calls PATTERN`)",
        _ => "",
    }
}

fn field(name: &str, words: &str, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{name:<13} {}", printable(words))
}

fn circumstances(summary: &Summary) -> String {
    let mut words = match summary.duration_us {
        0 => "an unknown length".to_owned(),
        us => clock::length(us),
    };
    if summary.started_unix_us > 0 {
        words += &format!(" from {}", clock::in_full(summary.started_unix_us));
    }
    if !summary.platform.is_empty() {
        words += &format!(", on {}", summary.platform);
    }
    if summary.cores > 0 {
        words += &format!(", {}", counted(summary.cores.into(), "core"));
    }
    if summary.attached {
        words += ", attached";
    }
    if let Some(code) = summary.exit_code {
        words += &format!(", exit code {}", exit_code_words(code));
    }
    words
}

fn describe(process: &ProcessRow, with_cpu: bool) -> String {
    let mut words = format!("{} {}", process.pid, process.name);
    if let Some(version) = process.runtime_version {
        words += &format!(", .NET {version}");
    }
    words += match process.engine {
        "cpu_timer" => ", CPU timer engine",
        "perf_events" => ", perf events engine",
        "safepoint" => ", safepoint engine (biased)",
        "ptrace" => ", ptrace engine",
        "none" => ", running threads not sampled",
        "suspend" => ", thread suspension engine",
        _ => "",
    };
    if process.rate_hz > 0 {
        words += &format!(" at {} Hz", count(process.rate_hz.into()));
    }
    if with_cpu {
        words += &format!(", {} of CPU", time(process.cpu_us));
    }
    words
}

fn samples(summary: &Summary) -> String {
    format!(
        "{} ({} running) on {}; {:.1}% have a broken stack",
        count(summary.samples),
        count(summary.running_samples),
        counted(summary.threads as u64, "thread"),
        summary.broken_percent
    )
}

fn losses(summary: &Summary) -> String {
    let losses = summary.losses.iter().map(|loss| format!("{} {}", count(loss.count), loss.what));
    if summary.lost == 0 { "nothing".to_owned() } else { losses.collect::<Vec<_>>().join(", ") }
}
