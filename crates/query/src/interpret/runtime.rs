//! Says what the runtime was doing.
//!
//! It ships without symbols, and its offsets tell a reader nothing. So a run of its frames becomes one
//! that names the work, which is known from the run's libraries, its entry point, its managed caller,
//! its thread, and the events during its samples. Frames that have symbols stay.

mod votes;

use flarewalk_recording::RuntimeWork as Work;
use flarewalk_recording::{
    EMPTY_STACK, Frame, FrameId, FrameKind, Module, Origin, Recording, Stack, StackId,
};
use rustc_hash::{FxHashMap, FxHashSet};
use votes::Vote;

/// How the names of managed callers begin, after `System.`. The first that fits holds. With `Work::None`, the runtime's code is
/// the caller's own body.
const CALLERS: [(Work, &[&str]); 10] = [
    (Work::LockSpin, &["Threading.Monitor.Enter_Slowpath", "Threading.Monitor.TryEnter_Slowpath"]),
    (
        Work::SpinWait,
        &[
            "Threading.Thread.SpinWait",
            "Threading.Thread.LongSpinWait",
            "Threading.Thread.UninterruptibleSleep0",
            "Threading.Thread.Yield",
            "Threading.LowLevelSpinWaiter.",
            "Threading.SpinWait.",
        ],
    ),
    (Work::ThreadStart, &["Threading.Thread.StartCore", "Threading.Thread.Initialize"]),
    (Work::GcWait, &["Threading.Thread.PollGC"]),
    (Work::None, &["Threading.", "GC.WaitForPendingFinalizers"]),
    (
        Work::ExceptionDispatch,
        &["Runtime.EH.", "Runtime.ExceptionServices.", "Runtime.StackFrameIterator.", "Exception."],
    ),
    (
        Work::TypeLoading,
        &[
            "Runtime.CompilerServices.GenericsHelpers.",
            "Runtime.CompilerServices.InitHelpers.",
            "Runtime.CompilerServices.StaticsHelpers.",
            "Runtime.CompilerServices.VirtualDispatchHelpers.",
            "Runtime.CompilerServices.RuntimeHelpers.RunClassConstructor",
            "Runtime.Loader.",
            "Reflection.RuntimeAssembly.InternalLoad",
        ],
    ),
    (Work::Allocation, &["RuntimeTypeHandle.InternalAlloc", "GC.Allocate", "String.FastAllocate"]),
    (
        Work::Reflection,
        &[
            "Reflection.",
            "RuntimeType",
            "RuntimeMethodHandle.",
            "RuntimeFieldHandle.",
            "ModuleHandle.",
            "Signature.",
            "Delegate.",
            "Diagnostics.Stack",
        ],
    ),
    (
        Work::MemoryCopy,
        &["Buffer.", "Array.Copy", "Array.Clear", "SpanHelpers.", "Object.MemberwiseClone"],
    ),
];

/// What a frame is to a run.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// With what the runtime does for it, if that is known.
    Managed(Option<Work>),
    /// It makes a call for the method above it.
    Stub,
    /// A remark, or the program's native code.
    Outside,
    /// Any other native library's. It goes on with a run, and starts none.
    Library { is_system: bool },
    /// The framework's native libraries, which are the runtime's only on a thread of their own.
    Shim,
    /// With the work that its library stands for.
    Engine { work: Work, has_symbols: bool },
}

/// What holds at an entry of a stack.
#[derive(Clone, Copy, Default)]
struct State {
    /// It is in a run of the runtime's frames.
    is_inside: bool,
    /// The run's last entry that stays, or else the one before the run.
    base: StackId,
    /// What the run's libraries tell, and what its entry point does.
    library: Work,
    entry: Work,
    /// The nearest managed frame's rule, if there is such a frame.
    caller: Option<Option<Work>>,
    /// There is more on the way to the root than the system's start of a thread.
    is_past_start: bool,
}

pub fn name(recording: &mut Recording) {
    let parts = parts(recording);
    let mut states = states(recording, &parts);
    let votes = votes::count(recording, &states.iter().map(|it| it.is_inside).collect::<Vec<_>>());
    let Recording { stacks, frames, modules, .. } = recording;
    let mut remarks: FxHashMap<String, FrameId> = (0..)
        .zip(&*frames)
        .filter(|(_, frame)| frame.kind() == FrameKind::Remark)
        .map(|(id, frame)| (frame.name.clone(), id))
        .collect();
    let mut add = |name: &str, module, frames: &mut Vec<Frame>| match remarks.get(name) {
        Some(&id) => id,
        None => {
            let kind = if Option::is_some(&module) { FrameKind::Native } else { FrameKind::Remark };
            frames.push(Frame { name: name.into(), module, kind: kind.into(), ..Frame::default() });
            *remarks.entry(name.into()).or_insert(frames.len() as FrameId - 1)
        }
    };
    // Whether an entry now stands for a run, or a part of one.
    let mut is_gathered = vec![false; stacks.len()];
    for id in 1..stacks.len() {
        let entry = stacks[id];
        let (part, parent) = (parts[entry.frame as usize], entry.parent as usize);
        let (mut state, above) = (states[id], states[parent]);
        if !state.is_inside {
            let says_nothing = above.caller.is_none() || stacks[parent].work() == Work::Other;
            if above.is_inside && is_gathered[parent] && says_nothing {
                stacks[id].parent = above.base;
            }
            let module = frames[entry.frame as usize].module;
            let library = module.map(|id| &modules[id as usize]);
            if let Some(library) = library
                .filter(|it| part == Part::Shim && is_offset(&frames[entry.frame as usize], it))
            {
                let name = format!("[unnamed code in {}]", library.name);
                stacks[id] =
                    match parent > 0 && frames[stacks[parent].frame as usize].module == module {
                        true => Stack { labels: entry.labels, ..stacks[parent] },
                        false => Stack { frame: add(&name, module, frames), ..entry },
                    };
            }
            continue;
        }
        state.base = if above.is_inside { above.base } else { state.base };
        let work = decide(&state, votes[id]);
        let stays = match part {
            Part::Engine { has_symbols, .. } => has_symbols,
            Part::Shim => false,
            _ => !is_gathered[parent] || work == Work::Other,
        };
        let told = if work == Work::None { Work::Other } else { work }.into();
        stacks[id] = if stays {
            let parent = if above.is_inside { entry.parent } else { state.base };
            state.base = if is_gathered[parent as usize] && !matches!(part, Part::Engine { .. }) {
                state.base
            } else {
                id as StackId
            };
            Stack { parent, work: told, ..entry }
        } else if work == Work::None {
            Stack { labels: entry.labels, ..stacks[state.base as usize] }
        } else {
            let frame = add(work.frame_name(), None, frames);
            Stack {
                parent: state.base,
                frame,
                labels: entry.labels,
                work: told,
                ..Stack::default()
            }
        };
        (states[id], is_gathered[id]) = (state, !stays || state.base != id as StackId);
    }
}

/// `Work::None` if the time is its managed caller's own.
fn decide(state: &State, vote: Vote) -> Work {
    let rule = state.caller.flatten();
    match (state.library, vote, state.entry, rule) {
        (Work::Profiler | Work::Jit, ..) => state.library,
        (_, Vote::Jit, ..) => Work::Jit,
        (_, Vote::Gc, ..) => Work::Gc,
        (Work::StartUp, ..) if state.caller.is_none() => Work::StartUp,
        (_, Vote::Blocked | Vote::Paused, ..) if state.caller.is_none() && !state.is_past_start => {
            Work::Idle
        }
        (_, Vote::Tiering, ..) if state.caller.is_none() => Work::Jit,
        (_, Vote::Paused, Work::Allocation, _) | (_, Vote::Paused, Work::None, None) => {
            Work::GcWait
        }
        (_, Vote::Blocked | Vote::Paused, Work::LockSpin, _)
        | (_, Vote::Blocked | Vote::Paused, Work::None, Some(Work::LockSpin)) => Work::None,
        (.., Work::None, rule) => rule.unwrap_or(Work::Other),
        (.., entry, _) => entry,
    }
}

fn states(recording: &Recording, parts: &[Part]) -> Vec<State> {
    // The recorder learns an entry point as it goes, so earlier stacks may lack what later ones tell.
    let mut entries = vec![Work::None; parts.len()];
    for entry in recording.stacks[1..].iter().filter(|it| it.work() != Work::None) {
        entries[entry.frame as usize] = entry.work();
    }
    let mut states = vec![State::default()];
    for entry in &recording.stacks[1..] {
        let above = states[entry.parent as usize];
        let outside = State { caller: above.caller, is_past_start: true, ..State::default() };
        let enter = |work| match above.is_inside {
            true if matches!(work, Work::None) || above.library == Work::Profiler => above,
            true => State { library: work, ..above },
            false => State {
                is_inside: true,
                base: if above.is_past_start { entry.parent } else { EMPTY_STACK },
                library: work,
                entry: entries[entry.frame as usize],
                ..above
            },
        };
        states.push(match parts[entry.frame as usize] {
            Part::Managed(rule) => State { caller: Some(rule), ..outside },
            Part::Stub => State { caller: above.caller.or(Some(None)), ..outside },
            Part::Engine { work, .. } => enter(work),
            Part::Shim if !above.is_past_start => enter(Work::None),
            Part::Library { .. } | Part::Shim if above.is_inside => above,
            Part::Library { is_system: true } if !above.is_past_start => above,
            _ => outside,
        });
    }
    states
}

fn parts(recording: &Recording) -> Vec<Part> {
    let Recording { frames, modules, .. } = recording;
    let mut named = vec![0i64; modules.len()];
    let mut assemblies = FxHashSet::default();
    for (frame, id) in frames.iter().filter_map(|it| Some((it, it.module? as usize))) {
        named[id] += if is_offset(frame, &modules[id]) { -1 } else { 1 };
        assemblies.extend((frame.kind() == FrameKind::Managed).then_some(&*modules[id].name));
    }
    let native = |(module, named): (&Module, i64)| {
        let name = module.name.to_ascii_lowercase();
        let is = |starts: &[&str]| {
            starts.iter().any(|it| name.trim_start_matches("lib").starts_with(it))
        };
        let engine = |work| Part::Engine { work, has_symbols: named > 0 && work != Work::StartUp };
        match module.origin() {
            // The executable that the SDK makes for an assembly only starts the runtime.
            Origin::Own
                if named <= 0 && assemblies.contains(module.name.trim_end_matches(".exe")) =>
            {
                engine(Work::StartUp)
            }
            Origin::Own => Part::Outside,
            Origin::Runtime if is(&["flarewalk-"]) => {
                Part::Engine { work: Work::Profiler, has_symbols: false }
            }
            Origin::Runtime if is_shim(module) => Part::Shim,
            Origin::Runtime if is(&["clrjit"]) => engine(Work::Jit),
            // A single-file app holds the whole runtime, and may be called `dotnet-ef`.
            Origin::Runtime if name.trim_end_matches(".exe") == "dotnet" => engine(Work::StartUp),
            Origin::Runtime if is(&["hostfxr", "hostpolicy"]) => engine(Work::StartUp),
            Origin::Runtime => engine(Work::None),
            _ => Part::Library { is_system: is_system(module) },
        }
    };
    let natives: Vec<_> = modules.iter().zip(named).map(native).collect();
    let part = |frame: &Frame| match (frame.kind(), frame.module) {
        _ if frame.name.starts_with("IL_STUB_PInvoke") => Part::Stub,
        (FrameKind::Managed, _) => Part::Managed(rule(&frame.name)),
        // The real `malloc` runs under these.
        _ if frame.name.starts_with("flarewalk_malloc_hook::hooks::") => {
            Part::Library { is_system: false }
        }
        (FrameKind::Native, Some(id)) => natives[id as usize],
        _ => Part::Outside,
    };
    frames.iter().map(part).collect()
}

fn rule(caller: &str) -> Option<Work> {
    // On Linux, the runtime stands in for these calls of Windows.
    if caller.starts_with("Interop.Kernel32.") {
        return Some(Work::None);
    }
    let name = caller.strip_prefix("System.")?;
    let found = CALLERS.iter().find(|(_, starts)| starts.iter().any(|it| name.starts_with(it)));
    found.map(|&(work, _)| work)
}

fn is_offset(frame: &Frame, module: &Module) -> bool {
    frame.name.strip_prefix(&module.name).is_some_and(|rest| rest.starts_with("+0x"))
}

/// A native part of the class library, such as its zlib.
pub(crate) fn is_shim(module: &Module) -> bool {
    module.name.trim_start_matches("lib").starts_with("System.")
}

/// The libraries that start a process and its threads.
pub(crate) fn is_system(module: &Module) -> bool {
    let name = module.name.to_ascii_lowercase();
    ["libc.", "libc-", "libpthread", "ld-", "ntdll.", "kernel32."]
        .iter()
        .any(|it| name.starts_with(it))
}
