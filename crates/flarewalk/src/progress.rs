//! Progress bars for work on large files. They show only on a terminal, and leave nothing behind.

use flarewalk_recording::Recording;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::time::Duration;

/// Below these, the work is over too soon for a bar to be seen.
const LARGE_BYTES: u64 = 16 << 20;
const MANY_SAMPLES: usize = 100_000;

pub fn opening(bytes: u64) -> anyhow::Result<ProgressBar> {
    let bar = if bytes < LARGE_BYTES { ProgressBar::hidden() } else { ProgressBar::new(bytes) };
    styled(bar, "flarewalk: opening {bar:30} {bytes} of {total_bytes}")
}

pub fn listing() -> anyhow::Result<ProgressBar> {
    styled(ProgressBar::no_length(), "flarewalk: listing {bar:30} {pos} of {len} files")
}

pub fn exporting(recording: &Recording) -> anyhow::Result<ProgressBar> {
    if recording.samples.len() < MANY_SAMPLES {
        return Ok(ProgressBar::hidden());
    }
    let template = "flarewalk: exporting for {elapsed}, {bytes} written";
    let bar = styled(ProgressBar::no_length(), template)?;
    // Most formats work for long before they write their first byte.
    bar.enable_steady_tick(Duration::from_millis(250));
    bar.force_draw();
    Ok(bar)
}

fn styled(bar: ProgressBar, template: &str) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template(template)?;
    Ok(bar.with_style(style).with_finish(ProgressFinish::AndClear))
}
