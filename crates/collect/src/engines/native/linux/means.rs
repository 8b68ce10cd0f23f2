//! Whether running threads are sampled with perf events or with ptrace.

use super::sampler::Sampler;
use std::cell::OnceCell;

pub struct Means {
    pub rate_hz: u32,
    /// Opened when a thread first needs it. `None` inside if only ptrace is left.
    sampler: OnceCell<Option<Sampler>>,
    pub leave_dotnet: bool,
}

impl Means {
    pub fn new(rate_hz: u32, only_ptrace: bool, leave_dotnet: bool) -> Self {
        let sampler = if only_ptrace { OnceCell::from(None) } else { OnceCell::new() };
        Self { rate_hz, sampler, leave_dotnet }
    }

    pub fn sampler(&mut self) -> Option<&mut Sampler> {
        self.sampler.get_or_init(|| Sampler::open(self.rate_hz).ok());
        self.sampler.get_mut()?.as_mut()
    }

    pub fn opened_mut(&mut self) -> Option<&mut Sampler> {
        self.sampler.get_mut()?.as_mut()
    }

    pub fn opened(&self) -> Option<&Sampler> {
        self.sampler.get()?.as_ref()
    }

    pub fn covers(&self, thread: u32) -> bool {
        self.opened().is_some_and(|sampler| sampler.covers(thread))
    }

    pub fn sees_kernel(&self) -> bool {
        self.opened().is_none_or(Sampler::sees_kernel)
    }

    pub fn period_ns(&self) -> u64 {
        self.opened().map_or(0, Sampler::period_ns)
    }
}
