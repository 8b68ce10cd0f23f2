//! The loop that polls the engines, writes a batch at a time, and decides when to stop.

use crate::engine::{Context, Engine};
use crate::launch::Launched;
use crate::os::{self, Signals};
use crate::{Options, Problem, Progress, Sink, Target, attach, launch, profilers, saving};
use flarewalk_recording::{Cost, End, Run, Segmenter, Snapshot};
use flarewalk_stacks::ImageCache;
use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant, SystemTime};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Once a recording is under way, fewer and longer turns find the tables still in the processor's cache.
const SETTLED_POLL_INTERVAL: Duration = Duration::from_millis(60);
/// The same where the last turn took less than `LIGHT_TURN`.
const CALM_POLL_INTERVAL: Duration = Duration::from_millis(125);
const LIGHT_TURN: Duration = Duration::from_millis(4);
const SETTLING_TIME: Duration = Duration::from_secs(2);
/// A warning is not repeated while it is among this many latest ones.
const REMEMBERED_WARNINGS: usize = 256;
/// How long an engine may take over its last words, which can include a full collection.
const STOP_PATIENCE: Duration = Duration::from_secs(30);

pub struct Outcome {
    /// Why nothing was recorded, if nothing was.
    pub problem: Option<Problem>,
    /// The error that ended the recording early.
    pub write_error: Option<io::Error>,
    /// The launched command, which may still be running.
    pub launched: Option<Launched>,
}

/// Records until the target ends, the duration is over, a signal comes, or the sink has had enough.
///
/// It blocks the signals that it listens for, so call it before starting other threads.
pub fn record(target: &Target, options: &Options, sink: &mut dyn Sink) -> Result<Outcome, Problem> {
    let launching = matches!(target, Target::Launch(_));
    if launching && !options.settings.call_patterns.is_empty() && profilers::has_other_profiler() {
        return Err(Problem::CallsBesideProfiler);
    }
    let started_cpu_ns = os::own_cpu_ns();
    let context = Context {
        images: ImageCache::new(options.embed_source),
        origin_ns: os::now_ns(),
        origin_floats: !launching,
        ..Context::default()
    };
    let mut run = describe(target, options);
    let (engines, launched, signals) = match target {
        Target::Launch(command) => {
            let (engines, launched) = launch::start(command, options)?;
            let signals = launched.signals();
            (engines, Some(launched), signals)
        }
        Target::Attach(pid) => {
            let (_, signals) = (os::Process::inspect(*pid)?, Signals::listen()?);
            attach::await_delay(options.delay, &signals, sink)?;
            let process = os::Process::inspect(*pid)?;
            (run.command, run.target) = (process.command(), process.identity().unwrap_or_default());
            (vec![attach::start(&process, options, &signals, sink)?], None, signals)
        }
        Target::Wait { account } => {
            let signals = Signals::listen()?;
            (vec![attach::wait(account.as_deref(), options)?], None, signals)
        }
    };
    let mut recorder = Recorder {
        context,
        engines,
        launched,
        sink,
        ends_with_collection: options.settings.live || options.settings.heap,
        finishing: false,
        run: Some(run),
        joined: None,
        warm_up: Some(options.delay)
            .filter(|it| !it.is_zero() && !matches!(target, Target::Attach(_))),
        processes: 0,
        samples: 0,
        own_cpu_ns: started_cpu_ns,
        snapshots: 0,
        told: VecDeque::new(),
        segmenter: Segmenter::default(),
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
            Target::Attach(_) | Target::Wait { .. } => Vec::new(),
        },
        recorder: concat!("flarewalk ", env!("CARGO_PKG_VERSION")).to_owned(),
        platform: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
        cores: std::thread::available_parallelism().map_or(0, |cores| cores.get() as u32),
        attached: matches!(target, Target::Attach(_)),
        live: options.settings.live,
        call_patterns: options.settings.call_patterns.clone(),
        messages_withheld: options.withhold_messages,
        awaits: options.settings.awaits,
        requests: options.settings.requests,
        native_allocations: options.settings.native_allocations,
        ..Run::default()
    }
}

struct Recorder<'a> {
    context: Context,
    engines: Vec<Box<dyn Engine>>,
    launched: Option<Launched>,
    sink: &'a mut dyn Sink,
    /// The target must outlive the recording, to collect its garbage or list its heap.
    ends_with_collection: bool,
    finishing: bool,
    /// Until it is written.
    run: Option<Run>,
    /// When the first process did, or the warm-up ended.
    joined: Option<Instant>,
    /// Its length, until it is over. The engines run meanwhile, so that they know all code.
    warm_up: Option<Duration>,
    processes: usize,
    /// In the batches written so far.
    samples: u64,
    /// The collector's, as far as it is in those batches.
    own_cpu_ns: u64,
    snapshots: u32,
    told: VecDeque<String>,
    segmenter: Segmenter,
    write_error: Option<io::Error>,
}

impl Recorder<'_> {
    fn run(&mut self, signals: &Signals, duration: Option<Duration>) {
        let mut flushed = Instant::now();
        let requests = self.sink.can_save().then(saving::listen).flatten();
        loop {
            let began = Instant::now();
            let busy = self.poll();
            let is_calm = began.elapsed() < LIGHT_TURN;
            self.write_snapshots();
            self.end_warm_up_if_due();
            let joined = self.joined.filter(|_| self.warm_up.is_none());
            let elapsed = joined.map_or(Duration::ZERO, |joined| joined.elapsed());
            let processes = joined.map_or(0, |_| self.processes);
            let samples = self.samples + self.context.output.builder.batch.samples.len() as u64;
            let mut go_on = self.sink.progress(&Progress { elapsed, processes, samples });
            let ending = duration.is_some_and(|limit| elapsed + CALM_POLL_INTERVAL >= limit);
            let pause = if elapsed < SETTLING_TIME || ending {
                POLL_INTERVAL
            } else if is_calm {
                CALM_POLL_INTERVAL
            } else {
                SETTLED_POLL_INTERVAL
            };
            let poked = self.hear(signals, if busy { Duration::ZERO } else { pause }, &mut go_on);
            let asker = requests.as_ref().and_then(|listener| listener.accept(Duration::ZERO));
            let poked = poked || asker.is_some();
            let is_due = flushed.elapsed() >= self.sink.flush_interval();
            if poked || is_due || self.is_batch_large() || self.is_renewal_due() {
                flushed = Instant::now();
                self.flush();
            }
            match poked.then(|| self.sink.save()) {
                Some(Ok(saved)) => _ = asker.map(|asker| asker.send(&saved, None)),
                Some(Err(error)) => self.write_error = Some(error),
                None => {}
            }
            let heard_of_one = self.joined.is_some() || !self.context.refusals.is_empty();
            let ended = match self.launched {
                Some(_) => self.context.exit.is_some(),
                None => heard_of_one && self.engines.iter().all(|engine| engine.is_idle()),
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

    fn end_warm_up_if_due(&mut self) {
        if self.joined.zip(self.warm_up).is_some_and(|(joined, length)| joined.elapsed() >= length)
        {
            self.flush();
            self.segmenter.cut();
            (self.joined, self.warm_up, self.samples) = (Some(Instant::now()), None, 0);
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
            .engines
            .iter_mut()
            .fold(false, |busy, engine| engine.poll(&mut self.context) | busy);
        self.context.new_agents.clear();
        let batch = &mut self.context.output.builder.batch;
        if let Some(newest) = batch.processes.iter().map(|process| process.id as usize + 1).max() {
            self.processes = self.processes.max(newest);
            self.joined.get_or_insert_with(Instant::now);
        }
        self.tell();
        busy
    }

    fn write_snapshots(&mut self) {
        for (process, pieces) in std::mem::take(&mut self.context.output.snapshots) {
            self.sink.working("writing the heap snapshot");
            let id = self.snapshots;
            for piece in pieces {
                self.snapshots = id + 1;
                self.context.output.builder.batch.snapshots.push(Snapshot { id, process, ..piece });
                self.write();
            }
        }
    }

    fn tell(&mut self) {
        if self.joined.is_some() {
            self.context
                .output
                .warnings
                .extend(self.context.refusals.drain(..).map(|refusal| refusal.to_string()));
        }
        for warning in self.context.output.warnings.drain(..) {
            if !self.told.contains(&warning) {
                self.sink.warn(&warning);
                self.context.output.builder.batch.notes.push(warning.clone());
                self.told.push_front(warning);
                self.told.truncate(REMEMBERED_WARNINGS);
            }
        }
    }

    fn is_batch_large(&self) -> bool {
        const MANY: usize = 20_000;
        let batch = &self.context.output.builder.batch;
        batch.stacks.len()
            + batch.exceptions.len()
            + batch.allocations.len()
            + batch.call_spans.len()
            + batch.waits.len()
            + batch.requests.len()
            > MANY
    }

    fn is_renewal_due(&self) -> bool {
        self.joined.is_some() && self.segmenter.is_renewal_due(&self.context.output.builder)
    }

    fn flush(&mut self) {
        let builder = &mut self.context.output.builder;
        for engine in &mut self.engines {
            engine.each_processor(&mut |processor| processor.flush(builder));
        }
        self.write();
        if self.is_renewal_due() && self.write_error.is_none() {
            self.segmenter.renew(&mut self.context.output.builder, |carrier| {
                for engine in &mut self.engines {
                    engine.each_processor(&mut |processor| processor.carry_over(carrier));
                }
            });
            self.context.images.trim();
        }
    }

    fn write(&mut self) {
        if self.joined.is_none() || self.write_error.is_some() {
            return;
        }
        let age_us = self.context.time_us(os::now_ns());
        let builder = &mut self.context.output.builder;
        if let Some(mut run) = self.run.take() {
            let now_us = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
            run.started_unix_us = now_us.saturating_sub(age_us);
            if let Some(process) =
                builder.batch.processes.first().filter(|_| run.command.is_empty())
            {
                run.command.clone_from(&process.command);
            }
            builder.batch.run = Some(run);
        }
        if self.sink.wants_segment() {
            self.segmenter.cut();
        }
        self.samples += builder.batch.samples.len() as u64;
        let before_ns = std::mem::replace(&mut self.own_cpu_ns, os::own_cpu_ns());
        builder.batch.costs.push(Cost {
            time_us: age_us,
            collector_us: self.own_cpu_ns.saturating_sub(before_ns) / 1000,
            agent_us: std::mem::take(&mut self.context.output.agent_ns) / 1000,
            targets_us: builder.batch.samples.iter().map(|it| u64::from(it.cpu_us)).sum(),
        });
        let batch = self.segmenter.take(builder);
        match self.warm_up {
            Some(_) => builder.batch.notes = batch.notes,
            None => self.write_error = self.sink.write(batch).err(),
        }
    }

    /// A program that ends promptly of the signal still has its exit code in the recording.
    fn await_exit_code(&mut self, signals: &Signals) {
        let deadline = Instant::now() + Duration::from_secs(2);
        while let Some(launched) = &mut self.launched
            && self.context.exit.is_none()
            && Instant::now() < deadline
        {
            self.context.exit = launched.relay(signals.wait(POLL_INTERVAL));
        }
    }

    fn finish(mut self, signals: &Signals) -> Outcome {
        self.finishing = true;
        self.engines.iter_mut().for_each(|engine| engine.stop());
        let mut quiet_since = Instant::now();
        let mut go_on = true;
        loop {
            let busy = self.poll();
            if busy | std::mem::take(&mut self.context.output.taking_snapshot) {
                quiet_since = Instant::now();
            } else if !go_on
                || quiet_since.elapsed() > STOP_PATIENCE
                || self.engines.iter().all(|engine| engine.is_idle())
            {
                break;
            }
            if self.is_batch_large() {
                self.write();
            }
            self.hear(signals, Duration::from_millis((!busy).into()), &mut go_on);
        }
        let was_held = self.launched.as_mut().is_some_and(Launched::release);
        self.engines.iter_mut().for_each(|engine| engine.finish(&mut self.context));
        self.tell();
        let time_us = self.context.time_us(os::now_ns());
        self.write_snapshots();
        if was_held {
            self.write();
            self.await_exit_code(signals);
        }
        self.context.output.builder.batch.end =
            Some(End { time_us, exit_code: self.context.exit.map(|(_, code)| code) });
        self.write();
        let unexplained = || {
            if self.launched.is_some() { launch::why_no_agent() } else { Problem::NothingStarted }
        };
        let problem =
            self.joined.is_none().then(|| self.context.refusals.pop().unwrap_or_else(unexplained));
        let unloaded =
            self.context.exit.and_then(|(_, code)| flarewalk_recording::load_failure(code));
        let problem = unloaded.map(Problem::DidNotStart).or(problem);
        let problem = problem.or(self.warm_up.map(|_| Problem::EndedInDelay));
        Outcome { problem, write_error: self.write_error, launched: self.launched }
    }
}
