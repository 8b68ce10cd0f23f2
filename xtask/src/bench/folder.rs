//! A day of one-minute files, each a copy of one real minute of Kestrel under load.

use super::rig::{Profiler, Rig};
use super::table::Table;
use super::{kestrel, scale};
use crate::programs::{Run, cargo};
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;

const MINUTES: &str = "1440";

pub fn measure(rig: &Rig, flarewalk: &Path) -> Result<Table> {
    let mut session =
        rig.start(Profiler::Flarewalk("--delay 5s -d 60s --rotate 1h -o minute"), &rig.app("Web"))?;
    kestrel::load(&session.text("port")?, 66)?;
    session.finish()?;
    let minute = fs::read_dir(rig.path("minute"))?.next().context("no file was written")??.path();
    eprintln!("Folder: copying {:.1} MB {MINUTES} times", minute.metadata()?.len() as f64 / 1e6);
    let _ = fs::remove_file(rig.output());
    let words = ["run", "--quiet", "--release", "--example", "day_of_files", "--"];
    cargo().args(words).arg(minute).arg(rig.output()).arg(MINUTES).run()?;

    let mut table = Table::new("A day of files", &["Command", "Time and memory"]);
    for words in ["report --view timeline", "report --from 13h --to 13h5m"] {
        table.row(&format!("`{words}`"), [scale::cost(rig, flarewalk, words)?]);
    }
    fs::remove_dir_all(rig.output())?;
    Ok(table)
}
