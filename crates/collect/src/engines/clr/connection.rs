//! A thread for each agent, which greets it and then copies its ring.
//!
//! Copying is kept apart from understanding, so that the ring empties even while a large library's
//! symbols are read, and so that nothing is parsed that the target can still change.

use crate::os::{self, Pacer, SharedRing};
use flarewalk_protocol::{
    Channel, Greeting, Hello, Listener, Request, STAMP, Settings, Skipped, Terms,
};
use flarewalk_ring::{Entry, Loss};
use std::fs::File;
use std::io;
use std::ops::Range;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const GREETING_PATIENCE: Duration = Duration::from_secs(30);
const COPY_INTERVAL: Duration = Duration::from_millis(15);
/// While less than half a chunk comes in this time, since each wake costs more than the copy.
const CALM_COPY_INTERVAL: Duration = Duration::from_millis(60);
const CHUNK_BYTES: usize = 1 << 20;
/// An agent that knows no stamps hangs up on one.
const HUNG_UP: &str = "it ended as the recording began, or it holds the agent of an older Flarewalk; if it still runs, restart it";

pub(super) enum Input {
    Joined(u64, Box<Joined>),
    Refused {
        pid: u32,
        reason: String,
    },
    Entries(u64, Entries),
    /// With the tallies that it may not have lived to report.
    Left(u64, Vec<Skipped>),
}

pub(super) struct Joined {
    pub pid: u32,
    pub command: Vec<String>,
    pub terms: Terms,
    pub hello: Hello,
    /// What to add to the agent's clock to get the collector's.
    pub clock_offset_ns: u64,
    pub memory: Option<File>,
    /// With `--requests`, whether the runtime took the hook.
    pub hook: Option<Result<(), String>>,
    pub channel: Arc<Channel>,
}

/// Entries that were copied out of a ring.
#[derive(Default)]
pub(super) struct Entries {
    bytes: Vec<u8>,
    /// The thread, the time, the context, the message, and the end of the capture that follows it.
    index: Vec<(u32, u64, u64, Range<usize>, usize)>,
    pub losses: Vec<(Loss, u64)>,
}

impl Entries {
    fn push(&mut self, entry: Entry) {
        let message = self.bytes.len()..self.bytes.len() + entry.message.len();
        self.bytes.extend_from_slice(entry.message);
        self.bytes.extend_from_slice(entry.capture);
        self.index.push((entry.thread, entry.time_ns, entry.context, message, self.bytes.len()));
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn get(&self, index: usize) -> Entry<'_> {
        let (thread, time_ns, context, message, end) = self.index[index].clone();
        Entry {
            thread,
            time_ns,
            context,
            capture: &self.bytes[message.end..end],
            message: &self.bytes[message],
        }
    }
}

/// The open connections. Once it is closed, they are asked to end and no more are let in.
#[derive(Default)]
pub(super) struct Connections(Mutex<State>);

#[derive(Default)]
struct State {
    open: Vec<Arc<Channel>>,
    socket: Option<PathBuf>,
    closed: bool,
}

impl Connections {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has `close` remove this file, since the collector may exit before the listening thread does.
    pub fn keep_socket(&self, path: &Path) {
        self.lock().socket = Some(path.to_owned());
    }

    pub fn close(&self) {
        let mut state = self.lock();
        state.closed = true;
        if let Some(socket) = state.socket.take() {
            Listener::remove(&socket);
        }
        for channel in &state.open {
            let _ = channel.send(&Request::Stop, None);
        }
    }

    pub fn is_closed(&self) -> bool {
        self.lock().closed
    }

    pub fn is_empty(&self) -> bool {
        self.lock().open.is_empty()
    }
}

/// Keeps out the agents whose seccomp filter would kill them as they connect.
#[cfg(target_os = "linux")]
pub(super) fn open_desk(
    socket: &Path,
    inputs: SyncSender<Input>,
) -> Option<flarewalk_protocol::clearance::Desk> {
    let may_connect = move |pid| {
        let refusal =
            os::terms(pid).err().map(|problem| Input::Refused { pid, reason: problem.to_string() });
        refusal.map(|refusal| inputs.send(refusal)).is_none()
    };
    flarewalk_protocol::clearance::Desk::open(socket, may_connect).ok()
}

pub(super) fn serve(
    channel: Channel,
    settings: &Settings,
    connections: &Arc<Connections>,
    inputs: &SyncSender<Input>,
) {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    let (channel, settings, connections, inputs) =
        (Arc::new(channel), settings.clone(), connections.clone(), inputs.clone());
    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    let Ok(pid) = channel.peer_process() else { return };
    let (ready, registered) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || {
        let command = os::command_of(pid);
        let terms = match os::terms(pid) {
            Ok(terms) => terms,
            Err(problem) => {
                drop(ready);
                let _ = inputs.send(Input::Refused { pid, reason: problem.to_string() });
                return;
            }
        };
        // A starting runtime waits for its settings, so the hook is there before `Main`.
        let hook = settings.requests.then(|| super::hook::apply(pid));
        let greeted = SharedRing::create(pid).and_then(|(ring, file)| {
            let mut state = connections.lock();
            if state.closed {
                return Ok(None);
            }
            let sent_ns = os::now_ns();
            channel.send(&(STAMP, &settings, terms), Some(&file))?;
            state.open.push(channel.clone());
            drop((state, ready));
            Ok(Some((ring, sent_ns, channel.receive::<Greeting>(GREETING_PATIENCE)?)))
        });
        let last = match greeted {
            Ok(Some((mut ring, sent_ns, (Ok(hello), memory)))) => {
                let same_clock = (sent_ns..=os::now_ns()).contains(&hello.time_ns);
                let clock_offset_ns =
                    if same_clock { 0 } else { sent_ns.wrapping_sub(hello.time_ns) };
                let joined = Joined {
                    pid,
                    command,
                    terms,
                    hello,
                    clock_offset_ns,
                    memory,
                    hook,
                    channel: channel.clone(),
                };
                let _ = inputs.send(Input::Joined(id, Box::new(joined)));
                copy(id, &mut ring, Pacer::new(pid, settings.rate_hz), &channel, &inputs);
                let tally = |(thread, site, total)| Skipped { thread, site, total, age_us: 0 };
                Input::Left(id, ring.reader().ring().board().read().map(tally).collect())
            }
            Ok(Some((_, _, (Err(reason), _)))) => Input::Refused { pid, reason },
            Ok(None) => return,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Input::Refused { pid, reason: HUNG_UP.into() }
            }
            Err(error) => Input::Refused {
                pid,
                reason: format!("the handshake with its agent failed ({error}); try again"),
            },
        };
        let _ = inputs.send(last);
        channel.hang_up();
        connections.lock().open.retain(|open| !Arc::ptr_eq(open, &channel));
    });
    let _ = registered.recv();
}

/// What a killed process wrote is still in the ring, so the last pass comes after the hang-up.
fn copy(
    id: u64,
    ring: &mut SharedRing,
    mut pacer: Pacer,
    channel: &Channel,
    inputs: &SyncSender<Input>,
) {
    let reader = ring.reader();
    let small = reader.ring().capacity() < 16 * CHUNK_BYTES;
    let (mut gone, mut pause) = (false, Duration::ZERO);
    loop {
        gone = gone || channel.closes_within(pause);
        let mut entries = Entries::default();
        entries.bytes.reserve(reader.ring().unread().min(CHUNK_BYTES));
        while entries.bytes.len() < CHUNK_BYTES && reader.read(gone, |entry| entries.push(entry)) {}
        let losses = [Loss::Sample, Loss::Event, Loss::Description]
            .map(|loss| (loss, reader.ring().take_losses(loss)));
        entries.losses = losses.into_iter().filter(|&(_, count)| count > 0).collect();
        let heard = entries.index.iter().map(|entry| entry.0);
        pacer.pace(reader.ring().wants_signals().then_some(heard));
        let more = entries.bytes.len() >= CHUNK_BYTES;
        let calm_bytes = CHUNK_BYTES as f64 / 2.0 * pause.div_duration_f64(CALM_COPY_INTERVAL);
        let is_calm = (entries.bytes.len() as f64) < calm_bytes && !reader.ring().wants_signals();
        pause = match () {
            () if more => Duration::ZERO,
            () if small => COPY_INTERVAL / 4,
            () if is_calm => CALM_COPY_INTERVAL,
            () => COPY_INTERVAL,
        };
        if inputs.send(Input::Entries(id, entries)).is_err() || gone && !more {
            return;
        }
    }
}
