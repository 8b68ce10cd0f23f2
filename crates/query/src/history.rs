//! Hours or days at a glance, from the outlines of their files.

use crate::rank::RankBy;
use flarewalk_recording::{SECOND_US, Second};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// Peaks that are closer than this are one.
const PEAK_WIDTH_S: u64 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Cpu,
    Pauses,
    Exceptions,
    Resident,
}

impl Measure {
    /// In µs, as a count, or in bytes.
    pub fn of(self, second: &Second) -> u64 {
        match self {
            Self::Cpu => second.cpu_us,
            Self::Pauses => second.pause_us,
            Self::Exceptions => second.exceptions,
            Self::Resident => second.resident_bytes,
        }
    }

    /// The highest seconds, highest first, of which no two belong to one peak.
    pub fn peaks(self, seconds: &[Second], most: usize) -> Vec<Second> {
        let mut ranked: Vec<_> = seconds.iter().filter(|it| self.of(it) > 0).collect();
        ranked.rank_by(|second| Reverse(self.of(second)));
        let mut peaks = Vec::<Second>::new();
        for second in ranked {
            if peaks.len() == most {
                break;
            } else if peaks.iter().all(|peak| peak.unix_s.abs_diff(second.unix_s) > PEAK_WIDTH_S) {
                peaks.push(*second);
            }
        }
        peaks
    }
}

/// Some seconds in a row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Period {
    pub start_unix_us: u64,
    /// Those that were recorded.
    pub seconds: u64,
    pub cpu_us: u64,
    /// In its busiest second.
    pub peak_cpu_us: u64,
    pub peak_unix_us: u64,
    pub gc_pause_us: u64,
    pub exceptions: u64,
    pub peak_resident_bytes: u64,
}

/// Each starts at a multiple of its length, on a clock that is `offset_s` ahead of UTC.
pub fn periods(seconds: &[Second], length_s: u64, offset_s: i64) -> Vec<Period> {
    let start_s = |it: &Second| {
        it.unix_s.saturating_sub(it.unix_s.saturating_add_signed(offset_s) % length_s)
    };
    let period = |seconds: &[Second]| {
        let mut sum = Second::default();
        seconds.iter().for_each(|second| sum.add(second));
        let peak = seconds.iter().max_by_key(|second| second.cpu_us).unwrap_or(&seconds[0]);
        Period {
            start_unix_us: start_s(&seconds[0]).saturating_mul(SECOND_US),
            seconds: seconds.len() as u64,
            cpu_us: sum.cpu_us,
            peak_cpu_us: peak.cpu_us,
            peak_unix_us: peak.unix_s.saturating_mul(SECOND_US),
            gc_pause_us: sum.pause_us,
            exceptions: sum.exceptions,
            peak_resident_bytes: sum.resident_bytes,
        }
    };
    seconds.chunk_by(|a, b| start_s(a) == start_s(b)).map(period).collect()
}

/// The shortest round length of which a span has at most so many.
pub fn round_length_s(span_s: u64, most: u64) -> u64 {
    const DAY_S: u64 = 86_400;
    const ROUND: [u64; 14] = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200];
    let least = span_s.div_ceil(most.max(1));
    ROUND.into_iter().find(|&length| length >= least).unwrap_or(least.next_multiple_of(DAY_S))
}
