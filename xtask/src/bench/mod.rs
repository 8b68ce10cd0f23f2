//! `cargo xtask bench`. Each group of measurements is a file, and prints one table.

mod latency;
mod quota;
mod rig;
mod table;

mod attach;
mod compiler;
mod cpu;
mod events;
mod exact;
mod folder;
mod footprint;
mod kestrel;
mod modes;
mod native;
mod scale;
mod share;
mod startup;

use crate::dotnet::Choice;
use crate::{programs, targets};
use anyhow::Result;
use clap::ValueEnum;
use rig::{Profiler, Rig};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// The groups to run [default: all but scale, endless and folder]
    groups: Vec<Group>,
    /// How many times to run each variant
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Leave the other samplers out, to afford more rounds
    #[arg(long)]
    alone: bool,
    /// How long the `endless` group runs
    #[arg(long, default_value_t = 30)]
    minutes: u32,
    /// Measure this binary instead of a release build of the checkout
    #[arg(long)]
    binary: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Group {
    /// One busy thread, alone and beside idle ones
    Cpu,
    /// Kestrel on loopback: under wrk, at a fixed rate, and on half a core
    Kestrel,
    /// The C# compiler on a large input
    Compiler,
    /// The profiler's CPU time as a share of the target's, with confidence intervals
    Share,
    /// Hello world, and thousands of threads that end together
    Startup,
    /// The collector's CPU and memory, the target's memory, and the file's size
    Footprint,
    /// The default events, on work that is full of them
    Events,
    /// `--alloc exact` and `--calls`
    Exact,
    /// Inlined frames, `--async` and `--heap`
    Modes,
    /// The collector and its target over two minutes of load
    Drift,
    /// The collector's memory beside endless new methods, stacks, messages, threads and children
    Endless,
    /// How `report` and `export` grow with 1, 10 and 50 million samples
    Scale,
    /// The overview of a day of rotated files, and five minutes of it
    Folder,
    /// `report --view heap` on ten million objects
    Heap,
    /// The longest pause on attaching to a large process
    Attach,
    /// What a sample costs a native thread, beside gdb and perf
    Native,
    /// What `--native-alloc` adds to a `malloc` and `free`, beside heaptrack
    Malloc,
    /// The cost of the order hook, and the page faults that an order file saves
    Order,
    /// The cost of the order hook for Windows, under Wine. It builds for Windows, so it runs only when named
    OrderWindows,
}

pub fn run(args: &Args) -> Result<()> {
    let mut runtimes = Choice::default().find()?;
    targets::build_project(&runtimes[0], "Targets.proj")?;
    let flarewalk = match &args.binary {
        Some(binary) => std::path::absolute(binary)?,
        None => programs::build_flarewalk("release")?,
    };
    let newest = runtimes.pop().expect("there is always a runtime");
    let mut rig = Rig::new(newest, flarewalk.clone(), args.rounds.into())?;
    if args.alone {
        rig.samplers.retain(|sampler| matches!(sampler, Profiler::None | Profiler::Flarewalk("")));
    }
    println!("{}", rig.describe()?);

    let usual = Group::value_variants().iter().filter(|group| {
        !matches!(group, Group::Scale | Group::Endless | Group::Folder | Group::OrderWindows)
    });
    let groups =
        if args.groups.is_empty() { usual.copied().collect() } else { args.groups.clone() };
    for group in groups {
        let table = match group {
            Group::Cpu => cpu::measure(&rig),
            Group::Kestrel => kestrel::measure(&rig),
            Group::Compiler => compiler::measure(&rig),
            Group::Share => share::measure(&rig),
            Group::Startup => startup::measure(&rig),
            Group::Footprint => footprint::measure(&rig),
            Group::Events => events::measure(&rig),
            Group::Exact => exact::measure(&rig),
            Group::Modes => modes::measure(&rig),
            Group::Drift => footprint::drift(&rig),
            Group::Endless => footprint::endless(&rig, args.minutes),
            Group::Scale => scale::samples(&rig, &flarewalk),
            Group::Folder => folder::measure(&rig, &flarewalk),
            Group::Heap => scale::heap(&rig, &flarewalk),
            Group::Attach => attach::measure(&rig),
            Group::Native => native::stops(&rig),
            Group::Malloc => native::malloc(&rig),
            Group::Order => native::order(&rig, &flarewalk),
            Group::OrderWindows => native::order_on_windows(&rig),
        }?;
        println!("\n{table}");
    }
    Ok(())
}
