//! Totals per thread.

use crate::rank::RankBy;
use crate::{Metric, Selection, add, thread_name};
use flarewalk_recording::{ProcessId, ThreadId};
use serde::Serialize;
use std::borrow::Cow;
use std::cmp::Reverse;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ThreadRow<'a> {
    pub id: ThreadId,
    pub name: Cow<'a, str>,
    pub os_id: u32,
    pub process: ProcessId,
    pub pid: u32,
    pub start_us: u64,
    pub end_us: Option<u64>,
    pub cpu_us: u64,
    pub wall_us: u64,
    pub lock_us: u64,
    pub alloc_bytes: u64,
    pub exceptions: u64,
}

impl<'a> Selection<'a> {
    /// A metric's total for each thread of the recording, by id.
    pub fn thread_totals(&self, metric: Metric) -> Vec<u64> {
        let mut totals = vec![0; self.recording.threads.len()];
        let mut count = |thread: ThreadId, value| add(&mut totals[thread as usize], value);
        if !metric.is_sampled() {
            self.weigh(metric, |weight| count(weight.thread, weight.value));
            return totals;
        } else if !self.has_every_stack {
            let column = usize::from(metric == Metric::Wall);
            return self.sample_totals().threads.iter().map(|sums| sums[column]).collect();
        }
        for block in self.blocks() {
            if self.has_whole(block) {
                self.block_totals(block, metric).for_each(|(thread, value)| count(thread, value));
            } else {
                self.weigh_block(block, metric, |weight| count(weight.thread, weight.value));
            }
        }
        totals
    }

    /// The selected threads that lived during the range, by CPU time.
    pub fn threads(&self) -> Vec<ThreadRow<'a>> {
        let [cpu, wall, lock, alloc, exceptions] =
            [Metric::Cpu, Metric::Wall, Metric::Lock, Metric::Alloc, Metric::Exceptions]
                .map(|metric| self.thread_totals(metric));
        let rows = self.recording.threads.iter().enumerate().map(|(at, thread)| ThreadRow {
            id: thread.id,
            name: thread_name(thread),
            os_id: thread.os_id,
            process: thread.process,
            pid: self.recording.processes[thread.process as usize].pid,
            start_us: thread.start_us,
            end_us: thread.end_us,
            cpu_us: cpu[at],
            wall_us: wall[at],
            lock_us: lock[at],
            alloc_bytes: alloc[at],
            exceptions: exceptions[at],
        });
        let mut rows: Vec<_> = rows
            .filter(|row| {
                let lived = row.start_us < self.to_us
                    && row.end_us.is_none_or(|end_us| end_us >= self.from_us.max(1));
                let figures =
                    [row.cpu_us, row.wall_us, row.lock_us, row.alloc_bytes, row.exceptions];
                self.has_thread(row.id) && (lived || figures != [0; 5])
            })
            .collect();
        rows.rank_by(|row| Reverse((row.cpu_us, row.wall_us)));
        rows
    }
}
