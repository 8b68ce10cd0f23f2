//! `flarewalk stacks`.

use super::record::watch;
use flarewalk_collect::{Allocations, Progress, Sink};
use flarewalk_formats::{printable, write_json};
use flarewalk_query::{Chain, Grouping, Selection, describe_deadlock, interpret, thread_name};
use flarewalk_recording::{Batch, FrameKind, Merger, Recording, Sample, Thread, ThreadId};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

/// Loading the agent disturbs the runtime's own threads, so they get this long to settle.
const SHORTEST: Duration = Duration::from_millis(100);
/// A thread that blocks the sampling signal and never waits would never be seen.
const LONGEST: Duration = Duration::from_secs(3);
const AGENT_THREAD: &str = "flarewalk";

#[derive(clap::Args)]
pub struct Args {
    /// The process to look at
    #[arg(short, long)]
    pid: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct Snapshot {
    merger: Merger,
    /// Each thread's latest sample that has a real stack.
    latest: BTreeMap<ThreadId, Sample>,
    /// Those that lived at the latest look.
    threads: Vec<ThreadId>,
}

impl Sink for Snapshot {
    fn write(&mut self, batch: Batch) -> io::Result<()> {
        // The last batch ends every thread, and pays out its leftover time to earlier stacks.
        if batch.end.is_some() {
            return self.merger.append(batch).map_err(io::Error::other);
        }
        let earlier = self.merger.recording().samples.blocks().len();
        self.merger.append(batch).map_err(io::Error::other)?;
        let recording = self.merger.recording();
        let samples = recording.samples.blocks()[earlier..].iter().flat_map(|block| block.iter());
        let is_code = |frame: u32| recording.frames[frame as usize].kind() != FrameKind::Remark;
        let end_us = |sample: &Sample| sample.time_us + u64::from(sample.wall_us);
        for sample in samples {
            if recording.walk(sample.stack).any(|entry| is_code(entry.frame))
                && self.latest.get(&sample.thread).is_none_or(|old| end_us(old) <= end_us(&sample))
            {
                self.latest.insert(sample.thread, sample);
            }
        }
        let shown = |thread: &&Thread| thread.end_us.is_none() && thread.name != AGENT_THREAD;
        self.threads = recording.threads.iter().filter(shown).map(|thread| thread.id).collect();
        Ok(())
    }

    fn progress(&mut self, progress: &Progress) -> bool {
        let seen =
            !self.threads.is_empty() && self.threads.iter().all(|id| self.latest.contains_key(id));
        progress.elapsed < if seen { SHORTEST } else { LONGEST }
    }

    fn warn(&mut self, warning: &str) {
        eprintln!("flarewalk: {}", printable(warning));
    }

    fn flush_interval(&self) -> Duration {
        Duration::from_millis(20)
    }
}

#[derive(Serialize)]
struct Group<'a> {
    threads: Vec<Member>,
    /// Root first.
    frames: Vec<&'a str>,
}

#[derive(Serialize)]
struct Member {
    os_id: u32,
    name: String,
    state: &'static str,
}

impl Snapshot {
    /// Running threads first, then in the order of thread ids.
    fn groups<'a>(&self, recording: &'a Recording) -> Vec<Group<'a>> {
        let mut members = BTreeMap::<Vec<&str>, Vec<Member>>::new();
        for id in &self.threads {
            let (thread, sample) = (&recording.threads[*id as usize], self.latest.get(id));
            let chain = sample.map(|sample| Chain::new(recording, sample.stack));
            let mut frames: Vec<_> = chain.into_iter().flat_map(Chain::leaf_first).collect();
            frames.reverse();
            members.entry(frames).or_default().push(Member {
                os_id: thread.os_id,
                name: thread_name(thread).into_owned(),
                state: sample.map_or("unknown", |s| if s.blocked { "blocked" } else { "running" }),
            });
        }
        let mut groups: Vec<_> =
            members.into_iter().map(|(frames, threads)| Group { threads, frames }).collect();
        groups.iter_mut().for_each(|group| group.threads.sort_by_key(|thread| thread.os_id));
        groups.sort_by_key(|group| {
            let running = group.threads.iter().any(|thread| thread.state == "running");
            (Reverse(running), group.threads[0].os_id)
        });
        groups
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut snapshot = Snapshot::default();
    watch(args.pid, false, Allocations::Off, &mut snapshot)?;
    flarewalk_collect::release_signals();
    anyhow::ensure!(
        !snapshot.latest.is_empty(),
        "no thread of process {} was seen; check that it is still running, and try again",
        args.pid
    );
    let mut recording = std::mem::take(&mut snapshot.merger).finish();
    interpret(&mut recording, &Grouping::default());
    let (groups, mut out) = (snapshot.groups(&recording), io::BufWriter::new(io::stdout().lock()));
    let (command, deadlocks) = (&recording.run.command, Selection::all(&recording).deadlocks());
    if args.json {
        let answer = serde_json::json!({ "pid": args.pid, "command": command, "deadlocks": deadlocks, "stacks": groups });
        write_json(&answer, &mut out)?;
    } else {
        writeln!(out, "Process {}: {}", args.pid, printable(&command.join(" ")))?;
        for cycle in &deadlocks {
            writeln!(out, "\nDeadlock: {}", printable(&describe_deadlock(cycle)))?;
        }
        groups.iter().try_for_each(|group| print(group, &mut out))?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn print(group: &Group, out: &mut impl Write) -> io::Result<()> {
    writeln!(out)?;
    for Member { os_id, name, state } in &group.threads {
        writeln!(out, "Thread {os_id} \"{}\" ({state})", printable(name))?;
    }
    if group.frames.is_empty() {
        writeln!(out, "    [not sampled]")?;
    }
    group.frames.chunk_by(|a, b| a == b).rev().try_for_each(|run| match run.len() {
        1 => writeln!(out, "    {}", printable(run[0])),
        times => writeln!(out, "    {} ×{times}", printable(run[0])),
    })
}
