//! The frames through which tasks start and resume, which say nothing about the program.

use flarewalk_recording::{EMPTY_STACK, Frame, FrameKind, Recording, Stack};

/// A namespace, and how the names of its plumbing begin. Waiting for a task is not among them.
const PLUMBING: [(&str, &[&str]); 4] = [
    (
        "System.Runtime.CompilerServices.",
        &[
            "AsyncHelpers.ContinuationWrapper",
            "AsyncHelpers.RuntimeAsyncTask",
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

/// The names, after `System.Threading.Tasks.`, of the frames that run what waited for a task.
const COMPLETION: [&str; 5] = [
    "Task.RunContinuations",
    "AwaitTaskContinuation.",
    "ContinueWithTaskContinuation.",
    "Sources.ManualResetValueTaskSourceCore.SignalCompletion",
    "Sources.ManualResetValueTaskSourceCoreShared.",
];
/// The methods of an async method's box that run its body.
const RESUMING: [&str; 4] =
    ["MoveNext", "Execute", "ExecuteFromThreadPool", "ExecutionContextCallback"];

/// All but the first are plumbing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Work,
    /// Through it an async method's stub runs its body for the first time.
    Start,
    /// It runs a body after an await.
    Resume,
    Completion,
    /// It runs a callback in that callback's execution context.
    Context,
    Other,
}

/// The recording's stacks under the same ids, with parents that skip task plumbing.
///
/// Plumbing stays where it is the deepest managed frame, so no time moves to another method.
pub fn stacks_without_plumbing(recording: &Recording) -> Vec<Stack> {
    let plumbing: Vec<_> = recording.frames.iter().map(is_plumbing).collect();
    let mut folded = recording.stacks.clone();
    // For each stack, the nearest entry that is not plumbing.
    let mut anchors = vec![EMPTY_STACK];
    for (id, stack) in (1..).zip(&mut folded[1..]) {
        let anchor = anchors[stack.parent as usize];
        if recording.frames[stack.frame as usize].kind() != FrameKind::Native {
            stack.parent = anchor;
        }
        anchors.push(if plumbing[stack.frame as usize] { anchor } else { id });
    }
    folded
}

pub(crate) fn is_plumbing(frame: &Frame) -> bool {
    role(frame) != Role::Work
}

pub(crate) fn role(frame: &Frame) -> Role {
    // From .NET 11 the runtime can suspend an async method itself, and resumes it through this stub.
    if frame.name.contains("IL_STUB_AsyncResume") {
        return Role::Resume;
    } else if !frame.name.starts_with("System.") {
        return Role::Work;
    }
    let name = bare_name(&frame.name);
    let is_among = |namespace, starts: &[&str]| {
        name.strip_prefix(namespace)
            .is_some_and(|rest: &str| starts.iter().any(|s| rest.starts_with(s)))
    };
    if !PLUMBING.iter().any(|&(namespace, starts)| is_among(namespace, starts)) {
        Role::Work
    } else if name.contains("MethodBuilder") && name.ends_with(".Start")
        || name.ends_with("AsyncIteratorMethodBuilder.MoveNext")
    {
        Role::Start
    } else if name.ends_with("DispatchContinuations")
        || name.rsplit_once("StateMachineBox.").is_some_and(|(_, method)| {
            RESUMING.contains(&method.rsplit('.').next().unwrap_or(method))
        })
    {
        Role::Resume
    } else if is_among("System.Threading.Tasks.", &COMPLETION) {
        Role::Completion
    } else if name.starts_with("System.Threading.ExecutionContext.") {
        Role::Context
    } else {
        Role::Other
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
