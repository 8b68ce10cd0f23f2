//! The frames through which tasks start and resume, which say nothing about the program.

use flarewalk_recording::{EMPTY_STACK, Frame, FrameKind, Recording, Stack, StackId};

/// A namespace, and how the names of its plumbing begin. Waiting for a task is not among them.
const PLUMBING: [(&str, &[&str]); 4] = [
    (
        "System.Runtime.CompilerServices.",
        &[
            "AsyncIteratorMethodBuilder.",
            "AsyncMethodBuilderCore.",
            "AsyncTaskMethodBuilder.",
            "AsyncValueTaskMethodBuilder.",
            "AsyncVoidMethodBuilder.",
            "PoolingAsyncValueTaskMethodBuilder.",
            "TaskAwaiter.OutputWaitEtwEvents",
            "TaskAwaiter.c.",
            "ValueTaskAwaiter..cctor",
            "ValueTaskAwaiter.c.",
            "YieldAwaitable.YieldAwaiter.",
        ],
    ),
    (
        "System.Threading.",
        &[
            "ExecutionContext.Run",
            "QueueUserWorkItemCallback",
            "ThreadPool..cctor",
            "ThreadPool.c.",
            "ThreadPoolWorkQueue.Dispatch",
        ],
    ),
    (
        "System.Threading.Tasks.",
        &[
            "AwaitTaskContinuation.",
            "ContinuationResultTaskFrom",
            "ContinuationTaskFrom",
            "ContinueWithTaskContinuation.",
            "Sources.ManualResetValueTaskSourceCore.Set",
            "Sources.ManualResetValueTaskSourceCore.SignalCompletion",
            "Sources.ManualResetValueTaskSourceCoreShared.",
            "SynchronizationContextAwaitTaskContinuation.",
            "TaskContinuation.",
            "TaskSchedulerAwaitTaskContinuation.",
            "UnwrapPromise.",
        ],
    ),
    (
        "System.Threading.Tasks.Task.",
        &[
            ".cctor",
            "c.",
            "DelayPromise.Complete",
            "DelayPromise.TimerCallback",
            "Execute",
            "Finish",
            "InnerInvoke",
            "RunContinuations",
            "RunOrQueueCompletionAction",
            "TrySet",
            "TwoTaskWhenAnyPromise.Invoke",
            "WhenAllPromise.Invoke",
        ],
    ),
];

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Work,
    Plumbing,
    /// Plumbing through which an async method's stub runs its body for the first time.
    Start,
    /// Plumbing that runs a body after an await.
    Resume,
}

/// The recording's stacks under the same ids, with parents that skip task plumbing, and with an
/// async method's stub and body as one frame.
///
/// Plumbing stays where it is the deepest managed frame, so no time moves to another method.
pub fn stacks_without_plumbing(recording: &Recording) -> Vec<Stack> {
    let stacks = &recording.stacks;
    let roles: Vec<_> = recording.frames.iter().map(role).collect();
    let role = |id: StackId| match id {
        EMPTY_STACK => Role::Work,
        _ => roles[stacks[id as usize].frame as usize],
    };
    let mut is_async = vec![false; roles.len()];
    for stack in
        stacks[1..].iter().filter(|stack| matches!(role(stack.parent), Role::Start | Role::Resume))
    {
        is_async[stack.frame as usize] = true;
    }

    let mut folded = stacks.clone();
    // For each stack, the nearest entry that is not plumbing, and whether that may be a stub.
    let mut anchors = vec![(EMPTY_STACK, false)];
    for (id, stack) in (1..).zip(&stacks[1..]) {
        let (anchor, may_be_stub) = anchors[stack.parent as usize];
        let (caller, frame) = (folded[anchor as usize], stack.frame as usize);
        // The compiler may have inlined the call that starts the body.
        let is_body = may_be_stub
            && caller.frame == stack.frame
            && is_async[frame]
            && (role(stack.parent) == Role::Start || stack.parent == anchor);
        if is_body {
            folded[id as usize] =
                Stack { parent: caller.parent, inlined: caller.inlined, ..*stack };
        } else if recording.frames[frame].kind() != FrameKind::Native {
            folded[id as usize].parent = anchor;
        }
        anchors.push(match role(id) {
            Role::Work => (id, !is_body && role(stack.parent) != Role::Resume),
            Role::Start => (anchor, may_be_stub),
            Role::Plumbing | Role::Resume => (anchor, false),
        });
    }
    folded
}

fn role(frame: &Frame) -> Role {
    if !frame.name.starts_with("System.") {
        return Role::Work;
    }
    let name = bare_name(&frame.name);
    let is_plumbing = PLUMBING.iter().any(|(namespace, starts)| {
        name.strip_prefix(namespace).is_some_and(|rest| starts.iter().any(|s| rest.starts_with(s)))
    });
    match is_plumbing {
        false => Role::Work,
        true if name.contains("MethodBuilder") && name.ends_with(".Start") => Role::Start,
        true if name.contains("StateMachineBox.") => Role::Resume,
        true => Role::Plumbing,
    }
}

/// A name without type arguments and parameters, and with dots before nested types.
pub(crate) fn bare_name(name: &str) -> String {
    let mut depth = 0u32;
    let outside = name.chars().filter_map(|c| {
        match c {
            '<' | '[' | '(' => depth += 1,
            '>' | ']' | ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => return Some(if c == '+' { '.' } else { c }),
            _ => {}
        }
        None
    });
    outside.collect()
}
