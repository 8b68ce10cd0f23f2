//! CPU time that goes to the runtime's machinery instead of the program's work.

use super::{Case, FindingKind, Inquiry, SECOND_US, count, time};
use crate::{Metric, percent};
use flarewalk_recording::{Block, ProcessId, RuntimeWork, Sample, ThreadId};
use std::collections::BTreeMap;

const MIN_THROWS: u64 = 1000;
const MIN_THROWS_PER_SECOND: f64 = 50.0;
/// At least one throw for each so much of the process's CPU time.
const MAX_CPU_PER_THROW_US: u64 = 5000;
/// Only for ranking: about what a throw and its catch take.
const THROW_US: u64 = 10;

/// Start-up lasts until so much CPU time is used, which is the same on a crowded machine.
const STARTUP_CPU_US: u64 = 2 * SECOND_US;
const STARTUP_STEP_US: u64 = 100_000;
const MAX_STARTUP_STEPS: u64 = 300;
const MIN_JIT_CPU_US: u64 = 300_000;
const MIN_JIT_PERCENT: f64 = 50.0;
const MIN_COMPILATIONS: u64 = 200;

impl Inquiry<'_, '_> {
    pub(super) fn exception_flow(&self) -> Vec<Case> {
        // What the server catches has failed a request.
        let is_servers = |frame: u32| {
            self.recording.frames[frame as usize].name.starts_with("Microsoft.AspNetCore.")
        };
        let caught = self
            .selection
            .throws()
            .filter(|it| !it.unhandled && !it.catcher.is_some_and(is_servers));
        let blames = self.blame(caught.map(|e| (e.thread, e.stack, Some(e.type_name), e.count())));
        let cases = blames.into_iter().filter_map(|(process, blame)| {
            let (throws, cpu_us) = (blame.suspect.value, self.cpu_us[process as usize]);
            let rate = self.per_second(process, throws);
            let is_flow = throws >= MIN_THROWS.max(cpu_us / MAX_CPU_PER_THROW_US);
            (is_flow && rate >= MIN_THROWS_PER_SECOND).then(|| Case {
                kind: FindingKind::ExceptionFlow,
                process,
                cost_us: throws.saturating_mul(THROW_US),
                evidence: format!(
                    "{} was thrown here and caught {} times, {} a second.",
                    self.type_of(blame.suspect),
                    count(throws),
                    count(rate as u64),
                ),
                metric: Metric::Exceptions,
                suspect: Some(blame.suspect),
            })
        });
        cases.collect()
    }

    fn age_us(&self, thread: ThreadId, time_us: u64) -> u64 {
        time_us.saturating_sub(self.recording.processes[self.process_of(thread) as usize].start_us)
    }

    /// Those of the blocks that may reach into a start-up.
    fn early_samples(&self) -> impl Iterator<Item = Sample> {
        let is_early = |block: &&Block| {
            let age_us = |&thread| self.age_us(thread, block.span_us().start);
            block
                .threads()
                .iter()
                .map(age_us)
                .any(|age_us| age_us < MAX_STARTUP_STEPS * STARTUP_STEP_US)
        };
        self.recording.samples.blocks().iter().filter(is_early).flat_map(Block::iter)
    }

    /// By process, how long its start-up lasted.
    fn startup_us(&self) -> Vec<u64> {
        let mut steps = BTreeMap::<(ProcessId, u64), u64>::new();
        for s in self.early_samples().filter(|s| s.cpu_us > 0) {
            let step = self.age_us(s.thread, s.time_us) / STARTUP_STEP_US;
            if step < MAX_STARTUP_STEPS {
                *steps.entry((self.process_of(s.thread), step)).or_default() += u64::from(s.cpu_us);
            }
        }
        let mut spent = vec![(0, 0); self.recording.processes.len()];
        for ((process, step), step_cpu_us) in steps {
            let (end_us, cpu_us) = &mut spent[process as usize];
            if *cpu_us < STARTUP_CPU_US {
                (*end_us, *cpu_us) = ((step + 1) * STARTUP_STEP_US, *cpu_us + step_cpu_us);
            }
        }
        spent.into_iter().map(|(end_us, _)| end_us).collect()
    }

    /// Only compiling that managed code waits for counts: tiering's own thread holds nothing up.
    pub(super) fn jit_startup(&self) -> Vec<Case> {
        let (recording, selection) = (self.recording, self.selection);
        if recording.run.attached {
            return Vec::new();
        }
        let startup_us = self.startup_us();
        let is_early = |thread, time_us: u64| {
            selection.has_time(time_us)
                && self.age_us(thread, time_us) < startup_us[self.process_of(thread) as usize]
        };
        let is_awaited = |stack| self.culprits[stack as usize].is_some();
        let in_jit = |stack| recording.stacks[stack as usize].work() == RuntimeWork::Jit;
        let early = || self.early_samples().filter(|s| is_early(s.thread, s.time_us));
        let early_us = self.cpu_by_process(early());
        let jit_us =
            self.cpu_by_process(early().filter(|s| in_jit(s.stack) && is_awaited(s.stack)));

        let compilations = || {
            selection
                .compilations()
                .filter(|c| is_early(c.thread, c.time_us) && is_awaited(c.stack))
        };
        let mut counts = vec![0; recording.processes.len()];
        compilations().for_each(|c| counts[self.process_of(c.thread) as usize] += 1);
        let share = |at: usize| percent(jit_us[at], early_us[at]);
        let is_bound = |&at: &usize| {
            jit_us[at] >= MIN_JIT_CPU_US
                && share(at) >= MIN_JIT_PERCENT
                && counts[at] >= MIN_COMPILATIONS
        };
        let worst = (0..counts.len()).filter(is_bound).max_by_key(|&at| jit_us[at]);
        Vec::from_iter(worst.map(|at| {
            let process = at as ProcessId;
            let own = compilations().filter(|c| self.process_of(c.thread) == process);
            let suspect = self.common_caller(own.map(|c| c.stack));
            Case {
                kind: FindingKind::JitStartup,
                process,
                cost_us: jit_us[at],
                evidence: format!(
                    "In its first {}, the program waited for {} methods to be compiled, which took \
                     {} of CPU time ({:.0}% of all). This code needed {} of them.",
                    time(self.lifetime_us(process).min(startup_us[at])),
                    count(counts[at]),
                    time(jit_us[at]),
                    share(at),
                    count(suspect.events),
                ),
                metric: Metric::Cpu,
                suspect: Some(suspect),
            }
        }))
    }
}
