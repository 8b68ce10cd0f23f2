//! The engine for .NET processes: one connection, and one ring, for each agent.

mod connection;
mod hook;
mod stream;

use crate::engine::{Context, Engine, POLL_BUDGET};
use crate::{Options, Problem};
use connection::{Connections, Input};
use flarewalk_processor::{Body, Processor, Totals};
use flarewalk_protocol::{Channel, Listener, Message, Settings};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};
use stream::Stream;

/// Each input is at most about a megabyte, so this bounds the collector's backlog.
const BACKLOG: usize = 48;

pub(crate) struct Agents {
    settings: Settings,
    withhold_messages: bool,
    connections: Arc<Connections>,
    inputs: Receiver<Input>,
    /// By connection.
    streams: FxHashMap<u64, Stream>,
    launched: Option<u32>,
    /// The launched process, if it died without a word. Its exit code will tell how.
    dead: Option<Stream>,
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
            connections: Arc::default(),
            inputs,
            streams: FxHashMap::default(),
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
        connection::serve(channel, &agents.settings, &agents.connections, &sender);
        agents
    }

    /// Takes on every agent under the `launched` process or, with none, the first that connects.
    pub fn accepting(listener: Listener, options: &Options, launched: Option<u32>) -> Self {
        let (agents, sender) = Self::new(options, launched);
        let (settings, connections) = (agents.settings.clone(), agents.connections.clone());
        connections.keep_socket(listener.path());
        #[cfg(target_os = "linux")]
        let agents =
            Self { desk: connection::open_desk(listener.path(), sender.clone()), ..agents };
        std::thread::spawn(move || {
            while !connections.is_closed() {
                if let Some(channel) = listener.accept(Duration::from_millis(200)) {
                    connection::serve(channel, &settings, &connections, &sender);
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
                let stream = Stream::new(context, *joined, &self.settings, self.withhold_messages);
                self.streams.insert(id, stream);
            }
            Input::Refused { pid, reason } => {
                context.refusals.push(Problem::Refused { pid, reason })
            }
            Input::Entries(id, entries) => {
                if let Some(stream) = self.streams.get_mut(&id) {
                    stream.take(&mut context.output, entries);
                }
            }
            Input::Left(id, tallies) => {
                let Some(mut stream) = self.streams.remove(&id) else { return };
                stream.drain(&mut context.output);
                stream.emit(&mut context.output, Body::Message(Message::Skipped(tallies)));
                if !stream.processor.is_finished() && Some(stream.processor.pid()) == self.launched
                {
                    self.dead = Some(stream);
                } else {
                    let crashed = !stream.processor.is_finished();
                    self.end(context, stream, crashed);
                }
            }
        }
    }

    fn end(&mut self, context: &mut Context, stream: Stream, crashed: bool) {
        self.matched.resize(self.settings.call_patterns.len(), false);
        for (index, matched) in (0..).zip(&mut self.matched) {
            *matched |= stream.processor.matched.contains(&index);
        }
        let pid = stream.processor.pid();
        let Totals { used_us, seen_us, .. } = stream.processor.finish(&mut context.output, crashed);
        if used_us >= seen_us + seen_us / 20 + 20_000 {
            let missed_ms = (used_us - seen_us) / 1000;
            context.output.warnings.push(format!("Process {pid} used {missed_ms} ms of CPU time on threads that ended before they were seen."));
        }
    }
}

impl Engine for Agents {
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

    fn each_processor(&mut self, visit: &mut dyn FnMut(&mut Processor)) {
        self.streams
            .values_mut()
            .chain(&mut self.dead)
            .for_each(|stream| visit(&mut stream.processor));
    }

    fn stop(&mut self) {
        self.connections.close();
        #[cfg(target_os = "linux")]
        drop(self.desk.take());
    }

    fn is_idle(&self) -> bool {
        self.streams.is_empty() && self.connections.is_empty()
    }

    fn finish(&mut self, context: &mut Context) {
        while self.poll(context) {}
        for (_, mut stream) in std::mem::take(&mut self.streams) {
            let pid = stream.processor.pid();
            context.output.warnings.push(format!(
                "Process {pid} did not answer at the end, so its last moments are missing."
            ));
            stream.drain(&mut context.output);
            self.end(context, stream, false);
        }
        if let Some(dead) = self.dead.take() {
            self.end(context, dead, context.exit.is_none_or(|(_, code)| crate::os::is_crash(code)));
        }
        for (pattern, _) in
            self.settings.call_patterns.iter().zip(&self.matched).filter(|(_, matched)| !**matched)
        {
            context.output.warnings.push(format!(
                "The pattern `{pattern}` matched no method that ran. It must cover the whole name, as in `Shop.Cart.*` or `*.Add`."
            ));
        }
    }
}
