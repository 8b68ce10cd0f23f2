//! What is kept of a trace until its names are known.

use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::events::{self, Event, MethodCode, id};
use rustc_hash::FxHashMap;

pub(super) struct Header {
    pub started_unix_us: u64,
    pub start_ticks: u64,
    pub ticks_per_second: u64,
    pub pointer_bytes: usize,
    pub pid: u32,
    pub cores: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Provider {
    Runtime,
    /// Lists the code that is loaded when the session ends.
    Rundown,
    Sampler,
    EventPipe,
    /// Samples from the kernel, which `dotnet-trace collect-linux` adds.
    Kernel,
    Other,
}

impl Provider {
    pub(super) fn named(name: &str) -> Self {
        match name {
            events::PROVIDER => Self::Runtime,
            "Microsoft-Windows-DotNETRuntimeRundown" => Self::Rundown,
            "Microsoft-DotNETCore-SampleProfiler" => Self::Sampler,
            "Microsoft-DotNETCore-EventPipe" => Self::EventPipe,
            "Universal.Events" => Self::Kernel,
            _ => Self::Other,
        }
    }
}

const PROCESS_INFO: u32 = 1;
const MODULE_LOAD: u32 = 152;
const MODULE_UNLOAD: u32 = 153;
const RUNDOWN_METHOD_END: u32 = 144;
const RUNDOWN_METHOD_START: u32 = 143;
const RUNDOWN_MODULE_START: u32 = 153;
const RUNDOWN_MODULE_END: u32 = 154;
const SAMPLE_IN_MANAGED_CODE: u32 = 2;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct ThreadKey {
    pub pid: u32,
    pub os_id: u32,
    pub name: String,
}

pub(super) enum What {
    Sample { in_managed_code: bool },
    Runtime(Box<Event>),
}

pub(super) struct Entry {
    pub time_us: u64,
    /// An index into [`Trace::threads`].
    pub thread: u32,
    /// An index into [`Trace::stacks`].
    pub stack: u32,
    pub what: What,
}

/// What a process says of itself, at no particular time.
#[derive(Default)]
pub(super) struct Facts {
    pub command_line: Option<String>,
    pub platform: Option<String>,
    pub module_paths: FxHashMap<u64, String>,
    pub methods: Vec<MethodCode>,
}

pub(super) struct Trace {
    pub header: Header,
    pub threads: Vec<ThreadKey>,
    /// Code addresses, leaf first. The first stack is empty.
    pub stacks: Vec<Vec<u64>>,
    pub entries: Vec<Entry>,
    pub facts: FxHashMap<u32, Facts>,
    pub lost_events: u64,
    pub has_kernel_samples: bool,
}

impl Trace {
    /// Keeps an event if it is of use. One that is too short is of none.
    pub(super) fn add(
        &mut self,
        (provider, event_id): (Provider, u32),
        ticks: u64,
        thread: u32,
        stack: u32,
        payload: &[u8],
    ) -> Option<()> {
        let facts = self.facts.entry(self.threads[thread as usize].pid).or_default();
        let mut bytes = Bytes(payload);
        let what = match (provider, event_id) {
            (Provider::Sampler, _) => {
                What::Sample { in_managed_code: bytes.u32()? == SAMPLE_IN_MANAGED_CODE }
            }
            (Provider::Runtime, MODULE_LOAD | MODULE_UNLOAD)
            | (Provider::Rundown, RUNDOWN_MODULE_START | RUNDOWN_MODULE_END) => {
                let (module, _assembly_and_flags) = (bytes.u64()?, bytes.take(16)?);
                facts.module_paths.insert(module, bytes.utf16()?);
                return Some(());
            }
            (Provider::Rundown, RUNDOWN_METHOD_START | RUNDOWN_METHOD_END) => {
                facts.methods.push(MethodCode::parse(payload)?);
                return Some(());
            }
            (Provider::EventPipe, PROCESS_INFO) => {
                facts.command_line = Some(bytes.utf16()?);
                facts.platform =
                    Some(format!("{} {}", bytes.utf16()?, bytes.utf16()?).to_lowercase());
                return Some(());
            }
            // These hold pointers, and are parsed as 64-bit.
            (
                Provider::Runtime,
                id::ALLOCATION_TICK | id::ALLOCATION_SAMPLED | id::HEAP_HISTORY,
            ) if self.header.pointer_bytes != 8 => {
                return None;
            }
            (Provider::Runtime, _) => What::Runtime(Box::new(Event::parse(event_id, payload)?)),
            _ => {
                self.has_kernel_samples |= provider == Provider::Kernel;
                return None;
            }
        };
        let elapsed = u128::from(ticks.saturating_sub(self.header.start_ticks));
        let time_us =
            (elapsed * 1_000_000 / u128::from(self.header.ticks_per_second)).try_into().ok()?;
        self.entries.push(Entry { time_us, thread, stack, what });
        Some(())
    }
}
