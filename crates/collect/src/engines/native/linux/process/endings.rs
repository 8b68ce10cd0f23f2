//! What threads did between their last poll and their end.
//!
//! Their own clocks have gone with them. Perf's counts remain, but run on while a hypervisor has the
//! core. The process's clock does not, so it decides the sum, and perf's counts only the shares.

use super::Process;
use crate::engines::native::system::means::Means;
use crate::engines::native::system::meter::Reading;
use crate::engines::native::system::thread::Thread;
use flarewalk_protocol::{Clocks, Message};
use flarewalk_ring::linux::now_ns;

impl Process {
    /// `used_ns` is the process's clock, read after these ended and before the others were polled.
    pub(super) fn end_threads(
        &mut self,
        threads: Vec<Thread>,
        used_ns: Option<u64>,
        means: &Means,
    ) {
        let mut tails = Vec::new();
        for thread in threads {
            match thread.counts(now_ns()) {
                Some(counts) => self.end_thread(thread, counts.clocks, means),
                None => tails.push((thread.tail_ns(means.period_ns()), thread)),
            }
        }
        let claimed_ns: u64 = tails.iter().map(|(tail_ns, _)| tail_ns).sum();
        let left_ns = used_ns.map_or(claimed_ns, |used_ns| used_ns.saturating_sub(self.counted_ns));
        let share = left_ns.min(claimed_ns) as f64 / claimed_ns.max(1) as f64;
        for (tail_ns, thread) in tails {
            let mut clocks = thread.seen.0.clocks;
            clocks.cpu_ns += (tail_ns as f64 * share) as u64;
            self.end_thread(thread, clocks, means);
        }
    }

    fn end_thread(&mut self, mut thread: Thread, clocks: Clocks, means: &Means) {
        let id = thread.task.id;
        self.libraries.suspect = true;
        self.counted_ns += clocks.cpu_ns - thread.seen.0.clocks.cpu_ns;
        let is_known = thread.ended_ns.is_some() || clocks != thread.seen.0.clocks;
        self.settle(&mut thread, clocks.cpu_ns, means);
        self.zombies.extend(thread.counts(now_ns()).map(|_| id));
        let message = Message::ThreadEnded(is_known.then_some(clocks));
        self.journal.send_last(thread.ended_ns.unwrap_or_else(now_ns), id, message);
    }

    /// Tells of a thread's last samples.
    pub(super) fn settle(&mut self, thread: &mut Thread, cpu_ns: u64, means: &Means) {
        let reading = Reading { cpu_ns, running: false, unsampled_kernel_ns: 0 };
        thread.fit_samples(self.image.unwrap_or_default().0, &self.libraries);
        thread.pay(&mut self.journal, means.period_ns(), reading);
    }
}
