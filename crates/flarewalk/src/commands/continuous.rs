//! The flags of `record` that make it continuous.

use anyhow::{bail, ensure};
use flarewalk_collect::Target;
use flarewalk_sinks::push::{self, Otlp, Pusher, Pushes, Pyroscope};
use flarewalk_sinks::{
    FlightRecorder, Folder, Output, Periods, Reserved, Rotation, Status, Trigger, Triggers,
    program_name,
};
use std::path::PathBuf;
use std::time::Duration;

const DEFAULT_PUSH_PERIOD: Duration = Duration::from_secs(10);
const DEFAULT_AFTER: Duration = Duration::from_secs(10);
const SHORTEST_DEFAULT_EVERY: Duration = Duration::from_secs(60);
const DEFAULT_MAX_BYTES: u64 = 1_000_000_000;

#[derive(clap::Args)]
#[group(id = "continuous")]
#[command(group = clap::ArgGroup::new("backend").args(["push", "otlp"]).multiple(true))]
#[command(next_help_heading = "Continuous recording")]
pub struct Args {
    /// Hold only the last stretch, such as 10m, and write it out at the end and on `flarewalk save`
    #[arg(long, value_name = "TIME", value_parser = period, conflicts_with_all = ["rotate", "push", "otlp"])]
    keep: Option<Duration>,
    /// Write --keep out when a figure passes this: cpu=150%, memory=2GB or 90%, gc-pause=200ms, exceptions=1000/s or request=2s; repeatable
    #[arg(long, value_name = "WHAT=LIMIT", value_parser = trigger, requires = "keep")]
    trigger: Vec<Trigger>,
    /// Go on for this long after a trigger, before writing [default: 10s, or a quarter of --keep if that is less]
    #[arg(long, value_name = "TIME", value_parser = duration_or_zero, requires = "trigger")]
    trigger_after: Option<Duration>,
    /// The least time from one trigger to the next [default: that of --keep, or 1m if that is more]
    #[arg(long, value_name = "TIME", value_parser = duration, requires = "trigger")]
    trigger_every: Option<Duration>,
    /// Write a file for each period of this length into the folder that -o names
    #[arg(long, value_name = "TIME", value_parser = period, conflicts_with = "open")]
    rotate: Option<Duration>,
    /// Delete the oldest files of --rotate or --keep beyond this total [default: 1GB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_size: Option<u64>,
    /// Send each period to this Grafana Pyroscope server: every 10s, or as --rotate says
    #[arg(long, value_name = "URL", conflicts_with = "open")]
    push: Option<String>,
    /// Send each period as OpenTelemetry profiles over HTTP [default URL: $OTEL_EXPORTER_OTLP_ENDPOINT, or http://localhost:4318]
    #[arg(long, value_name = "URL", conflicts_with = "open")]
    otlp: Option<Option<String>>,
    /// The service's name [default: $PYROSCOPE_APPLICATION_NAME or $OTEL_SERVICE_NAME, or the program's]
    #[arg(long, value_name = "NAME", requires = "backend")]
    service: Option<String>,
    /// A label or resource attribute, besides those in $PYROSCOPE_LABELS or $OTEL_RESOURCE_ATTRIBUTES
    #[arg(long, value_name = "KEY=VALUE", value_parser = push::label, requires = "backend")]
    label: Vec<(String, String)>,
}

/// A time with a unit, or a number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let parsed = seconds.or_else(|| humantime::parse_duration(text).ok());
    parsed
        .filter(|time| !time.is_zero())
        .ok_or_else(|| "give a time above zero, such as 500ms, 30s or 2m".to_owned())
}

fn duration_or_zero(text: &str) -> Result<Duration, String> {
    if matches!(text.trim(), "0" | "0s") { Ok(Duration::ZERO) } else { duration(text) }
}

fn trigger(text: &str) -> Result<Trigger, &'static str> {
    const FORMS: &str = "write one of cpu=150%, memory=2GB, memory=90%, gc-pause=200ms, exceptions=1000/s and request=2s";
    let (what, limit) = text.split_once(['=', '>']).ok_or(FORMS)?;
    let limit = limit.trim_start_matches('=').trim();
    let number =
        |unit| limit.strip_suffix(unit)?.trim().parse::<f64>().ok().filter(|it| *it >= 0.0);
    // A bare number could be seconds or milliseconds.
    let time = || humantime::parse_duration(limit).ok();
    let trigger = match &*what.trim().to_lowercase() {
        "cpu" => number("%").map(Trigger::CpuPercent),
        "memory" => {
            number("%").map(Trigger::MemoryPercent).or(size(limit).ok().map(Trigger::ResidentBytes))
        }
        "gc-pause" => time().map(Trigger::Pause),
        "exceptions" => number("/s").or(number("")).map(Trigger::ExceptionsPerSecond),
        "request" => time().map(Trigger::Request),
        _ => None,
    };
    trigger.ok_or(FORMS)
}

fn period(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(7 * 24 * 3600);
    let time = duration(text).ok().filter(|time| allowed.contains(time));
    time.ok_or_else(|| "give a time from 100ms to 7d, such as 60s or 10m".into())
}

/// A bare number is refused, as it could mean bytes or megabytes.
fn size(text: &str) -> Result<u64, &'static str> {
    let size = text
        .trim()
        .parse::<bytesize::ByteSize>()
        .ok()
        .filter(|_| text.contains(char::is_alphabetic));
    size.map(|size| size.0)
        .filter(|&bytes| bytes > 0)
        .ok_or("give a size with a unit, such as 500MB or 2GiB")
}

impl Args {
    /// The flag that makes the recording continuous, if one does.
    pub fn flag(&self) -> Option<&'static str> {
        (self.keep.map(|_| "--keep"))
            .or(self.rotate.map(|_| "--rotate"))
            .or(self.push.as_ref().map(|_| "--push"))
            .or(self.otlp.as_ref().map(|_| "--otlp"))
    }

    pub fn triggers(&self) -> &[Trigger] {
        &self.trigger
    }

    /// `None` for an ordinary recording.
    pub fn output(
        &self,
        path: Option<PathBuf>,
        target: &Target,
        duration: Option<Duration>,
    ) -> anyhow::Result<Option<Box<dyn Output>>> {
        ensure!(
            self.max_size.is_none()
                || self.keep.is_some()
                || self.rotate.and(path.as_ref()).is_some(),
            "`--max-size` caps the files of `--keep` or `--rotate -o DIR`; add one, or leave it out"
        );
        let max_bytes = self.max_size.unwrap_or(DEFAULT_MAX_BYTES);
        let status = || Status::new(target, duration);
        if let Some(keep) = self.keep {
            let after = self.trigger_after.unwrap_or(DEFAULT_AFTER.min(keep / 4));
            ensure!(
                after < keep,
                "`--trigger-after` would push the cause out of `--keep`; make it shorter than that"
            );
            let every = self.trigger_every.unwrap_or(keep.max(SHORTEST_DEFAULT_EVERY));
            let (file, triggers) =
                (Reserved::open(path, target)?, Triggers::new(&self.trigger, after, every));
            return Ok(Some(Box::new(FlightRecorder::new(
                file,
                keep,
                max_bytes,
                triggers,
                status(),
            )?)));
        }
        let Some(flag) = self.flag() else { return Ok(None) };
        let length = self.rotate.unwrap_or(DEFAULT_PUSH_PERIOD);
        let pushes = Pushes::new(length, self.pushers(&program_name(target))?);
        let rotation = match (self.rotate, path) {
            (Some(_), Some(path)) => Some(Rotation::new(length, Folder::open(path, max_bytes)?)),
            (_, None) if pushes.is_some() => None,
            (_, None) => bail!("`--rotate` needs a folder; name one with `-o DIR`"),
            (None, Some(_)) => bail!(
                "`{flag}` writes no file; to keep files too, add `--rotate 60s` with `-o DIR`"
            ),
        };
        Ok(Some(Box::new(Periods::new(duration, rotation, pushes, status()))))
    }

    fn pushers(&self, program: &str) -> anyhow::Result<Vec<Pusher>> {
        let Self { service, label, .. } = self;
        let pyroscope = self
            .push
            .iter()
            .map(|url| Pyroscope::new(url, service.clone(), label, program).map(Pusher::pyroscope));
        let otlp = self.otlp.iter().map(|url| {
            Otlp::new(url.as_deref(), service.clone(), label, program).map(Pusher::otlp)
        });
        pyroscope.chain(otlp).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_are_read_as_people_type_them() {
        let sizes = ["500MB", "2 GiB", "1.5k", "10b"].map(super::size);
        assert_eq!(sizes, [Ok(500_000_000), Ok(2 << 30), Ok(1500), Ok(10)]);
        for text in ["500", "", "MB", "0GB", "-1GB", "5 bananas", "1,5GB"] {
            assert!(super::size(text).is_err(), "{text}");
        }
    }
}
