//! Native programs: what a sample and a hooked `malloc` cost, and what order files cost and save.

use super::rig::{Profiler, Rig};
use super::table::{Series, Table};
use crate::programs::Run;
use anyhow::Result;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

const RATE_HZ: f64 = 250.0;
/// gdb is too slow for the common rate.
const GDB_PERIOD_US: &str = "20000";
const GDB_SCRIPT: &str = "handle SIGALRM stop print nopass\nrun\n\
    while $_isvoid($_exitcode)\nthread apply all bt\ncontinue\nend\n";
const HOOKED_CALLS: &str = "200000000";
const FUNCTIONS: usize = 5000;
const FUNCTION_BYTES: usize = 2000;
const CALLED_AT_START: usize = 250;

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(String::from).collect()
}

/// Runs a compiler in the rig's folder.
fn compile(rig: &Rig, flags: &str, source: &Path) -> Result<()> {
    Command::new("cc").current_dir(rig.path(".")).arg(source).args(flags.split(' ')).run()
}

fn target(name: &str) -> std::path::PathBuf {
    crate::root().join("tests/targets/native").join(name)
}

/// One thread spins on the clock beside a sleeping one, and reports the gaps that it sees.
pub fn stops(rig: &Rig) -> Result<Table> {
    compile(rig, "-O2 -g -pthread -o pauses", &target("pauses.c"))?;
    fs::write(rig.path("gdb.txt"), GDB_SCRIPT)?;
    let perf =
        format!("perf record --call-graph dwarf -F {RATE_HZ} --no-buildid-cache -o perf.data --");
    let variants = [
        ("No profiler", Profiler::None, "./pauses".to_owned()),
        ("Flarewalk", Profiler::Flarewalk(""), "./pauses".to_owned()),
        ("`--engine ptrace`", Profiler::Flarewalk("--engine ptrace"), "./pauses".to_owned()),
        (
            "gdb, `thread apply all bt`",
            Profiler::None,
            format!("gdb -nx -batch -x gdb.txt --args ./pauses {GDB_PERIOD_US}"),
        ),
        ("`perf record --call-graph dwarf`", Profiler::None, format!("{perf} ./pauses")),
    ];
    // Perf events copy the stack in an interrupt, which costs the thread time but is no stop.
    let is_stop =
        |index: usize| variants[index].0.contains("ptrace") || variants[index].0.contains("gdb");
    let mut medians = vec![Series::default(); variants.len()];
    let (mut slow, mut samples) = (medians.clone(), medians.clone());
    let has_perf = rig.samplers.contains(&Profiler::Perf);
    let indices: Vec<_> = (0..variants.len() - usize::from(!has_perf)).collect();
    let lost = rig.interleave("Stops", &indices, |index| {
        let (_, profiler, line) = &variants[index];
        let mut session = rig.start(*profiler, &words(line))?;
        let stops = session.number("stops")?;
        medians[index].0.push(session.number("median_ns")? / 1000.0);
        slow[index].0.push(session.number("p90_ns")? / 1000.0);
        let lost_us = session.number("lost_ns")? / 1000.0;
        let expected = session.number("length_ns")? / 1e9 * RATE_HZ;
        samples[index].0.push(if is_stop(index) { stops.max(1.0) } else { expected });
        session.finish().map(|()| lost_us)
    })?;

    let header = ["Profiler", "Median stop", "90th percentile", "All time lost, per sample"];
    let mut table = Table::new("A sample of a running native thread", &header);
    for &index in &indices[1..] {
        let name = variants[index].0;
        let stop =
            |series: &Series| if is_stop(index) { series.cell(0, " µs") } else { "none".into() };
        let extra = lost[index].paired(&lost[0], |own, base| own - base);
        let each = extra.paired(&samples[index], |extra, samples| extra / samples);
        table.row(name, [stop(&medians[index]), stop(&slow[index]), each.cell(0, " µs")]);
    }
    Ok(table)
}

/// Blocks of 16 bytes, of which one in 4,096 is sampled. That sample's cost is in the figure.
pub fn malloc(rig: &Rig) -> Result<Table> {
    crate::tools::install(&[("heaptrack", "heaptrack")])?;
    compile(rig, "-O2 -w -pthread -o blocks -lstdc++", &target("blocks.cpp"))?;
    let variants = [
        (Profiler::Flarewalk(""), "./blocks pairs 100000000"),
        (Profiler::Flarewalk("--native-alloc"), "./blocks pairs 100000000"),
        (Profiler::None, "heaptrack -o trace ./blocks pairs 2000000"),
    ];
    let times = rig.interleave("malloc", &variants, |(profiler, line)| {
        let mut session = rig.start(profiler, &words(line))?;
        let picoseconds = session.number("ps")?;
        session.finish().map(|()| picoseconds / 1000.0)
    })?;
    let header = ["Operation", "Default recording", "`--native-alloc` adds", "heaptrack adds"];
    let mut table = Table::new("Native allocations", &header);
    let added = times[1..].iter().map(|own| own.paired(&times[0], |own, base| own - base));
    let cells = [times[0].clone()].into_iter().chain(added).map(|it| it.cell(1, " ns"));
    table.row("A `malloc` and a `free`", cells);
    Ok(table)
}

pub fn order(rig: &Rig, flarewalk: &Path) -> Result<Table> {
    let under_order = |flags: &str, line: &str| {
        [vec![flarewalk.display().to_string()], words(&format!("order {flags} -- {line}"))].concat()
    };
    let mut table = Table::new("Order files", &["Measure", "Without", "With"]);

    compile(rig, "-O2 -finstrument-functions -pthread -o loop", &target("order/startup.c"))?;
    let line = format!("./loop repeat {HOOKED_CALLS}");
    let lines = [words(&line), under_order("-o loop.txt", &line)];
    let times =
        rig.interleave("Hook", &[0, 1], |index| rig.seconds(Profiler::None, &lines[index]))?;
    table.ratios("A tight loop: glibc's empty hook, and ours", " s", &times);

    let source = rig.path("generated.c");
    fs::write(&source, generated_program()?)?;
    compile(rig, "-O1 -finstrument-functions -o instrumented", &source)?;
    compile(rig, "-O1 -ffunction-sections -c -o generated.o", &source)?;
    for (linker, unit) in [("lld", "symbol"), ("gold", "section")] {
        let capture = under_order(&format!("--format {linker} -o order.txt"), "./instrumented");
        rig.seconds(Profiler::None, &capture)?;
        let object = Path::new("generated.o");
        compile(rig, &format!("-fuse-ld={linker} -o plain"), object)?;
        compile(
            rig,
            &format!("-fuse-ld={linker} -Wl,--{unit}-ordering-file=order.txt -o ordered"),
            object,
        )?;
        for (key, name, unit) in
            [("faults", "Page faults", ""), ("file_kb", "File pages mapped", " kB")]
        {
            let series = rig.interleave(name, &["./plain", "./ordered"], |program| {
                let mut session = rig.start(Profiler::None, &words(program))?;
                let figure = session.number(key)?;
                session.finish().map(|()| figure)
            })?;
            table
                .row(&format!("{name} at start, {linker}"), series.iter().map(|s| s.cell(0, unit)));
        }
    }
    Ok(table)
}

/// The hook is optimized in every build, and Wine runs such a loop natively.
pub fn order_on_windows(rig: &Rig) -> Result<Table> {
    use crate::windows::{self, order::Workshop, wine::Wine};
    windows::environment()?;
    let (wine, flarewalk) = (Wine::install()?, windows::build(&["build"])?);
    let _session = wine.start()?;
    let shop = Workshop::new(&wine, &flarewalk)?;
    shop.build_app("-finstrument-functions")?;
    shop.build_loops("1000000000")?;
    let times = rig.interleave("Hook", &["empty.exe", "ours.exe"], |it| shop.time_loop(it))?;
    let mut table = Table::new("Order files on Windows", &["Measure", "Without", "With"]);
    table.ratios("A tight loop: an empty hook in a DLL, and ours", " s", &times);
    Ok(table)
}

/// Thousands of functions, of which a scattered few run. It prints what calling those cost.
fn generated_program() -> Result<String> {
    let mut text = String::from("#include <stdio.h>\n#include <sys/resource.h>\n");
    for index in 0..FUNCTIONS {
        let body = format!("__asm__ volatile(\"jmp 1f; .skip {FUNCTION_BYTES}; 1:\");");
        writeln!(text, "__attribute__((noinline)) void f{index}(void) {{ {body} }}")?;
    }
    // A stride near the golden ratio spreads the calls evenly over the file.
    let calls: String =
        (0..CALLED_AT_START).map(|call| format!("f{}();", call * 3091 % FUNCTIONS)).collect();
    write!(
        text,
        r#"int main(void) {{
            struct rusage before, after;
            getrusage(RUSAGE_SELF, &before);
            {calls}
            getrusage(RUSAGE_SELF, &after);
            printf("faults=%ld\n", after.ru_minflt + after.ru_majflt - before.ru_minflt - before.ru_majflt);
            char line[256];
            FILE *status = fopen("/proc/self/status", "r");
            for (long kb; fgets(line, sizeof line, status);)
                if (sscanf(line, "RssFile: %ld", &kb) == 1) printf("file_kb=%ld\n", kb);
        }}"#
    )?;
    Ok(text)
}
