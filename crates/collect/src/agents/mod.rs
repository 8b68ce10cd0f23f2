//! The source for .NET processes: one connection, and one ring, for each agent.

mod awaits;
mod connection;
mod counts;
mod heap;
mod interpreter;

use crate::recorder::{Context, Source};
use crate::{Options, Problem};
use connection::{Gate, Input};
use flarewalk_protocol::{Channel, Listener, Settings};
pub(crate) use heap::Pieces;
use interpreter::Interpreter;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

/// Each input is at most about a megabyte, so this bounds the collector's backlog.
const BACKLOG: usize = 48;
/// The longest that one poll goes on, so that signals and flushes get their turn.
const POLL_BUDGET: Duration = Duration::from_millis(50);

pub(crate) struct Agents {
    settings: Settings,
    withhold_messages: bool,
    gate: Arc<Gate>,
    inputs: Receiver<Input>,
    /// By connection.
    interpreters: FxHashMap<u64, Interpreter>,
    launched: Option<u32>,
    /// The launched process, if it died without a word. Its exit code will tell how.
    dead: Option<Interpreter>,
    matched: Vec<bool>,
    #[cfg(target_os = "linux")]
    desk: Option<flarewalk_protocol::clearance::Desk>,
}

impl Agents {
    fn new(options: &Options, launched: Option<u32>) -> (Self, SyncSender<Input>) {
        let (sender, inputs) = sync_channel(BACKLOG);
        let agents = Self {
            settings: options.settings.clone(),
            withhold_messages: options.withhold_messages,
            gate: Arc::default(),
            inputs,
            interpreters: FxHashMap::default(),
            launched,
            dead: None,
            matched: Vec::new(),
            #[cfg(target_os = "linux")]
            desk: None,
        };
        (agents, sender)
    }

    pub fn connected(channel: Channel, options: &Options) -> Self {
        let (agents, sender) = Self::new(options, None);
        connection::serve(channel, &agents.settings, &agents.gate, &sender);
        agents
    }

    /// Takes on every agent under the `launched` process or, with none, the first that connects.
    pub fn accepting(listener: Listener, options: &Options, launched: Option<u32>) -> Self {
        let (agents, sender) = Self::new(options, launched);
        let (settings, gate) = (agents.settings.clone(), agents.gate.clone());
        gate.keep_socket(listener.path());
        #[cfg(target_os = "linux")]
        let agents =
            Self { desk: connection::open_desk(listener.path(), sender.clone()), ..agents };
        std::thread::spawn(move || {
            while !gate.is_closed() {
                if let Some(channel) = listener.accept(Duration::from_millis(200)) {
                    connection::serve(channel, &settings, &gate, &sender);
                    if launched.is_none() {
                        return;
                    }
                }
            }
        });
        agents
    }

    fn take(&mut self, context: &mut Context, input: Input) {
        match input {
            Input::Joined(id, joined) => {
                let interpreter =
                    Interpreter::new(context, *joined, &self.settings, self.withhold_messages);
                self.interpreters.insert(id, interpreter);
            }
            Input::Refused { pid, reason } => {
                context.refusals.push(Problem::Refused { pid, reason })
            }
            Input::Entries(id, entries) => {
                if let Some(interpreter) = self.interpreters.get_mut(&id) {
                    interpreter.take(context, entries);
                }
            }
            Input::Left(id) => {
                let Some(mut interpreter) = self.interpreters.remove(&id) else { return };
                interpreter.drain(context);
                if interpreter.died() && Some(interpreter.subject.process.pid) == self.launched {
                    self.dead = Some(interpreter);
                } else {
                    let crashed = interpreter.died();
                    self.end(context, interpreter, crashed);
                }
            }
        }
    }

    fn end(&mut self, context: &mut Context, interpreter: Interpreter, crashed: bool) {
        self.matched.resize(self.settings.call_patterns.len(), false);
        for (index, matched) in (0..).zip(&mut self.matched) {
            *matched |= interpreter.matched.contains(&index);
        }
        interpreter.finish(context, crashed);
    }
}

impl Source for Agents {
    fn poll(&mut self, context: &mut Context) -> bool {
        let started = Instant::now();
        while let Ok(input) = self.inputs.try_recv() {
            self.take(context, input);
            if started.elapsed() > POLL_BUDGET {
                return true;
            }
        }
        false
    }

    fn flush(&mut self, context: &mut Context) {
        self.interpreters
            .values_mut()
            .for_each(|interpreter| interpreter.subject.flush(&mut context.out));
    }

    fn stop(&mut self) {
        self.gate.close();
        #[cfg(target_os = "linux")]
        drop(self.desk.take());
    }

    fn is_idle(&self) -> bool {
        self.interpreters.is_empty() && self.gate.is_empty()
    }

    fn finish(&mut self, context: &mut Context) {
        while self.poll(context) {}
        for (_, mut interpreter) in std::mem::take(&mut self.interpreters) {
            let pid = interpreter.subject.process.pid;
            context.warnings.push(format!(
                "Process {pid} did not answer at the end, so its last moments are missing."
            ));
            interpreter.drain(context);
            self.end(context, interpreter, false);
        }
        if let Some(dead) = self.dead.take() {
            self.end(context, dead, context.exit.is_none_or(|(_, code)| crate::os::is_crash(code)));
        }
        for (pattern, _) in
            self.settings.call_patterns.iter().zip(&self.matched).filter(|(_, matched)| !**matched)
        {
            context.warnings.push(format!(
                "The pattern `{pattern}` matched no method that ran. It must cover the whole name, as in `Shop.Cart.*` or `*.Add`."
            ));
        }
    }
}
