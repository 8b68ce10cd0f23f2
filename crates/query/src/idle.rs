//! The waits of threads and loops that have nothing to do. They outlast all real work.

use crate::{Category, Metric};
use flarewalk_recording::{Recording, RuntimeWork};

/// Where a thread of the framework's waits for work.
const THREADS: [&str; 11] = [
    "System.Threading.LowLevelLifoSemaphore.Wait",
    "System.Threading.PortableThreadPool.GateThread.",
    "System.Threading.PortableThreadPool.WaitThread.",
    "System.Threading.PortableThreadPool.IOCompletionPoller.",
    "System.Threading.TimerQueue.TimerThread",
    "System.Net.Sockets.SocketAsyncEngine.EventLoop",
    "System.IO.FileSystemWatcher.RunningInstance.ProcessEvents",
    "System.Diagnostics.Tracing.CounterGroup.PollForValues",
    "Microsoft.AspNetCore.Server.Kestrel.Core.Internal.Infrastructure.Heartbeat.TimerLoop",
    "Microsoft.Extensions.Logging.Console.ConsoleLoggerProcessor.TryDequeue",
    "Microsoft.Extensions.Hosting.HostingAbstractionsHostExtensions.WaitForShutdown",
];
/// Where any code waits for the next client.
const ACCEPTS: [&str; 6] = [
    "System.Net.Sockets.Socket.Accept",
    "System.Net.Sockets.TcpListener.Accept",
    "System.Net.HttpListener.GetContext",
    "System.IO.Pipes.NamedPipeServerStream.WaitForConnection",
    "accept4",
    "__libc_accept",
];
/// These start the program's services, and then wait for its end.
const HOSTS: [&str; 2] = [
    "Microsoft.Extensions.Hosting.HostingAbstractionsHostExtensions.Run",
    "Microsoft.AspNetCore.Builder.WebApplication.Run",
];
/// Outside a request, its loops await a connection, or a connection's next request.
const SERVER: &str = "Microsoft.AspNetCore.Server.Kestrel.";

#[derive(Clone, Copy, PartialEq)]
enum State {
    Busy,
    Idle,
    Hosting,
    /// Under the program's or the framework's handling of a request.
    Serving,
}

impl Metric {
    /// Whether idleness would swamp it.
    pub fn has_idle(self) -> bool {
        matches!(self, Self::Wall | Self::Wait | Self::Await)
    }
}

/// For each stack, whether its part in this metric is idleness.
pub(crate) fn idle_stacks(recording: &Recording, metric: Metric) -> Vec<bool> {
    let categories = Category::of_frames(recording);
    // What each frame makes of a state, if anything.
    let effect =
        |(frame, category): (&flarewalk_recording::Frame, Category)| -> fn(State) -> State {
            let name = frame.name.as_str();
            let is = |starts: &[&str]| starts.iter().any(|it| name.starts_with(it));
            if is(&THREADS) || is(&ACCEPTS) || name == "accept" {
                |_| State::Idle
            } else if is(&HOSTS) {
                |_| State::Hosting
            } else if is(&["System.Threading.ManualResetEventSlim.Wait"]) {
                |state| if state == State::Hosting { State::Idle } else { state }
            } else if is(&[SERVER]) && metric == Metric::Await {
                |state| if state == State::Serving { state } else { State::Idle }
            } else if is(&["Microsoft.AspNetCore."]) {
                |state| if state == State::Idle { State::Serving } else { state }
            } else if matches!(category, Category::Own | Category::Libraries) {
                |state| {
                    if matches!(state, State::Idle | State::Serving) {
                        State::Serving
                    } else {
                        State::Busy
                    }
                }
            } else {
                |state| state
            }
        };
    let effects: Vec<_> = recording.frames.iter().zip(categories).map(effect).collect();
    let profiler = RuntimeWork::Profiler.frame_name();
    let (mut states, mut idle) = (vec![State::Busy], vec![false]);
    for entry in &recording.stacks[1..] {
        let state = effects[entry.frame as usize](states[entry.parent as usize]);
        let is_agents =
            entry.parent == 0 && recording.frames[entry.frame as usize].name == profiler;
        idle.push(state == State::Idle || entry.work() == RuntimeWork::Idle || is_agents);
        states.push(state);
    }
    idle
}
