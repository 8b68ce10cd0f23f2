//! The loop that polls the sources, writes a batch at a time, and decides when to stop.

use crate::agents::Pieces;
use crate::launch::Launched;
use crate::os::{self, Signals};
use crate::{Options, Problem, Target, attach, environment, launch};
use flarewalk_recording::{Batch, Builder, End, ProcessId, Run, Snapshot};
use flarewalk_stacks::Shelf;
use std::io;
use std::time::{Duration, Instant, SystemTime};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Once a recording is under way, fewer and longer turns find the tables still in the processor's cache.
const SETTLED_POLL_INTERVAL: Duration = Duration::from_millis(60);
const SETTLING_TIME: Duration = Duration::from_secs(2);
const FLUSH_INTERVAL: Duration = Duration::from_millis(900);
/// How long a source may take over its last words, which can include a full collection.
const STOP_PATIENCE: Duration = Duration::from_secs(30);

/// Where a recording goes.
pub trait Sink {
    /// Is not called until a process has joined. An error ends the recording, but not the target.
    fn write(&mut self, batch: Batch) -> io::Result<()>;

    /// Is called many times a second, and ends the recording by returning `false`.
    fn progress(&mut self, progress: &Progress) -> bool;

    /// Something that the user should hear now. The recording has it too.
    fn warn(&mut self, _warning: &str) {}

    /// Slow work has begun, after the last `progress`.
    fn working(&mut self, _doing: &str) {}

    /// SIGUSR1 arrived.
    fn poked(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn flush_interval(&self) -> Duration {
        FLUSH_INTERVAL
    }
}

pub struct Progress {
    /// Since the first process joined.
    pub elapsed: Duration,
    /// How many have joined. With none yet, `record` is waiting.
    pub processes: usize,
    pub samples: u64,
}

pub struct Outcome {
    /// Why nothing was recorded, if nothing was.
    pub problem: Option<Problem>,
    /// The error that ended the recording early.
    pub write_error: Option<io::Error>,
    /// The launched command, which may still be running.
    pub launched: Option<Launched>,
}

/// What all sources share.
pub(crate) struct Context {
    pub out: Builder,
    pub shelf: Shelf,
    pub ledger: crate::ledger::Ledger,
    /// The monotonic clock at the start of the recording.
    pub origin_ns: u64,
    /// The recording starts when the first agent joins, and not while it is waited for.
    pub origin_floats: bool,
    /// For the user and for the recording. Each is passed on once.
    pub warnings: Vec<String>,
    /// Why a process could not be recorded.
    pub refusals: Vec<Problem>,
    /// The launched command's process id and exit code, once it has ended.
    pub exit: Option<(u32, i32)>,
    /// Heap snapshots that are ready to be written, a piece at a time.
    pub snapshots: Vec<(ProcessId, Pieces)>,
    /// Part of a snapshot has come since this was last cleared.
    pub taking_snapshot: bool,
}

impl Context {
    /// A reading of the monotonic clock as a time in the recording.
    pub fn time_us(&self, monotonic_ns: u64) -> u64 {
        monotonic_ns.saturating_sub(self.origin_ns) / 1000
    }
}

/// An engine at work on some processes.
pub(crate) trait Source {
    /// Takes in what has come, without waiting. Returns whether more is ready.
    fn poll(&mut self, context: &mut Context) -> bool;
    /// Brings the batch up to date.
    fn flush(&mut self, context: &mut Context);
    /// Starts to let go of every process, and takes on no more.
    fn stop(&mut self);
    /// Whether no process is being recorded.
    fn is_idle(&self) -> bool;
    /// Ends the record of every process.
    fn finish(&mut self, context: &mut Context);
}

/// Records until the target ends, the duration is over, a signal comes, or the sink has had enough.
///
/// It blocks the signals that it listens for, so call it before starting other threads.
pub fn record(target: &Target, options: &Options, sink: &mut dyn Sink) -> Result<Outcome, Problem> {
    let (out, warnings, refusals) = Default::default();
    let launching = matches!(target, Target::Launch(_));
    if launching && !options.settings.call_patterns.is_empty() && environment::has_other_profiler()
    {
        return Err(Problem::CallsBesideProfiler);
    }
    let context = Context {
        out,
        shelf: Shelf::new(options.embed_source),
        ledger: Default::default(),
        origin_ns: os::now_ns(),
        origin_floats: !launching,
        warnings,
        refusals,
        exit: None,
        snapshots: Vec::new(),
        taking_snapshot: false,
    };
    let mut run = describe(target, options);
    let (sources, launched, signals) = match target {
        Target::Launch(command) => {
            let (sources, launched) = launch::start(command, options)?;
            let signals = launched.signals();
            (sources, Some(launched), signals)
        }
        Target::Attach(pid) => {
            let process = os::Process::inspect(*pid)?;
            run.command = process.command();
            let signals = Signals::listen()?;
            (vec![attach::start(&process, options, &signals)?], None, signals)
        }
        Target::Wait => {
            let signals = Signals::listen()?;
            (vec![attach::wait(options)?], None, signals)
        }
    };
    let mut recorder = Recorder {
        context,
        sources,
        launched,
        sink,
        ends_with_collection: options.settings.live || options.settings.heap,
        finishing: false,
        run: Some(run),
        joined: None,
        processes: 0,
        samples: 0,
        snapshots: 0,
        told: Vec::new(),
        write_error: None,
    };
    recorder.run(&signals, options.duration);
    if options.settings.heap && recorder.context.exit.is_none() {
        recorder.sink.working("taking the heap snapshot");
    }
    Ok(recorder.finish(&signals))
}

fn describe(target: &Target, options: &Options) -> Run {
    Run {
        command: match target {
            Target::Launch(command) => {
                command.iter().map(|word| word.to_string_lossy().into_owned()).collect()
            }
            Target::Attach(_) | Target::Wait => Vec::new(),
        },
        started_unix_us: 0,
        recorder: concat!("flarewalk ", env!("CARGO_PKG_VERSION")).to_owned(),
        platform: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
        cores: std::thread::available_parallelism().map_or(0, |cores| cores.get() as u32),
        attached: matches!(target, Target::Attach(_)),
        live: options.settings.live,
        call_patterns: options.settings.call_patterns.clone(),
        messages_withheld: options.withhold_messages,
        awaits: options.settings.awaits,
    }
}

struct Recorder<'a> {
    context: Context,
    sources: Vec<Box<dyn Source>>,
    launched: Option<Launched>,
    sink: &'a mut dyn Sink,
    /// The target must outlive the recording, to collect its garbage or list its heap.
    ends_with_collection: bool,
    finishing: bool,
    /// Until it is written.
    run: Option<Run>,
    joined: Option<Instant>,
    processes: usize,
    /// In the batches written so far.
    samples: u64,
    snapshots: u32,
    told: Vec<String>,
    write_error: Option<io::Error>,
}

impl Recorder<'_> {
    fn run(&mut self, signals: &Signals, duration: Option<Duration>) {
        let mut flushed = Instant::now();
        loop {
            let busy = self.poll();
            self.write_snapshots();
            let elapsed = self.joined.map_or(Duration::ZERO, |joined| joined.elapsed());
            let samples = self.samples + self.context.out.batch.samples.len() as u64;
            let mut go_on =
                self.sink.progress(&Progress { elapsed, processes: self.processes, samples });
            let ending = duration.is_some_and(|limit| elapsed + SETTLED_POLL_INTERVAL >= limit);
            let pause = if elapsed < SETTLING_TIME || ending {
                POLL_INTERVAL
            } else {
                SETTLED_POLL_INTERVAL
            };
            let poked = self.hear(signals, if busy { Duration::ZERO } else { pause }, &mut go_on);
            if poked || flushed.elapsed() >= self.sink.flush_interval() || self.is_batch_large() {
                flushed = Instant::now();
                self.sources.iter_mut().for_each(|source| source.flush(&mut self.context));
                self.write();
            }
            if poked && let Err(error) = self.sink.poked() {
                self.write_error = Some(error);
            }
            let heard_of_one = self.joined.is_some() || !self.context.refusals.is_empty();
            let ended = match self.launched {
                Some(_) => self.context.exit.is_some(),
                None => heard_of_one && self.sources.iter().all(|source| source.is_idle()),
            };
            if ended
                || !go_on
                || self.write_error.is_some()
                || duration.is_some_and(|limit| elapsed >= limit)
            {
                return;
            }
        }
    }

    /// Waits for a signal and acts on it. Returns whether it was SIGUSR1.
    fn hear(&mut self, signals: &Signals, timeout: Duration, go_on: &mut bool) -> bool {
        let heard = signals.wait(timeout);
        match &mut self.launched {
            Some(launched) => {
                let held = self.ends_with_collection && heard.is_some_and(|it| launched.hold(it));
                self.context.exit = launched.relay(heard.filter(|_| !held));
                *go_on &= !held || self.finishing;
            }
            None => *go_on &= !heard.is_some_and(|heard| heard.asks_to_end()),
        }
        heard.is_some_and(|heard| heard.is_poke())
    }

    fn poll(&mut self) -> bool {
        let busy = self
            .sources
            .iter_mut()
            .fold(false, |busy, source| source.poll(&mut self.context) | busy);
        let batch = &mut self.context.out.batch;
        if let Some(newest) = batch.processes.iter().map(|process| process.id as usize + 1).max() {
            self.processes = self.processes.max(newest);
            self.joined.get_or_insert_with(Instant::now);
        }
        self.tell();
        busy
    }

    fn write_snapshots(&mut self) {
        for (process, pieces) in std::mem::take(&mut self.context.snapshots) {
            self.sink.working("writing the heap snapshot");
            let id = self.snapshots;
            for piece in pieces {
                self.snapshots = id + 1;
                self.context.out.batch.snapshots.push(Snapshot { id, process, ..piece });
                self.write();
            }
        }
    }

    fn tell(&mut self) {
        if self.joined.is_some() {
            self.context
                .warnings
                .extend(self.context.refusals.drain(..).map(|refusal| refusal.to_string()));
        }
        for warning in self.context.warnings.drain(..) {
            if !self.told.contains(&warning) {
                self.sink.warn(&warning);
                self.context.out.batch.notes.push(warning.clone());
                self.told.push(warning);
            }
        }
    }

    fn is_batch_large(&self) -> bool {
        const MANY: usize = 500_000;
        let batch = &self.context.out.batch;
        batch.stacks.len()
            + batch.exceptions.len()
            + batch.allocations.len()
            + batch.call_spans.len()
            + batch.waits.len()
            > MANY
    }

    fn write(&mut self) {
        if self.joined.is_none() || self.write_error.is_some() {
            return;
        }
        let mut batch = self.context.out.take();
        batch.run = self.run.take().map(|run| {
            let now_us = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
            Run {
                started_unix_us: now_us.saturating_sub(self.context.time_us(os::now_ns())),
                ..run
            }
        });
        if let Some((run, process)) = batch.run.as_mut().zip(batch.processes.first())
            && run.command.is_empty()
        {
            run.command.clone_from(&process.command);
        }
        self.samples += batch.samples.len() as u64;
        self.write_error = self.sink.write(batch).err();
    }

    fn finish(mut self, signals: &Signals) -> Outcome {
        self.finishing = true;
        self.sources.iter_mut().for_each(|source| source.stop());
        let mut quiet_since = Instant::now();
        let mut go_on = true;
        loop {
            let busy = self.poll();
            if busy | std::mem::take(&mut self.context.taking_snapshot) {
                quiet_since = Instant::now();
            } else if !go_on
                || quiet_since.elapsed() > STOP_PATIENCE
                || self.sources.iter().all(|source| source.is_idle())
            {
                break;
            }
            if self.is_batch_large() {
                self.write();
            }
            self.hear(signals, Duration::from_millis((!busy).into()), &mut go_on);
        }
        self.launched.iter_mut().for_each(Launched::release);
        self.sources.iter_mut().for_each(|source| source.finish(&mut self.context));
        self.tell();
        let time_us = self.context.time_us(os::now_ns());
        self.write_snapshots();
        self.context.out.batch.end =
            Some(End { time_us, exit_code: self.context.exit.map(|(_, code)| code) });
        self.write();
        let unexplained = || {
            if self.launched.is_some() { launch::why_no_agent() } else { Problem::NothingStarted }
        };
        let problem =
            self.joined.is_none().then(|| self.context.refusals.pop().unwrap_or_else(unexplained));
        Outcome { problem, write_error: self.write_error, launched: self.launched }
    }
}
