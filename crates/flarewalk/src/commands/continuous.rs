//! The flags of `record` that make it continuous.

use anyhow::{bail, ensure};
use flarewalk_collect::Target;
use flarewalk_sinks::push::{self, Pusher, Server};
use flarewalk_sinks::{FlightRecorder, Folder, Output, Periods, Reserved, Status, program_name};
use std::path::PathBuf;
use std::time::Duration;

const DEFAULT_PUSH_PERIOD: Duration = Duration::from_secs(10);
const DEFAULT_MAX_BYTES: u64 = 1_000_000_000;

#[derive(clap::Args)]
#[group(id = "continuous")]
#[command(next_help_heading = "Continuous recording")]
pub struct Args {
    /// Hold only the last stretch, such as 10m, and write it out at the end and, on Linux, on SIGUSR1
    #[arg(long, value_name = "TIME", value_parser = period, conflicts_with_all = ["rotate", "push"])]
    keep: Option<Duration>,
    /// Write a file for each period of this length into the folder that -o names
    #[arg(long, value_name = "TIME", value_parser = period, conflicts_with = "open")]
    rotate: Option<Duration>,
    /// Delete the oldest files of --rotate or --keep beyond this total [default: 1GB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_size: Option<u64>,
    /// Send each period to this Grafana Pyroscope server: every 10s, or as --rotate says
    #[arg(long, value_name = "URL", conflicts_with = "open")]
    push: Option<String>,
    /// The service's name in Pyroscope [default: $PYROSCOPE_APPLICATION_NAME, or the program's]
    #[arg(long, value_name = "NAME", requires = "push")]
    service: Option<String>,
    /// A label for Pyroscope, besides those in $PYROSCOPE_LABELS
    #[arg(long, value_name = "KEY=VALUE", value_parser = push::label, requires = "push")]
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
            let file = Reserved::open(path, target)?;
            return Ok(Some(Box::new(FlightRecorder::new(file, keep, max_bytes, status())?)));
        }
        let connect =
            |url| Server::new(url, self.service.clone(), &self.label, &program_name(target));
        let pusher = self.push.as_deref().map(connect).transpose()?.map(Pusher::new);
        let folder = match (self.rotate, &pusher, path) {
            (None, None, _) => return Ok(None),
            (Some(_), _, Some(path)) => Some(Folder::open(path, max_bytes)?),
            (_, Some(_), None) => None,
            (Some(_), None, None) => bail!("`--rotate` needs a folder; name one with `-o DIR`"),
            (None, Some(_), Some(_)) => {
                bail!(
                    "`--push` writes no file; to keep files too, add `--rotate 60s` with `-o DIR`"
                )
            }
        };
        let length = self.rotate.unwrap_or(DEFAULT_PUSH_PERIOD);
        Ok(Some(Box::new(Periods::new(length, duration, folder, pusher, status()))))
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
