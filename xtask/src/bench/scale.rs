//! How the time and memory of `report` and `export` grow with the recording, on made-up files.

use super::rig::Rig;
use super::table::{Series, Table};
use crate::programs::{Run, cargo, require};
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

const SAMPLES: [u64; 3] = [1_000_000, 10_000_000, 50_000_000];
const OBJECTS: u64 = 10_000_000;
const COMMANDS: [&str; 8] = [
    "report",
    "report --view tree",
    "export --format folded",
    "export --format svg",
    "export --format pprof",
    "export --format speedscope --threads",
    "export --format firefox",
    "export --format chrome",
];

pub fn samples(rig: &Rig, flarewalk: &Path) -> Result<Table> {
    let header = ["Command", "1 million samples", "10 million", "50 million"];
    let mut rows = vec![Vec::new(); COMMANDS.len()];
    for samples in SAMPLES {
        generate(rig, "large_recording", &[&samples.to_string()])?;
        for (row, words) in rows.iter_mut().zip(COMMANDS) {
            // It would write 100 GB.
            let is_too_much = words.ends_with("chrome") && samples == SAMPLES[2];
            row.push(if is_too_much { String::new() } else { cost(rig, flarewalk, words)? });
        }
    }
    let mut table = Table::new("Large recordings", &header);
    COMMANDS.iter().zip(rows).for_each(|(words, row)| table.row(&format!("`{words}`"), row));
    Ok(table)
}

pub fn heap(rig: &Rig, flarewalk: &Path) -> Result<Table> {
    let mut table = Table::new("Ten million objects", &["Heap", "`report --view heap`"]);
    for (shape, name) in [
        ("mixed", "1,000 types, with references at random"),
        ("chain", "One linked list"),
        ("wide", "One array"),
    ] {
        generate(rig, "large_heap", &[shape, &OBJECTS.to_string()])?;
        table.row(name, [cost(rig, flarewalk, "report --view heap")?]);
    }
    Ok(table)
}

fn generate(rig: &Rig, example: &str, arguments: &[&str]) -> Result<()> {
    let words = ["run", "--quiet", "--release", "--example", example, "--"];
    cargo().args(words).arg(rig.output()).args(arguments).run()
}

/// The time and the peak memory of the whole command.
pub fn cost(rig: &Rig, flarewalk: &Path, words: &str) -> Result<String> {
    require("time", "time")?;
    let (log, mut megabytes) = (rig.path("usage"), Series::default());
    let seconds = rig.interleave(words, &[()], |()| {
        let mut time = Command::new("time");
        time.args(["--format", "%e %M", "--output"]).arg(&log).arg(flarewalk);
        time.args(words.split(' ')).arg(rig.output()).stdout(Stdio::null()).run()?;
        let usage = fs::read_to_string(&log)?;
        let (seconds, kibibytes) = usage.trim().split_once(' ').context("`time` is not GNU's")?;
        megabytes.0.push(kibibytes.parse::<f64>()? * 1024.0 / 1e6);
        Ok(seconds.parse()?)
    })?;
    Ok(format!("{}, {}", seconds[0].cell(2, " s"), megabytes.cell(0, " MB")))
}
