//! What keeps `--fail-above` from passing for the wrong reason.

use anyhow::{bail, ensure};
use flarewalk_formats::printable;
use flarewalk_query::{Change, Pattern};
use flarewalk_recording::Recording;
use std::path::Path;

/// 128 and the number of SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGKILL, SIGSEGV or SIGSYS.
const FATAL_SIGNALS: [i32; 8] = [132, 133, 134, 135, 136, 137, 139, 159];
/// Success, SIGINT, SIGTERM, and Ctrl-C on Windows.
const GOOD_ENDS: [i32; 4] = [0, 130, 143, 0xC000_013A_u32.cast_signed()];

/// A mistyped name would compare nothing with nothing.
pub fn check_patterns<'a>(
    patterns: impl Iterator<Item = &'a str>,
    paths: [&Path; 2],
    sides: &[Recording; 2],
) -> anyhow::Result<()> {
    for text in patterns {
        let pattern = Pattern::new(text);
        let found = sides.each_ref().map(|side| {
            let names = side.frames.iter().map(|frame| &frame.name);
            names.chain(&side.texts).any(|name| pattern.matches(name))
        });
        let text = printable(text);
        ensure!(
            found != [false; 2],
            "no frame or type in either file matches `{text}`; `report --view top -n 0` lists them"
        );
        if let Some(side) = found.iter().position(|found| !found) {
            eprintln!("flarewalk: warning: no frame in {} matches `{text}`", paths[side].display());
        }
    }
    Ok(())
}

/// A run that ended early did less work, which would read as a gain.
pub fn check_runs(is_gate: bool, paths: [&Path; 2], sides: &[Recording; 2]) -> anyhow::Result<()> {
    let code = |side: usize| {
        sides[side].end.and_then(|end| end.exit_code).filter(|code| !GOOD_ENDS.contains(code))
    };
    for (at, (path, side)) in paths.iter().zip(sides).enumerate() {
        let is_unhandled = side.exceptions.iter().any(|throw| throw.unhandled);
        let problem = match code(at) {
            _ if is_unhandled => "crashed with an unhandled exception".to_owned(),
            Some(code) if code < 0 || FATAL_SIGNALS.contains(&code) => {
                format!("crashed, with exit code {}", flarewalk_recording::exit_code_words(code))
            }
            // Some programs always end so.
            Some(own) if code(1 - at) != Some(own) => format!("failed, with exit code {own}"),
            _ if side.end.is_none() => "was not recorded to its end".to_owned(),
            _ => continue,
        };
        let problem = format!("the run in {} {problem}", path.display());
        if is_gate {
            bail!("{problem}, so it cannot be judged; record it again");
        }
        eprintln!("flarewalk: warning: {problem}");
    }
    Ok(())
}

/// Says so if the growth is above the limit, and returns whether it is more than noise.
pub fn fails(what: &str, total: Change, limit_percent: f64) -> bool {
    if total.delta() <= 0 || total.percent().is_some_and(|percent| percent <= limit_percent) {
        return false;
    }
    let growth = total.percent().map_or("from nothing".to_owned(), |it| format!("by {it:.1}%"));
    let words = format!("{what} grew {growth}, which is above {limit_percent}%");
    if total.is_noise() {
        let times = total.times_longer();
        eprintln!(
            "flarewalk: inconclusive: {words} but within sampling noise; record both runs {times} times as long"
        );
    } else {
        eprintln!("flarewalk: {words}");
    }
    !total.is_noise()
}
