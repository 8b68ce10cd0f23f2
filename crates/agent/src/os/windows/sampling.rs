//! Windows has no signal to send, so there is nothing to start: each poll of a thread is a sample.

use flarewalk_protocol::Sampler;

pub struct Sampling {
    rate_hz: u32,
}

pub struct ThreadSampler;

impl Sampling {
    pub fn new(wanted_hz: u32, _: flarewalk_protocol::Terms) -> Result<Self, String> {
        Ok(Self { rate_hz: wanted_hz.clamp(1, crate::os::MAX_ROUND_HZ) })
    }

    pub fn method(&self) -> (Sampler, u32, Option<i32>) {
        (Sampler::Suspend, self.rate_hz, None)
    }

    pub fn start(&self, _thread: u32) -> ThreadSampler {
        ThreadSampler
    }

    pub fn leave_a_taken_signal(&self) -> bool {
        false
    }

    pub fn stop(&self) {}
}

pub fn fault_handled() -> bool {
    false
}

pub fn release_signal() {}

pub fn with_large_signal_stack<T>(work: impl FnOnce() -> T) -> T {
    work()
}
