//! Follows the threads of one process, and says of them what an agent inside it would.

use super::event::{Entry, Event, Piece, Stack};
use super::guard::Guard;
use crate::os::command_of;
use flarewalk_processor::Body;
use flarewalk_protocol::{Activity, Libraries, Library, Message};
use flarewalk_ring::os::{MAX_STACK_BYTES, now_ns};
use flarewalk_windows::{Process, Thread, thread_name};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;

/// What is seen of a new process is kept back, in case it becomes a .NET host, until it has used
/// this much CPU time or has lived that long.
const PROBATION_CPU_NS: u64 = 100_000_000;
const PROBATION_NS: u64 = 500_000_000;
/// So often, it reads the gauges, the threads' names and the whole list of libraries.
const SWEEP_NS: u64 = 100_000_000;
/// The list of threads is read again after this long for each thread in it.
const LISTING_NS_PER_THREAD: u64 = 200_000;
/// The libraries of a process that is about to load the agent, or has.
const DOTNET: [&str; 5] =
    ["dotnet.exe", "hostfxr.dll", "coreclr.dll", "clr.dll", "flarewalk-agent-"];

pub struct Tools {
    /// For the copy of one stack.
    room: Vec<u8>,
    /// It starts at the first sample, so a .NET program has none.
    guard: OnceCell<io::Result<Guard>>,
}

impl Tools {
    pub fn new() -> Self {
        Self { room: vec![0; MAX_STACK_BYTES], guard: OnceCell::new() }
    }
}

pub struct Followed {
    pub process: Process,
    /// It is older than the recording.
    earlier: bool,
    is_32_bit: bool,
    joined_ns: u64,
    /// Each with the name that was told.
    threads: BTreeMap<u32, (Thread, String)>,
    first_thread: Option<u32>,
    libraries: Vec<Library>,
    newest_library: Option<(u64, String)>,
    next_listing_ns: u64,
    next_sweep_ns: u64,
    has_told: bool,
    has_noted: bool,
    events: Vec<Event>,
}

impl Followed {
    pub fn new(process: Process, earlier: bool) -> Self {
        Self {
            is_32_bit: process.is_32_bit(),
            process,
            earlier,
            joined_ns: now_ns(),
            threads: BTreeMap::new(),
            first_thread: None,
            libraries: Vec::new(),
            newest_library: None,
            next_listing_ns: 0,
            next_sweep_ns: 0,
            has_told: false,
            has_noted: false,
            events: Vec::new(),
        }
    }

    pub fn is_dotnet(&self) -> bool {
        self.libraries.iter().any(|library| {
            let name = library.path.rsplit('\\').next().unwrap_or_default().to_lowercase();
            DOTNET.iter().any(|start| name.starts_with(start))
        })
    }

    fn tell(&mut self, thread: u32, body: Body<'static>, stack: Option<Stack>) {
        self.events.push(entry(thread, body, stack));
    }

    fn send(&mut self, thread: u32, message: Message<'static>) {
        self.tell(thread, Body::Message(message), None);
    }

    /// Reads them if the newest is another, which is cheap to tell. Returns whether they have changed.
    pub fn list_libraries(&mut self) -> bool {
        let newest = self.process.newest_module();
        if newest == self.newest_library {
            return false;
        }
        let Some(libraries) = self.process.libraries() else { return false };
        self.newest_library = newest;
        let changed = libraries != self.libraries;
        if changed {
            if self.libraries.is_empty() {
                let (time_ns, earlier) = (self.joined_ns, self.earlier);
                let command = command_of(self.process.id);
                self.events.push(Event::Joined { time_ns, command, earlier });
            }
            self.tell(0, Body::Loaded(libraries.clone()), None);
            self.libraries = libraries;
        }
        changed
    }

    /// A process is left alone until its loader has begun, as no stack could be walked.
    pub fn poll(&mut self, tools: &mut Tools) {
        if self.libraries.is_empty() {
            return;
        }
        let sweeps = now_ns() >= self.next_sweep_ns;
        if sweeps {
            (self.next_sweep_ns, self.newest_library) = (now_ns() + SWEEP_NS, None);
        }
        if now_ns() >= self.next_listing_ns {
            self.find_threads();
        }
        let start = self.events.len();
        for (id, (mut thread, mut name)) in std::mem::take(&mut self.threads) {
            if thread.cpu_ns().is_none() {
                self.send(id, Message::ThreadEnded(thread.clocks()));
                continue;
            }
            if !thread.is_still_blocked(&self.process, &mut tools.room) {
                self.observe(&mut thread, tools);
                if sweeps || name.is_empty() {
                    self.name(id, &mut name);
                }
            }
            self.threads.insert(id, (thread, name));
        }
        // Nothing tells whether a sample came before a load of this round, or after it.
        if self.list_libraries() {
            let both = Libraries { loaded: self.libraries.clone(), doubtful: Vec::new() };
            self.events.insert(start, entry(0, Body::Message(Message::Libraries(both)), None));
        }
        if sweeps {
            self.send(0, self.process.reading());
        }
        self.send(0, Message::Round);
    }

    fn find_threads(&mut self) {
        let (ids, earlier) = (self.process.threads(), self.earlier && self.first_thread.is_none());
        self.first_thread = self.first_thread.or(ids.first().copied());
        self.next_listing_ns = now_ns() + LISTING_NS_PER_THREAD * ids.len() as u64;
        for id in ids {
            if !self.threads.contains_key(&id)
                && let Some((thread, clocks)) = Thread::find(&self.process, id)
            {
                self.send(id, Message::ThreadStarted { clocks, earlier, own: false });
                self.threads.insert(id, (thread, String::new()));
            }
        }
    }

    fn name(&mut self, id: u32, told: &mut String) {
        let program =
            || Some(Path::new(&self.libraries[0].path).file_stem()?.to_string_lossy().into());
        let name = thread_name(id).or_else(|| (Some(id) == self.first_thread).then(program)?);
        if let Some(name) = name.filter(|name| name != told) {
            told.clone_from(&name);
            self.send(id, Message::ThreadNamed { name, managed: false });
        }
    }

    fn observe(&mut self, thread: &mut Thread, Tools { room, guard }: &mut Tools) {
        let copied = match (!self.is_32_bit).then(|| guard.get_or_init(Guard::start)) {
            Some(Ok(guard)) => {
                guard.cover(self.process.id, thread.id, || thread.poll(&self.process, room, |_| {}))
            }
            Some(Err(error)) => self.note(&format!(
                "has no stacks, because the process that guards it against a killed recorder did not start ({error})"
            )),
            None => self.note("is 32-bit, so its stacks cannot be walked"),
        };
        let (clocks, activity) = thread.state();
        let mut stack = copied.map(|it| {
            let piece = Piece { start: it.capture.stack_start(), bytes: it.stack.to_vec() };
            Stack::copied(it.capture, piece)
        });
        if let Some(stack) = stack.take_if(|_| activity != Activity::Blocked) {
            self.tell(thread.id, Body::Ran { cpu_ns: clocks.cpu_ns }, Some(stack));
        }
        let observed = Message::Observed { clocks, activity, snapshot: None };
        self.tell(thread.id, Body::Message(observed), stack);
    }

    fn note<T>(&mut self, text: &str) -> Option<T> {
        if !std::mem::replace(&mut self.has_noted, true) {
            self.send(
                0,
                Message::Note(format!("The program {:?} {text}.", self.libraries[0].path)),
            );
        }
        None
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        self.has_told = self.has_told
            || self.earlier
            || now_ns() - self.joined_ns > PROBATION_NS
            || self.process.cpu_ns() > PROBATION_CPU_NS;
        if self.has_told { std::mem::take(&mut self.events) } else { Vec::new() }
    }

    /// The last events, when the process or its recording ends.
    pub fn finish(mut self) -> Vec<Event> {
        self.end();
        self.events
    }

    fn end(&mut self) {
        for (id, (thread, _)) in std::mem::take(&mut self.threads) {
            self.send(id, Message::ThreadEnded(thread.clocks()));
        }
        self.send(0, self.process.reading());
        self.send(0, Message::Round);
        self.events.push(Event::Left);
    }

    /// The last events of a process that the agent takes over. What was kept back is dropped.
    pub fn hand_over(mut self) -> (Process, Vec<Event>) {
        if self.has_told {
            self.end()
        } else {
            self.events.clear()
        }
        self.events.push(Event::HandedOver);
        (self.process, self.events)
    }
}

fn entry(thread: u32, body: Body<'static>, stack: Option<Stack>) -> Event {
    Event::Entry(Box::new(Entry { thread, time_ns: now_ns(), body, stack }))
}
