//! What `record -p` does when another profiler holds the slot.

use anyhow::{Context, bail};
use flarewalk_collect::{
    Allocations, DEFAULT_RATE_HZ, Exceptions, Options, Outcome, Sink, eventpipe,
};
use flarewalk_formats::nettrace;
use flarewalk_recording::{AllocationMode, Opened};

const NOTE: &str = "Another profiler held the process's profiler slot, so this was recorded through \
    EventPipe. It has no native frames, and stacks are cut at 100 frames.";

/// `continuous` is the flag that asks for a continuous recording, if one does.
pub fn record(
    pid: u32,
    options: &Options,
    continuous: Option<&str>,
    sink: &mut dyn Sink,
) -> anyhow::Result<Outcome> {
    let settings = &options.settings;
    let unavailable = continuous
        .or(settings.live.then_some("--live"))
        .or(settings.heap.then_some("--heap"))
        .or(settings.awaits.then_some("--async"))
        .or(settings.requests.then_some("--requests"))
        .or(settings.native_allocations.then_some("--native-alloc"))
        .or((settings.rate_hz != DEFAULT_RATE_HZ).then_some("--rate"));
    if let Some(flag) = unavailable {
        bail!(
            "another profiler holds the slot of process {pid}, and EventPipe, the way round it, \
             cannot give `{flag}`; leave it out, or start the program with `flarewalk record --`"
        );
    }
    sink.warn(&format!(
        "another profiler holds the slot of process {pid}, so it is recorded through EventPipe, \
         which costs it more, and whose samples are safepoint-biased"
    ));
    let trace = eventpipe::trace(pid, options.duration, sink)?;
    let Opened { mut recording, damage } =
        nettrace::read_withholding(trace.bytes.as_slice(), options.withhold_messages)
            .with_context(|| format!("cannot read what process {pid} sent"))?;

    recording.run.attached = true;
    recording.run.messages_withheld = options.withhold_messages;
    recording.notes.push(NOTE.into());
    if damage.is_some() {
        recording.notes.push("The process's trace broke off, so its end is missing.".into());
    }
    // The trace has the id that the process knows itself by, which in a container is another.
    recording.processes.iter_mut().for_each(|process| process.pid = pid);
    for thread in recording.threads.iter_mut().filter(|thread| thread.name.is_empty()) {
        thread.name = trace.thread_names.get(&thread.os_id).cloned().unwrap_or_default();
    }
    if settings.allocations == Allocations::Off {
        recording.allocations.clear();
        recording.processes.iter_mut().for_each(|p| p.set_allocation_mode(AllocationMode::Off));
    }
    if settings.exceptions == Exceptions::Off {
        recording.exceptions.clear();
        recording.processes.iter_mut().for_each(|process| process.exceptions_off = true);
    }
    let write_error = recording.each_batch(|batch| sink.write(batch)).err();
    Ok(Outcome { problem: None, write_error, launched: None })
}
