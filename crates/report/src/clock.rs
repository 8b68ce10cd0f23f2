//! Times as people type and read them: from the start, from the end, or by the clock.

use anyhow::{Context, bail, ensure};
use flarewalk_query::Unit;
use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{Timestamp, Zoned};
use std::ops::Range;
use std::time::Duration;

const FORMS: &str = "write a time from the start such as 1.5s, one before the end such as -15m, or a clock \
    time such as 03:08, \"2026-01-31 03:08\" or 2026-01-31T03:08:12+01:00";
/// The two readings of an hour that the clocks repeat are closer than this.
const FOLD_US: u64 = 3 * 3_600_000_000;
const MOST_DAYS: usize = 4000;
const MOST_CHOICES: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub enum Moment {
    AfterStart(u64),
    BeforeEnd(u64),
    Clock { date: Option<Date>, time: Time, zone: TimeZone },
}

/// A bare number is in seconds.
fn length_us(text: &str) -> Option<u64> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration?.as_micros().try_into().ok()
}

impl Moment {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        let relative = match text.strip_prefix(['-', '−']) {
            Some(rest) => length_us(rest).map(Self::BeforeEnd),
            None => length_us(text).map(Self::AfterStart),
        };
        relative.or_else(|| Self::clock(text)).ok_or(FORMS)
    }

    fn clock(text: &str) -> Option<Self> {
        let text = text.to_uppercase().replace(" UTC", "Z").replace(" +", "+").replace(" -", "-");
        let mut words: Vec<_> = text.split_whitespace().map(str::to_owned).collect();
        let time = words.last_mut()?;
        if time.find(':') == Some(1) {
            time.insert(0, '0');
        }
        let is_dated = words[0].find(':') != Some(2);
        let text =
            if is_dated { words.join("T") } else { format!("2000-01-01T{}", words.join(" ")) };
        let pieces = Pieces::parse(&text).ok().filter(|it| it.time_zone_annotation().is_none())?;
        let zone = pieces.to_numeric_offset().map_or_else(TimeZone::system, TimeZone::fixed);
        let time = pieces.time().unwrap_or(Time::midnight());
        Some(Self::Clock { date: is_dated.then(|| pieces.date()), time, zone })
    }

    /// `FROM..TO`, of which one may be left out.
    pub fn parse_range(text: &str) -> Result<[Option<Self>; 2], &'static str> {
        let (from, to) =
            text.split_once("..").ok_or("write a range as FROM..TO, such as 03:00..03:05")?;
        let [from, to] =
            [from, to].map(|it| (!it.trim().is_empty()).then(|| Self::parse(it)).transpose());
        Ok([from?, to?])
    }

    pub fn is_clock(&self) -> bool {
        matches!(self, Self::Clock { .. })
    }

    fn is_undated(&self) -> bool {
        matches!(self, Self::Clock { date: None, .. })
    }

    /// All that it can mean on the days of a span, in order.
    fn readings(&self, span: &Range<u64>) -> anyhow::Result<Vec<u64>> {
        let (date, time, zone) = match self {
            Self::AfterStart(us) => return Ok(vec![span.start.saturating_add(*us)]),
            Self::BeforeEnd(us) => return Ok(vec![span.end.saturating_sub(*us)]),
            Self::Clock { date, time, zone } => (date, time, zone),
        };
        ensure!(
            span.start > 0,
            "this file has no clock times; give a time from its start, such as 1.5s"
        );
        let day =
            |us| zoned(us, zone).context("this file's clock times are damaged").map(|it| it.date());
        let (first, last) = match date {
            Some(date) => (*date, *date),
            None => (day(span.start)?.yesterday()?, day(span.end)?.tomorrow()?),
        };
        let days =
            first.series(jiff::Span::new().days(1)).take_while(|day| *day <= last).take(MOST_DAYS);
        let readings = days.map(|day| day.to_datetime(*time)).flat_map(|civil| {
            let offsets = match zone.to_ambiguous_timestamp(civil).offset() {
                AmbiguousOffset::Unambiguous { offset } => vec![offset],
                AmbiguousOffset::Fold { before, after } => vec![before, after],
                AmbiguousOffset::Gap { .. } => Vec::new(),
            };
            offsets.into_iter().filter_map(move |offset| offset.to_timestamp(civil).ok())
        });
        Ok(readings.map(|it| it.as_microsecond().max(0).cast_unsigned()).collect())
    }

    /// The reading that lies in the span, or else the nearest. A time of day is taken next to the other end of its range.
    fn resolve(&self, flag: &str, span: &Range<u64>, other: Option<u64>) -> anyhow::Result<u64> {
        let all = self.readings(span)?;
        let mut inside: Vec<_> =
            all.iter().copied().filter(|us| (span.start..=span.end).contains(us)).collect();
        let is_end = flag == "--to";
        let fitting =
            inside.iter().filter(|&&us| other.is_some_and(|other| (us > other) == is_end));
        if let Some(&next) = fitting.min_by_key(|us| us.abs_diff(other.unwrap_or(0))) {
            inside.retain(|&us| {
                us.abs_diff(next) < FOLD_US && other.is_some_and(|other| (us > other) == is_end)
            });
        }
        if let [_, _, ..] = inside[..] {
            let choices: Vec<_> = inside
                .iter()
                .take(MOST_CHOICES)
                .map(|&us| format!("{flag} {}", in_full(us)))
                .collect();
            let more = if inside.len() > MOST_CHOICES { ", and so on" } else { "" };
            bail!(
                "that time comes {} times in the recording; choose among {}{more}",
                inside.len(),
                choices.join(", ")
            );
        }
        let distance = |&us: &u64| span.start.saturating_sub(us).max(us.saturating_sub(span.end));
        let nearest = inside.first().copied().or(all.into_iter().min_by_key(distance));
        nearest.with_context(|| {
            format!(
                "the clocks skipped the time given to `{flag}`; give one before or after the change"
            )
        })
    }
}

/// The part of a span that two ends mean, in time since 1970. Without an end, it has none.
pub fn resolve([from, to]: [Option<&Moment>; 2], span: Range<u64>) -> anyhow::Result<Range<u64>> {
    let fixed_end = to.filter(|it| !it.is_undated() && from.is_some_and(Moment::is_undated));
    let fixed_end = fixed_end.and_then(|to| to.resolve("--to", &span, None).ok());
    let start = from.map(|from| from.resolve("--from", &span, fixed_end)).transpose()?;
    let end = to.map_or(Ok(u64::MAX), |to| to.resolve("--to", &span, start))?;
    let is_clock = from.into_iter().chain(to).any(Moment::is_clock);
    let covers =
        || format!("the recording runs from {} to {}", in_full(span.start), in_full(span.end));
    match start.unwrap_or(span.start) {
        start if start > span.end && is_clock => bail!("{}; give an earlier `--from`", covers()),
        _ if end <= span.start && is_clock => bail!("{}; give a later `--to`", covers()),
        start if end <= start.max(span.start) => {
            bail!("`--to` must be later than `--from`, and than the start of the recording")
        }
        start if start > span.end => {
            bail!(
                "the recording ends at {}; give an earlier `--from`",
                Unit::Microseconds.show(span.end - span.start)
            )
        }
        start => Ok(start.max(span.start)..end),
    }
}

fn zoned(unix_us: u64, zone: &TimeZone) -> Option<Zoned> {
    Some(Timestamp::from_microsecond(unix_us.try_into().ok()?).ok()?.to_zoned(zone.clone()))
}

fn local(unix_us: u64, format: &str) -> String {
    zoned(unix_us, &TimeZone::system()).map_or("?".into(), |it| it.strftime(format).to_string())
}

/// It means the same anywhere, and needs no quotes.
pub fn in_full(unix_us: u64) -> String {
    local(unix_us, "%FT%T%:z").replace("+00:00", "Z")
}

pub fn utc_offset_s(unix_us: u64) -> i64 {
    zoned(unix_us, &TimeZone::system()).map_or(0, |it| it.offset().seconds().into())
}

/// How a report tells the moments of a recording, exactly enough to pass them to `--from`.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    /// With none, they count from the start.
    origin_unix_us: Option<u64>,
    has_dates: bool,
}

impl Clock {
    pub fn local(span: Range<u64>) -> Self {
        const NEARLY_A_DAY_US: u64 = 23 * 3_600_000_000;
        Self {
            origin_unix_us: Some(span.start),
            has_dates: span.end - span.start >= NEARLY_A_DAY_US,
        }
    }

    pub fn moment(self, us: u64) -> String {
        self.origin_unix_us.map_or_else(
            || format!("{:.3} s", us as f64 / 1e6),
            |origin| self.show(origin.saturating_add(us), "%.3f"),
        )
    }

    pub fn second(self, unix_us: u64) -> String {
        self.show(unix_us, "")
    }

    fn show(self, unix_us: u64, fraction: &str) -> String {
        local(unix_us, &format!("{}%T{fraction}", if self.has_dates { "%FT" } else { "" }))
    }
}

/// Such as `7.25 s` or `2h 5m 3s`.
pub fn length(us: u64) -> String {
    match us / 1_000_000 {
        ..120 => Unit::Microseconds.show(us),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}
