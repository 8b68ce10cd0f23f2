//! `record --trigger`: tells from the batches when the flight recorder should write.

use flarewalk_query::Unit;
use flarewalk_recording::{Batch, ProcessId, SECOND_US};
use std::collections::HashMap;
use std::time::Duration;

/// A threshold that must be passed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    /// Of one core, over a second.
    CpuPercent(f64),
    ResidentBytes(u64),
    /// Of the container's limit.
    MemoryPercent(f64),
    Pause(Duration),
    ExceptionsPerSecond(f64),
    Request(Duration),
}

/// The sums over a second or a little more, from which the rates are taken.
#[derive(Default)]
struct Sums {
    start_us: u64,
    cpu_us: u64,
    exceptions: u64,
}

pub struct Triggers {
    /// Each with whether it has been below its threshold since it last fired.
    all: Vec<(Trigger, bool)>,
    pub after: Duration,
    every: Duration,
    sums: Option<Sums>,
    resident: HashMap<ProcessId, u64>,
    /// When the next may fire.
    ready_us: u64,
    /// When to write, and why.
    pending: Option<(u64, String)>,
    now_us: u64,
}

impl Triggers {
    pub fn new(triggers: &[Trigger], after: Duration, every: Duration) -> Self {
        let (sums, resident, ready_us, pending, now_us) = Default::default();
        Self {
            all: triggers.iter().map(|&it| (it, true)).collect(),
            after,
            every,
            sums,
            resident,
            ready_us,
            pending,
            now_us,
        }
    }

    /// Returns the cause, if one fires.
    pub(crate) fn watch(&mut self, batch: &Batch) -> Option<String> {
        self.now_us = self.now_us.max(batch.latest_us());
        let rates = self.rates(batch);
        self.resident.extend(batch.readings.iter().map(|it| (it.process, it.resident_bytes)));
        let resident_bytes = self.resident.values().sum();
        batch
            .processes
            .iter()
            .filter(|it| it.end_us.is_some())
            .for_each(|it| _ = self.resident.remove(&it.id));

        let mut cause = None;
        let is_ready = self.now_us >= self.ready_us && self.pending.is_none();
        for (trigger, is_armed) in &mut self.all {
            match trigger.measure(batch, rates, resident_bytes) {
                Some((true, words)) if *is_armed && is_ready => {
                    (cause, *is_armed) = (cause.or(Some(words)), false)
                }
                Some((false, _)) => *is_armed = true,
                _ => {}
            }
        }
        let later = |length: Duration| self.now_us.saturating_add(length.as_micros() as u64);
        if let Some(cause) = &cause {
            (self.pending, self.ready_us) =
                (Some((later(self.after), cause.clone())), later(self.every));
        }
        cause
    }

    /// Whether the batch shows that one waits for a share of a limit, and that there is no limit.
    pub(crate) fn lacks_limit(&self, batch: &Batch) -> bool {
        self.all.iter().any(|it| matches!(it.0, Trigger::MemoryPercent(_)))
            && batch.footprints.iter().any(|it| it.container.is_none())
    }

    /// CPU use in percent and exceptions a second, each time that a second is full.
    fn rates(&mut self, batch: &Batch) -> Option<[f64; 2]> {
        let start_us = batch.segment.map_or(0, |segment| segment.start_us);
        let sums = self.sums.get_or_insert(Sums { start_us, ..Sums::default() });
        sums.cpu_us += batch.samples.iter().map(|sample| u64::from(sample.cpu_us)).sum::<u64>();
        sums.exceptions +=
            batch.exceptions.iter().filter(|it| !it.is_rethrow).map(|it| it.count()).sum::<u64>();
        let span_us = self.now_us.checked_sub(sums.start_us).filter(|&us| us >= SECOND_US)? as f64;
        let Sums { cpu_us, exceptions, .. } =
            std::mem::replace(sums, Sums { start_us: self.now_us, ..Sums::default() });
        Some([cpu_us as f64 * 100.0 / span_us, exceptions as f64 * 1e6 / span_us])
    }

    /// The cause, once the time after it has passed or the recording ends.
    pub(crate) fn take_due(&mut self, is_last: bool) -> Option<String> {
        self.pending.take_if(|(due_us, _)| is_last || *due_us <= self.now_us).map(|it| it.1)
    }
}

impl Trigger {
    /// Whether it is passed, and the figure in words. `None` if the batch does not tell.
    fn measure(
        self,
        batch: &Batch,
        rates: Option<[f64; 2]>,
        resident_bytes: u64,
    ) -> Option<(bool, String)> {
        let longest = |what: &str, limit: Duration, us: Option<u64>| {
            let us = us.unwrap_or(0);
            (
                u128::from(us) > limit.as_micros(),
                format!("{what} took {}", Unit::Microseconds.show(us)),
            )
        };
        Some(match self {
            Self::CpuPercent(limit) => {
                rates.map(|[cpu, _]| (cpu > limit, format!("CPU use was {cpu:.0}% of a core")))?
            }
            Self::ExceptionsPerSecond(limit) => rates.map(|[_, rate]| {
                (rate > limit, format!("{rate:.0} exceptions were thrown in a second"))
            })?,
            Self::ResidentBytes(limit) => (
                resident_bytes > limit,
                format!("resident memory was {}", Unit::Bytes.show(resident_bytes)),
            ),
            Self::MemoryPercent(limit) => {
                let container = batch.footprints.iter().rev().find_map(|it| it.container)?;
                let percent =
                    container.used_bytes as f64 * 100.0 / container.limit_bytes.max(1) as f64;
                (percent > limit, format!("the container used {percent:.0}% of its memory limit"))
            }
            Self::Pause(limit) => longest(
                "a GC pause",
                limit,
                batch.collections.iter().flat_map(|it| &it.pauses).map(|it| it.duration_us).max(),
            ),
            Self::Request(limit) => {
                let counted = batch.served.iter().flat_map(|it| it.durations_us.iter().copied());
                let finished =
                    batch.requests.iter().filter(|it| it.status != 0).map(|it| it.duration_us);
                longest("a request", limit, finished.chain(counted).max())
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use flarewalk_recording::Reading;

    #[test]
    fn a_level_fires_once_for_each_rise_and_not_too_often() {
        let seconds = Duration::from_secs;
        let mut triggers = Triggers::new(&[Trigger::ResidentBytes(5)], seconds(1), seconds(4));
        let (mut fired, mut written) = (Vec::new(), Vec::new());
        for (second, resident_bytes) in (0..).zip([1, 9, 1, 9, 9, 9, 9, 9, 9, 9, 9, 1, 9]) {
            let readings =
                vec![Reading { time_us: second * SECOND_US, resident_bytes, ..Reading::default() }];
            fired.extend(triggers.watch(&Batch { readings, ..Batch::default() }).map(|_| second));
            written.extend(triggers.take_due(second == 12).map(|_| second));
        }
        assert_eq!((fired, written), (vec![1, 5, 12], vec![2, 6, 12]));
    }
}
