//! Has a runtime trace itself through EventPipe, which needs no profiler slot.

use crate::os::{Process, RuntimeStream, Signals};
use crate::{Problem, Progress, Sink, runtime};
use flarewalk_clr::diagnostics::{command, text};
use flarewalk_clr::events::{PROVIDER, keyword};
use flarewalk_clr::hresult;
use std::collections::HashMap;
use std::io::{self, Read};
use std::time::{Duration, Instant};

const COLLECT_TRACING_2: [u8; 2] = [2, 3];
const STOP_TRACING: [u8; 2] = [2, 1];
const SAMPLER: &str = "Microsoft-DotNETCore-SampleProfiler";
const LOADER: u64 = 0x8;
/// The most that the runtime may hold in the target's memory before it drops events.
const BUFFER_MB: u32 = 64;
/// Names come last, so the whole trace has to be held, and reading it takes several times its size.
const MAX_BYTES: usize = 128 << 20;
/// How long a runtime that was told to stop may stay silent.
const STOP_PATIENCE: Duration = Duration::from_secs(30);

pub struct Trace {
    /// In the `.nettrace` format.
    pub bytes: Vec<u8>,
    /// The OS's names, which a trace lacks, by the ids that the process knows its threads by.
    pub thread_names: HashMap<u32, String>,
}

/// Traces until the process ends, the duration is over, a signal comes, or the sink has had enough.
/// The sink gets progress and warnings, but no batches.
pub fn trace(pid: u32, duration: Option<Duration>, sink: &mut dyn Sink) -> Result<Trace, Problem> {
    let (process, signals) = (Process::inspect(pid)?, Signals::listen()?);
    let mut stream = runtime::diagnostics_socket(&process)?;
    let refused = |reason| Problem::Refused { pid, reason };
    let session = command(&mut stream, COLLECT_TRACING_2, &request())
        .map_err(|error| refused(format!("its runtime did not answer ({error}); try again")))?
        .map_err(|code| refused(hresult::explain(code)))?;
    (stream.set_read_timeout(Some(Duration::from_millis(20))))
        .map_err(Problem::doing("read the trace"))?;

    let mut trace = Trace { bytes: Vec::new(), thread_names: process.thread_names() };
    let interrupted = || signals.wait(Duration::ZERO).is_some_and(|heard| heard.asks_to_end());
    let started = Instant::now();
    loop {
        if receive(&mut stream, &mut trace.bytes).is_none() {
            return Ok(trace);
        }
        let elapsed = started.elapsed();
        if trace.bytes.len() > MAX_BYTES {
            sink.warn("the recording ends here, as a trace from EventPipe may not pass 128 MiB");
            break;
        } else if !sink.progress(&Progress { elapsed, processes: 1, samples: 0 })
            || interrupted()
            || duration.is_some_and(|limit| elapsed >= limit)
        {
            break;
        }
    }
    trace.thread_names.extend(process.thread_names());

    // The runtime answers only once it has listed its methods, and those must be read meanwhile.
    if let Some(mut control) = process.connect_to_runtime() {
        std::thread::spawn(move || command(&mut control, STOP_TRACING, &session));
    } else {
        // If the process lives on, closing the stream ends the session.
        return Ok(trace);
    }
    let mut heard = Instant::now();
    while heard.elapsed() < STOP_PATIENCE && !interrupted() {
        match receive(&mut stream, &mut trace.bytes) {
            None => break,
            Some(0) => {}
            Some(_) => heard = Instant::now(),
        }
    }
    Ok(trace)
}

fn request() -> Vec<u8> {
    const NETTRACE: u32 = 1;
    const VERBOSE: u32 = 5;
    const WITH_RUNDOWN: u8 = 1;
    let keywords = keyword::GC
        | keyword::JIT
        | keyword::CONTENTION
        | keyword::EXCEPTION
        | keyword::WAIT_HANDLE
        | LOADER;
    let providers = [(SAMPLER, 0), (PROVIDER, keywords)];
    let mut payload = [BUFFER_MB, NETTRACE].map(u32::to_le_bytes).concat();
    payload.push(WITH_RUNDOWN);
    payload.extend((providers.len() as u32).to_le_bytes());
    for (name, keywords) in providers {
        let no_filter = 0u32.to_le_bytes();
        payload.extend(keywords.to_le_bytes());
        payload.extend([VERBOSE.to_le_bytes().as_slice(), &text(name), &no_filter].concat());
    }
    payload
}

/// How many bytes came, or `None` at the end of the stream.
fn receive(stream: &mut RuntimeStream, bytes: &mut Vec<u8>) -> Option<usize> {
    let mut buffer = [0; 64 << 10];
    match stream.read(&mut buffer).map_err(|error| error.kind()) {
        Ok(count @ 1..) => {
            bytes.extend(&buffer[..count]);
            Some(count)
        }
        Err(io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => Some(0),
        Ok(0) | Err(_) => None,
    }
}
