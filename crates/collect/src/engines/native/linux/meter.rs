//! Decides how much of a thread's CPU clock each perf sample stands for.
//!
//! A sample is worth one period. The clock has the last word on the sum, as a period also passes
//! while a hypervisor has the core, and samples can be lost.

/// The clock of a running thread is behind by up to a tick.
pub const TICK_NS: u64 = 4_000_000;
/// `/proc` counts time in the kernel in units of this.
pub const USER_TICK_NS: u64 = 10_000_000;

/// A thread's clocks at one moment.
pub struct Reading {
    pub cpu_ns: u64,
    pub running: bool,
    /// Its time in the kernel since it was first seen, if samples cannot fall there.
    pub unsampled_kernel_ns: u64,
}

/// The values of the clock up to which things are paid.
#[derive(Debug, PartialEq)]
pub struct Shares {
    pub kernel: Option<u64>,
    pub samples: Vec<u64>,
}

#[derive(Default)]
pub struct Meter {
    pub paid_ns: u64,
    kernel_paid_ns: u64,
}

impl Meter {
    /// `reading` is later than the samples.
    pub fn share(&mut self, samples: u64, period_ns: u64, reading: Reading) -> Shares {
        let due = samples * period_ns;
        let Reading { cpu_ns, running, unsampled_kernel_ns } = reading;
        let behind = cpu_ns.saturating_sub(self.paid_ns + due);
        let in_kernel =
            if unsampled_kernel_ns > 0 { unsampled_kernel_ns + USER_TICK_NS } else { 0 };
        let credit = in_kernel.saturating_sub(self.kernel_paid_ns);
        // The last period's worth may yet end in a sample.
        let kernel = behind.saturating_sub(period_ns).min(credit);
        let extra = if credit > kernel { 0 } else { (behind - kernel).min(due) };
        let start = self.paid_ns + kernel;
        let ceiling = cpu_ns + if running { TICK_NS } else { 0 };
        let total = (due + extra).min(ceiling.saturating_sub(start));
        self.kernel_paid_ns += kernel;
        self.paid_ns = start + total;
        Shares {
            kernel: (kernel > 0).then_some(start),
            samples: (1..=samples).map(|count| start + total * count / samples).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// The milliseconds that go to samples and to the kernel, of a thread that runs for 10 s.
    fn split(kernel_percent: u64, samples_per_second: u64) -> (u64, u64) {
        let (mut meter, mut kernel_ns, mut taken) = (Meter::default(), 0, 0);
        for now_ms in (5..=10_000).step_by(5) {
            let samples = now_ms * samples_per_second / 1000 - taken;
            let unsampled_kernel_ns = now_ms * kernel_percent / 100 / 10 * USER_TICK_NS;
            let reading =
                Reading { cpu_ns: now_ms / 4 * TICK_NS, running: true, unsampled_kernel_ns };
            let before = meter.paid_ns;
            kernel_ns += meter.share(samples, MS, reading).kernel.map_or(0, |upto| upto - before);
            taken += samples;
        }
        ((meter.paid_ns - kernel_ns) / MS, kernel_ns / MS)
    }

    #[test]
    fn time_in_the_kernel_is_not_given_to_user_code() {
        for percent in [0, 10, 50, 100] {
            let (user, kernel) = split(percent, 1000 - 10 * percent);
            assert!(
                kernel.abs_diff(100 * percent) <= 20 && (user + kernel).abs_diff(10_000) <= 5,
                "{user} {kernel}"
            );
        }
    }

    #[test]
    fn the_clock_decides_the_sum_when_samples_are_too_many_or_too_few() {
        for samples_per_second in [700, 1300] {
            let (user, kernel) = split(0, samples_per_second);
            assert!(user.abs_diff(10_000) <= 5 && kernel == 0, "{user} {kernel}");
        }
    }
}
