//! What the recordings of `work.c` and `Work.cs` must show.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::fs;
use std::path::Path;

const RATE_HZ: f64 = 250.0;
/// A right recording is further off than this many standard errors once in a hundred thousand.
const TOLERANCE: f64 = 4.5;
const DEPTH: usize = 300;

/// Folded stacks, as lower-case frames without their types and parameters.
struct Stacks(Vec<(Vec<String>, f64)>);

impl Stacks {
    fn read(folder: &Path, name: &str) -> Result<Self> {
        let short = |frame: &str| {
            frame.split('(').next().unwrap_or(frame).trim_start_matches("Work.").to_lowercase()
        };
        let line = |line: &str| {
            let (stack, weight) = line.rsplit_once(' ')?;
            Some((stack.split(';').map(short).collect(), weight.parse().ok()?))
        };
        Ok(Self(text(folder, name)?.lines().filter_map(line).collect()))
    }

    fn sum(&self, wanted: impl Fn(&[String]) -> bool) -> f64 {
        self.0.iter().filter(|(frames, _)| wanted(frames)).map(|(_, weight)| weight).sum()
    }

    /// Of the stacks that have these frames in this order. Others may come in between.
    fn through(&self, path: &str) -> f64 {
        self.sum(|frames| {
            let mut frames = frames.iter();
            path.split(' ').all(|name| frames.any(|frame| frame == name))
        })
    }

    /// Nearly all that has the last frame of the path has the whole of it.
    fn has_callers(&self, path: &str) -> Result<()> {
        let (whole, all) =
            (self.through(path), self.through(path.rsplit(' ').next().unwrap_or(path)));
        ensure!(all > 0.0 && whole >= 0.97 * all, "{whole} of {all} have the stack `{path}`");
        Ok(())
    }

    fn whole_percent(&self) -> Result<f64> {
        let broken =
            self.sum(|frames| frames.iter().any(|frame| frame.starts_with("[broken stack")));
        let percent = 100.0 - 100.0 * broken / self.sum(|_| true);
        ensure!(percent >= 99.0, "only {percent:.1}% of the stacks are whole");
        Ok(percent)
    }
}

fn text(folder: &Path, name: &str) -> Result<String> {
    fs::read_to_string(folder.join(name)).with_context(|| format!("there is no {name}"))
}

fn ended_well(folder: &Path, name: &str) -> Result<()> {
    let code = text(folder, &format!("{name}.exit"))?;
    ensure!(code.trim() == "7", "the program ended with {}", code.trim());
    Ok(())
}

pub fn check(folder: &Path, parts: &[&str]) -> Result<()> {
    let mut outcomes = Vec::new();
    let mut note = |name: String, outcome: Result<String>| {
        match &outcome {
            Ok(found) => println!("ok      {name}: {found}"),
            Err(error) => println!("FAILED  {name}: {error:#}"),
        }
        outcomes
            .push(outcome.map(drop).with_context(|| format!("{name}, in {}", folder.display())));
    };
    for part in parts {
        let is_dotnet = part.starts_with("dotnet");
        let is_across = part.ends_with("across");
        for way in if is_across { ["to-musl", "to-glibc"] } else { ["launched", "attached"] } {
            let name = format!("{part}.{way}");
            note(name.clone(), times(folder, &name, is_dotnet));
            if is_dotnet {
                note(format!("{name}, events"), events(folder, &name));
            }
            if way != "launched" {
                note(format!("{name}, memory"), memory(folder, &name));
            }
        }
        if is_across {
            continue;
        }
        note(format!("{part}, malloc"), malloc(folder, part));
        if is_dotnet {
            note(format!("{part}, calls"), calls(folder, part));
            note(format!("{part}, heap"), heap(folder, part));
            note(format!("{part}, stops"), stops(folder, part));
        } else {
            note(format!("{part}, order"), order(folder, part));
            note(format!("{part}.static"), times(folder, &format!("{part}.static"), false));
        }
    }
    crate::test::conclude(outcomes)
}

fn times(folder: &Path, name: &str, is_dotnet: bool) -> Result<String> {
    ended_well(folder, name)?;
    let [cpu, wall] =
        ["cpu", "wall"].map(|metric| Stacks::read(folder, &format!("{name}.{metric}")));
    let (cpu, wall) = (cpu?, wall?);
    let mut found = format!(
        "{:.1}% of CPU and {:.1}% of wall time have whole stacks;",
        cpu.whole_percent()?,
        wall.whole_percent()?
    );
    let total_us = cpu.through("split spin");
    let samples = total_us / 1e6 * RATE_HZ;
    ensure!(samples > 100.0, "the split has only {total_us} µs");
    for (method, truth) in [("sixty", 0.6), ("thirty", 0.3), ("ten", 0.1)] {
        let share = cpu.through(&format!("main work split {method} spin")) / total_us;
        let limit = TOLERANCE * (truth * (1.0 - truth) / samples).sqrt();
        ensure!((share - truth).abs() < limit, "`{method}` has {:.0}% of the split", 100.0 * share);
        found += &format!(" {:.0}", 100.0 * share);
    }
    let nap_ms = wall.through("main work nap") / 1000.0;
    ensure!((400.0..700.0).contains(&nap_ms), "a sleep of 500 ms reads {nap_ms} ms");
    wall.has_callers("waiter wait_for_end")?;
    let is_deep = |frames: &[String]| frames.iter().filter(|it| *it == "descend").count() == DEPTH;
    ensure!(cpu.sum(is_deep) > 0.8 * cpu.through("descend"), "the deep stack is not whole");
    let paths = [
        "main work descend",
        "main work sort sort_with compare",
        "main work interrupt on_signal",
        "main work calls tiny",
    ];
    paths.into_iter().try_for_each(|path| cpu.has_callers(path))?;
    if is_dotnet {
        wall.has_callers("churn recurse")?;
        cpu.has_callers("main work frames stay")?;
        for shape in ["crowded", "large", "huge", "handlers", "replaced"] {
            ensure!(cpu.through(&format!("frames {shape} stay")) > 0.0, "`{shape}` is no caller");
        }
    }
    Ok(found + &format!("; 500 ms of sleep read {nap_ms:.0}"))
}

fn events(folder: &Path, name: &str) -> Result<String> {
    let throws = Stacks::read(folder, &format!("{name}.exceptions"))?;
    let counts =
        ["main work throwing fail", "main work throwing fault"].map(|path| throws.through(path));
    ensure!(counts == [20.0, 5.0], "20 throws and 5 faults read {counts:?}");
    let megabytes =
        Stacks::read(folder, &format!("{name}.alloc"))?.through("main work allocate") / 1e6;
    ensure!((80.0..125.0).contains(&megabytes), "100 MB of arrays read {megabytes:.0} MB");
    Ok(format!("the exceptions are exact, and 100 MB read {megabytes:.0}"))
}

/// The runtime and the C library have some megabytes of each part for themselves. A mapping of the
/// program's, of 2 MB, can be misread if it lies beside addresses that the runtime has reserved.
fn memory(folder: &Path, name: &str) -> Result<String> {
    let view: Value = serde_json::from_str(&text(folder, &format!("{name}.memory"))?)?;
    let parts = view["readings"][0]["parts"].as_array().context("there is no reading")?;
    let found = ["thread stacks", "malloc", "other"].map(|wanted| {
        let named =
            parts.iter().filter(|it| it["name"].as_str().is_some_and(|it| it.starts_with(wanted)));
        named.filter_map(|part| part["bytes"].as_u64()).sum::<u64>() / 1_000_000
    });
    let said = format!("40, 60 and 20 MB of stacks, malloc and other read {found:?}");
    let is_near = |(found, kept): (u64, u64)| (kept - 2..kept + 15).contains(&found);
    ensure!(found.into_iter().zip([40, 60, 20]).all(is_near), said);
    Ok(said)
}

fn malloc(folder: &Path, part: &str) -> Result<String> {
    ended_well(folder, &format!("{part}.malloc"))?;
    let stacks = Stacks::read(folder, &format!("{part}.malloc"))?;
    let unknown = stacks.sum(|frames| frames.iter().any(|frame| frame == "[unknown code]"));
    ensure!(unknown < 1e6, "{unknown} bytes come through unknown code");
    let megabytes = stacks.through("main work hoard") / 1e6;
    ensure!((80.0..125.0).contains(&megabytes), "100 MB read {megabytes:.0} MB");
    Ok(format!("100 MB read {megabytes:.0}"))
}

fn calls(folder: &Path, part: &str) -> Result<String> {
    let count = Stacks::read(folder, &format!("{part}.calls"))?.through("fail");
    ended_well(folder, &format!("{part}.calls"))?;
    ensure!(count == 20.0, "20 calls read {count}");
    Ok("the count is exact, and arguments and results are kept".into())
}

fn heap(folder: &Path, part: &str) -> Result<String> {
    ended_well(folder, &format!("{part}.live"))?;
    let live = Stacks::read(folder, &format!("{part}.live"))?;
    let [held, garbage] = ["main hold", "main work allocate"].map(|path| live.through(path) / 1e6);
    ensure!((40.0..60.0).contains(&held), "50 MB that are held read {held:.0} MB");
    ensure!(garbage < 1.0, "{garbage:.0} MB of garbage read as alive");
    ensure!(
        text(folder, &format!("{part}.heap"))?.contains("Work.held"),
        "their field is not named"
    );
    Ok(format!("50 MB that are held read {held:.0}, and their field is named"))
}

/// The program ends with the number of calls that the runtime's signal broke.
fn stops(folder: &Path, part: &str) -> Result<String> {
    let harmed = |name| {
        Ok::<u32, anyhow::Error>(text(folder, &format!("{part}.late.{name}"))?.trim().parse()?)
    };
    let (alone, recorded) = (harmed("alone")?, harmed("exit")?);
    ensure!((10..30).contains(&alone), "the program's own collections end it with {alone}");
    ensure!(recorded == 0, "under the safepoint engine it ends with {recorded}");
    Ok(format!("the program's own collections break {alone} calls, and the agent's stops none"))
}

fn order(folder: &Path, part: &str) -> Result<String> {
    let order = text(folder, &format!("{part}.order"))?;
    let wanted = ["main", "split", "sixty", "spin", "thirty", "ten", "nap", "descend"];
    let found: Vec<_> = order.lines().filter(|name| wanted.contains(name)).collect();
    ensure!(found == wanted, "the order is {found:?}");
    Ok("the functions are in the order of their first calls".into())
}
