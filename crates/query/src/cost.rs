//! What recording cost.

use crate::{Selection, Unit, percent, sum};
use flarewalk_recording::{Cost, Recording};
use serde::Serialize;

/// In CPU time, for the whole recording. It leaves out the kernel's work to deliver a signal, and the
/// runtime's to raise an event.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ProfilingCost {
    pub collector_us: u64,
    /// Inside the program.
    pub agent_us: u64,
    /// Of the CPU time that the program used for itself.
    pub percent: f64,
    /// Of one core, over the length of the recording.
    pub core_percent: f64,
}

impl ProfilingCost {
    /// `None` if the recording does not say.
    pub fn of(recording: &Recording) -> Option<Self> {
        let all = Selection::all(recording);
        let costs = || recording.costs.iter().filter(|cost| all.has_time(cost.time_us));
        let total = |part: fn(&Cost) -> u64| sum(costs().map(part));
        let (collector_us, agent_us) = (total(|it| it.collector_us), total(|it| it.agent_us));
        let (both_us, targets_us) = (sum([collector_us, agent_us]), total(|it| it.targets_us));
        costs().next().map(|_| Self {
            collector_us,
            agent_us,
            percent: percent(both_us, targets_us.saturating_sub(agent_us)),
            core_percent: percent(both_us, all.recorded_us(all.range_us())),
        })
    }

    pub fn words(&self) -> String {
        let time = |us| Unit::Microseconds.show(us);
        // Beside a program that is nearly idle, a share of its time says nothing.
        let share = if self.percent > 0.0 && self.percent < 10.0 * self.core_percent {
            format!("{:.1}% of the program's", self.percent)
        } else {
            format!("{:.1}% of a core", self.core_percent)
        };
        format!(
            "{} of CPU, {share}: {} inside it, {} in the recorder",
            time(sum([self.collector_us, self.agent_us])),
            time(self.agent_us),
            time(self.collector_us)
        )
    }
}
