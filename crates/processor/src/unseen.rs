//! The CPU time of threads that came and went between two polls, which only the process's clock tells of.

use flarewalk_recording::{Builder, Carrier, Process, Sample, Thread};

const NAME: &str = "[threads that ended unseen]";
/// Less than this can come of the moments at which the clocks were read.
const LEAST_US: u64 = 50_000;

#[derive(Default)]
pub(crate) struct Unseen {
    /// One stands for them all.
    thread: Option<Thread>,
    paid_us: u64,
    paid_until_us: u64,
}

impl Unseen {
    pub fn carry_over(&self, carrier: &mut Carrier) {
        self.thread.iter().for_each(|thread| _ = carrier.thread(thread.id));
    }

    /// Up to `time_us`, no thread has accounted for `total_us` of the process's CPU time.
    pub fn pay(&mut self, out: &mut Builder, process: &Process, time_us: u64, total_us: u64) {
        let mut owed_us = total_us.saturating_sub(self.paid_us);
        let from_us = self.paid_until_us.max(process.start_us);
        let span_us = time_us.saturating_sub(from_us).min(u32::MAX.into());
        // No machine has more cores, so more than this is a clock gone wrong.
        const MOST_CORES: u64 = 1024;
        if !(LEAST_US..=MOST_CORES * span_us).contains(&owed_us) {
            return;
        }
        (self.paid_us, self.paid_until_us) = (total_us, time_us);
        let thread = self.thread.get_or_insert_with(|| {
            out.thread(Thread {
                process: process.id,
                name: NAME.into(),
                start_us: from_us,
                ..Thread::default()
            })
        });
        let (thread, stack) = (thread.id, out.remark(NAME));
        // Several can have run at once.
        while owed_us > 0 {
            let part_us = owed_us.min(span_us);
            let (time_us, cpu_us) = (time_us - part_us, part_us as u32);
            out.batch.samples.push(Sample {
                time_us,
                thread,
                stack,
                cpu_us,
                wall_us: cpu_us,
                blocked: false,
            });
            owed_us -= part_us;
        }
    }

    pub fn finish(&mut self, out: &mut Builder) {
        let end_us = Some(self.paid_until_us);
        out.batch.threads.extend(self.thread.take().map(|thread| Thread { end_us, ..thread }));
    }
}
