//! The recording at a glance.

use crate::metric::NO_RUNTIME_EVENTS;
use crate::{CategoryTotal, Metric, ProfilingCost, Selection, add, percent, process_name, sum};
use flarewalk_recording::{AllocationMode, Engine, Gap, Process, ProcessId};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProcessRow<'a> {
    pub id: ProcessId,
    pub pid: u32,
    pub name: &'a str,
    pub command: &'a [String],
    pub runtime_version: Option<&'a str>,
    pub app_domain: Option<&'a str>,
    /// `cpu_timer`, `perf_events`, `safepoint`, `ptrace`, `suspend`, `none` or `unknown`.
    pub engine: &'static str,
    pub rate_hz: u32,
    /// `off`, `sampled`, `rough` or `exact`.
    pub allocation_mode: &'static str,
    pub runtime_events: bool,
    pub start_us: u64,
    pub end_us: Option<u64>,
    pub cpu_us: u64,
    pub modules: Vec<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LossTotal<'a> {
    pub what: &'a str,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GapRow {
    pub start_us: u64,
    pub end_us: u64,
    pub restarted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary<'a> {
    pub command: &'a [String],
    pub recorder: &'a str,
    pub platform: &'a str,
    pub cores: u32,
    pub attached: bool,
    /// Of the range.
    pub started_unix_us: u64,
    pub duration_us: u64,
    /// That without the gaps between files.
    pub recorded_us: u64,
    pub gaps: Vec<GapRow>,
    pub exit_code: Option<i32>,
    pub processes: Vec<ProcessRow<'a>>,
    pub threads: usize,
    /// Running and blocked.
    pub samples: u64,
    pub running_samples: u64,
    /// Samples whose stack could not be walked to its root.
    pub broken_samples: u64,
    pub broken_percent: f64,
    /// Records of any kind that were dropped, in the whole recording.
    pub lost: u64,
    pub losses: Vec<LossTotal<'a>>,
    pub profiling: Option<ProfilingCost>,
    pub cpu_us: u64,
    pub categories: Vec<CategoryTotal>,
    pub wall_us: u64,
    pub alloc_bytes: u64,
    pub objects: u64,
    pub live_bytes: u64,
    pub native_alloc_bytes: u64,
    pub native_live_bytes: u64,
    pub exceptions: u64,
    pub unhandled_exceptions: u64,
    pub collections: u64,
    pub gc_pause_us: u64,
    pub gc_pause_percent: f64,
    pub compilations: u64,
    pub jit_us: u64,
    pub lock_us: u64,
    pub wait_us: u64,
    pub calls: u64,
    pub await_us: u64,
    pub peak_resident_bytes: Option<u64>,
    pub peak_heap_bytes: Option<u64>,
    pub peak_pool_threads: Option<u32>,
    /// What the recorder had to say, then which figures are biased or estimated.
    pub notes: Vec<&'a str>,
}

impl<'a> Selection<'a> {
    pub fn summary(&self) -> Summary<'a> {
        let (recording, run) = (self.recording, &self.recording.run);
        let [samples, running_samples, broken_samples] = self.sample_totals().counts;
        let mut losses = BTreeMap::new();
        let all = Selection::all(recording);
        for loss in recording.losses.iter().filter(|loss| all.has_time(loss.time_us)) {
            add(losses.entry(loss.what.as_str()).or_default(), loss.count);
        }
        let threads = self.threads();
        let mut process_cpu_us = vec![0; recording.processes.len()];
        for thread in &threads {
            add(&mut process_cpu_us[thread.process as usize], thread.cpu_us);
        }
        let processes = recording.processes.iter().filter(|process| self.has_process(process.id));
        let (gc, readings) = (self.gc(), self.readings());
        Summary {
            command: &run.command,
            recorder: &run.recorder,
            platform: &run.platform,
            cores: run.cores,
            attached: run.attached,
            started_unix_us: if run.started_unix_us == 0 {
                0
            } else {
                sum([run.started_unix_us, self.range_us().start])
            },
            duration_us: self.duration_us(),
            recorded_us: self.recorded_us(self.range_us()),
            gaps: self
                .gaps()
                .map(|Gap { start_us, end_us, restarted }| GapRow { start_us, end_us, restarted })
                .collect(),
            exit_code: recording.end.and_then(|end| end.exit_code),
            processes: processes
                .map(|process| self.process_row(process, process_cpu_us[process.id as usize]))
                .collect(),
            threads: threads.len(),
            samples,
            running_samples,
            broken_samples,
            broken_percent: percent(broken_samples, samples),
            lost: sum(losses.values().copied()),
            losses: losses.into_iter().map(|(what, count)| LossTotal { what, count }).collect(),
            profiling: ProfilingCost::of(recording),
            cpu_us: sum(threads.iter().map(|thread| thread.cpu_us)),
            categories: self.categories(),
            wall_us: sum(threads.iter().map(|thread| thread.wall_us)),
            alloc_bytes: self.total(Metric::Alloc),
            objects: self.total(Metric::Objects),
            live_bytes: self.total(Metric::Live),
            native_alloc_bytes: self.total(Metric::NativeAlloc),
            native_live_bytes: self.total(Metric::NativeLive),
            exceptions: self.total(Metric::Exceptions),
            unhandled_exceptions: self.throws().filter(|throw| throw.unhandled).count() as u64,
            collections: gc.count,
            gc_pause_us: gc.pause_us,
            gc_pause_percent: gc.pause_percent,
            compilations: self.compilations().count() as u64,
            jit_us: sum(self.compilations().map(|compilation| compilation.duration_us)),
            lock_us: self.total(Metric::Lock),
            wait_us: self.total(Metric::Wait),
            calls: self.total(Metric::Calls),
            await_us: self.total(Metric::Await),
            peak_resident_bytes: readings.iter().map(|row| row.resident_bytes).max(),
            peak_heap_bytes: readings.iter().filter_map(|row| row.heap_bytes).max(),
            peak_pool_threads: readings.iter().filter_map(|row| row.pool_threads).max(),
            notes: self.notes(),
        }
    }

    /// Why there are no collections or compilations, if that is because none were recorded.
    pub fn missing_runtime_events(&self) -> Option<&'static str> {
        let recorded = self.recording.processes.iter().any(|process| process.runtime_events);
        (!recorded).then_some(NO_RUNTIME_EVENTS)
    }

    /// What else there is to record of this program.
    pub fn hint(&self) -> Option<&'static str> {
        let is_server =
            self.recording.modules.iter().any(|it| it.name == "Microsoft.AspNetCore.Hosting");
        (is_server && !self.recording.run.requests && !self.recording.run.timeless).then_some(
            "This is ASP.NET Core. `record --requests` tells what each endpoint costs, and why a request was slow.",
        )
    }

    fn notes(&self) -> Vec<&'a str> {
        let recording = self.recording;
        let caveats = (Metric::ALL.into_iter())
            .filter(|metric| metric.missing(recording).is_none())
            .filter_map(|metric| metric.caveat(recording));
        let mut notes: Vec<&str> = recording.notes.iter().map(String::as_str).collect();
        notes.extend(self.hint());
        caveats.for_each(|caveat| notes.push(caveat));
        let mut seen = rustc_hash::FxHashSet::default();
        notes.retain(|note| seen.insert(*note));
        notes
    }

    fn process_row(&self, process: &'a Process, cpu_us: u64) -> ProcessRow<'a> {
        let modules = &self.recording.modules;
        ProcessRow {
            id: process.id,
            pid: process.pid,
            name: process_name(process),
            command: &process.command,
            runtime_version: process.runtime_version.as_deref(),
            app_domain: process.app_domain.as_deref(),
            engine: match process.engine() {
                Engine::Unknown => "unknown",
                Engine::CpuTimer => "cpu_timer",
                Engine::PerfEvents => "perf_events",
                Engine::Safepoint => "safepoint",
                Engine::Ptrace => "ptrace",
                Engine::Suspend => "suspend",
                Engine::None => "none",
            },
            rate_hz: process.rate_hz,
            allocation_mode: match process.allocation_mode() {
                AllocationMode::Off => "off",
                AllocationMode::Sampled => "sampled",
                AllocationMode::Rough => "rough",
                AllocationMode::Exact => "exact",
            },
            runtime_events: process.runtime_events,
            start_us: process.start_us,
            end_us: process.end_us,
            cpu_us,
            modules: process.modules.iter().map(|&id| modules[id as usize].name.as_str()).collect(),
        }
    }
}
