//! Leaves each method on a stack only while it runs or calls.
//!
//! - A continuation runs on the stack of whatever ended its wait. It is moved to the thread's root.
//! - A `catch`, `finally` or filter runs on top of the thrower. It takes its own method's place.
//! - An async method calls its own body through a builder. The two become one frame.

use crate::plumbing::{Role, role};
use flarewalk_recording::{EMPTY_STACK, Frame, FrameKind, Origin, Recording, Stack, StackId};

/// The managed frames with which a thread starts, and with which the pool hands out work.
const THREAD_ROOTS: [&str; 4] = [
    "System.Threading.Thread.StartCallback(",
    "System.Threading.Thread.StartHelper.",
    "System.Threading.PortableThreadPool.WorkerThread.",
    "System.Threading.ThreadPoolWorkQueue.Dispatch",
];
/// How far up a handler's method is sought in a recording that does not mark handlers.
const UNMARKED_REACH: usize = 256;

/// What holds at the leaf of a stack.
#[derive(Clone, Copy, Default)]
struct State {
    /// The last entry of the thread's root.
    root: StackId,
    is_past_root: bool,
    /// A task runs what waited for it, which has not begun yet.
    is_completing: bool,
    /// There is only plumbing since the cut.
    is_resuming: bool,
    /// The nearest entry that is not plumbing, and whether it may yet call its own body.
    caller: StackId,
    may_be_stub: bool,
}

pub fn straighten(recording: &mut Recording) {
    let roles: Vec<_> = recording.frames.iter().map(role).collect();
    let owners = handler_owners(recording);
    let Recording { stacks, frames, .. } = recording;
    let role_of = |stacks: &[Stack], id| {
        if id == EMPTY_STACK { Role::Work } else { roles[stacks[id as usize].frame as usize] }
    };
    let mut is_async = vec![false; roles.len()];
    for stack in stacks[1..]
        .iter()
        .filter(|it| matches!(role_of(stacks, it.parent), Role::Start | Role::Resume))
    {
        is_async[stack.frame as usize] = true;
    }
    let is_root: Vec<_> =
        frames.iter().map(|it| it.kind() != FrameKind::Managed || is_thread_root(it)).collect();

    let mut states = vec![State::default()];
    for id in 1..stacks.len() as StackId {
        let mut entry = Stack { handler_of: 0, ..stacks[id as usize] };
        let owner = owners[id as usize];
        if owner != EMPTY_STACK {
            (entry.parent, entry.inlined) =
                (stacks[owner as usize].parent, stacks[owner as usize].inlined);
        }
        let (at, mut state) = (entry.frame as usize, states[entry.parent as usize]);
        let resumes =
            roles[at] == Role::Resume || roles[at] == Role::Context && state.is_completing;
        if resumes && !state.is_resuming {
            (entry.parent, entry.inlined) = (state.root, false);
            state = State { is_resuming: true, ..states[state.root as usize] };
        }
        let caller = stacks[state.caller as usize];
        let is_direct = entry.parent == state.caller;
        // The compiler may have inlined the call that starts the body.
        let is_body = state.may_be_stub
            && caller.frame == entry.frame
            && is_async[at]
            && owner == EMPTY_STACK
            && (is_direct || role_of(stacks, entry.parent) == Role::Start);
        if is_body {
            (entry.parent, entry.inlined) = (caller.parent, caller.inlined);
        }
        stacks[id as usize] = entry;

        state.is_past_root |= !is_root[at];
        state.root = if state.is_past_root { state.root } else { id };
        state.is_completing = match roles[at] {
            Role::Completion => !state.is_resuming,
            _ => state.is_completing && frames[at].name.starts_with("System.Threading."),
        };
        match roles[at] {
            Role::Work => {
                // The entry point of an async `Main` has its name too, and calls its stub.
                let is_entry_points = is_direct && frames[at].name.contains(".Main(");
                state.may_be_stub =
                    !state.is_resuming && owner == EMPTY_STACK && (!is_body || is_entry_points);
                (state.caller, state.is_resuming) = (id, false);
            }
            Role::Start => {}
            _ => state.may_be_stub = false,
        }
        states.push(state);
    }
}

pub(crate) fn is_thread_root(frame: &Frame) -> bool {
    THREAD_ROOTS.iter().any(|root| frame.name.starts_with(root))
}

/// For each entry that runs a handler, the entry of its method's own frame.
fn handler_owners(recording: &Recording) -> Vec<StackId> {
    let stacks = &recording.stacks;
    let mut owners = vec![EMPTY_STACK; stacks.len()];
    if stacks.iter().all(|entry| entry.handler_of == 0) {
        (1..stacks.len()).for_each(|id| {
            owners[id] = unmarked_owner(recording, &stacks[id]).unwrap_or(EMPTY_STACK)
        });
        return owners;
    }
    // Skew-binary jumps reach any ancestor in logarithmic time.
    let (mut depths, mut jumps) = (vec![0u32], vec![0usize]);
    for (id, entry) in stacks.iter().enumerate().skip(1) {
        let parent = entry.parent as usize;
        let (near, far) = (jumps[parent], jumps[jumps[parent]]);
        jumps.push(if depths[parent] - depths[near] == depths[near] - depths[far] {
            far
        } else {
            parent
        });
        depths.push(depths[parent] + 1);
        let (wanted, mut at) = (depths[id].saturating_sub(entry.handler_of), id);
        while depths[at] > wanted {
            at = if depths[jumps[at]] >= wanted { jumps[at] } else { stacks[at].parent as usize };
        }
        if at != id && stacks[at].frame == entry.frame {
            owners[id] = at as StackId;
        }
    }
    owners
}

/// The runtime calls a method of the program's that is on the stack already only for a handler, or
/// through reflection.
fn unmarked_owner(recording: &Recording, entry: &Stack) -> Option<StackId> {
    let frame = |entry: &Stack| &recording.frames[entry.frame as usize];
    let origin = |entry: &Stack| Some(recording.modules[frame(entry).module? as usize].origin());
    let is_own = frame(entry).kind() == FrameKind::Managed && origin(entry)? == Origin::Own;
    (is_own && origin(recording.walk(entry.parent).next()?)? == Origin::Runtime).then_some(())?;
    let ids =
        std::iter::successors(Some(entry.parent), |&id| Some(recording.stacks[id as usize].parent));
    let mut callers = ids.zip(recording.walk(entry.parent)).take(UNMARKED_REACH);
    let (_, thrower) =
        callers.clone().find(|(_, caller)| frame(caller).kind() == FrameKind::Managed)?;
    let reflects = ["System.Reflection.", "System.RuntimeMethodHandle."]
        .iter()
        .any(|it| frame(thrower).name.starts_with(it));
    callers.find(|(_, caller)| !reflects && caller.frame == entry.frame).map(|(id, _)| id)
}
