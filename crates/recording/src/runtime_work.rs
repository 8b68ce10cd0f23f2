//! What the runtime's own code was doing.
//!
//! The numbers are the file format. Add numbers; never change or reuse one.

use prost::Enumeration;

/// A recorder notes it on the function through which managed code entered the runtime, if it can
/// tell. Once a recording is interpreted, every entry of the runtime's has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
pub enum RuntimeWork {
    None = 0,
    Other = 1,
    Allocation = 2,
    /// With the binding of a method or a field at its first use.
    TypeLoading = 3,
    ExceptionDispatch = 4,
    LockSpin = 5,
    /// The counters that instrumented code keeps for its next compilation.
    JitProbes = 6,
    Jit = 7,
    Gc = 8,
    /// A thread is held while another collects.
    GcWait = 9,
    SpinWait = 10,
    Reflection = 11,
    MemoryCopy = 12,
    ThreadStart = 13,
    StartUp = 14,
    /// A thread of the runtime's waits for something to do.
    Idle = 15,
    Profiler = 16,
}

impl RuntimeWork {
    pub fn all() -> impl Iterator<Item = Self> {
        (1..).map_while(|number| Self::try_from(number).ok())
    }

    /// The name of the frame that stands for it.
    pub fn frame_name(self) -> &'static str {
        match self {
            Self::None | Self::Other => "[runtime]",
            Self::Allocation => "[allocation]",
            Self::TypeLoading => "[type loading]",
            Self::ExceptionDispatch => "[exception dispatch]",
            Self::LockSpin => "[lock spin]",
            Self::JitProbes => "[JIT probes]",
            Self::Jit => "[JIT]",
            Self::Gc => "[GC]",
            Self::GcWait => "[waiting for GC]",
            Self::SpinWait => "[spin wait]",
            Self::Reflection => "[reflection]",
            Self::MemoryCopy => "[memory copy]",
            Self::ThreadStart => "[thread start]",
            Self::StartUp => "[start-up and exit]",
            Self::Idle => "[idle]",
            Self::Profiler => "[profiler]",
        }
    }
}
