//! Finds the lock that a thread has waited for since before the recording, when no event told of it.
//!
//! The runtime's frames keep the lock's address. From .NET 8 on, a monitor and a `System.Threading.Lock`
//! both have their owner's OS thread id 16 bytes in, and a word of state that counts their waiters.

use crate::address_space::AddressSpace;
use crate::arch::StackCopy;
use flarewalk_recording::{Builder, FrameKind, Origin, StackId};
use rustc_hash::FxHashSet;

const SEARCHED_BYTES: usize = 8 << 10;
const OWNER: usize = 4;

#[derive(Clone, Copy)]
enum Kind {
    Monitor,
    Lock,
}

fn kind(out: &Builder, stack: StackId) -> Option<Kind> {
    let name = |frame| out.frame_at(frame).name.as_str();
    let frames: Vec<_> = out.walk(stack).take(32).map(|entry| entry.frame).collect();
    let has = |start| frames.iter().any(|&frame| name(frame).starts_with(start));
    let first = frames.iter().position(|&it| out.frame_at(it).kind() == FrameKind::Managed)?;
    // On .NET 8 a method calls the runtime itself to enter a monitor.
    let calls_runtime = !name(frames[first]).starts_with("System.Threading.")
        && out.origin_of(frames[first.checked_sub(1)?]) == Some(Origin::Runtime);
    let enters = ["System.Threading.Monitor.Enter", "System.Threading.Monitor.TryEnter"];
    if has("System.Threading.Lock.TryEnterSlow(") {
        Some(Kind::Lock)
    } else {
        (calls_runtime || enters.into_iter().any(has)).then_some(Kind::Monitor)
    }
}

impl AddressSpace {
    /// The address of the lock, and the OS's id of its owner, which must pass `is_other_thread`.
    pub fn awaited_lock(
        &self,
        out: &Builder,
        stack: StackId,
        copy: StackCopy,
        is_other_thread: impl Fn(u32) -> bool,
    ) -> Option<(u64, u32)> {
        let (state_at, recursion_at) = match kind(out, stack)? {
            Kind::Monitor => (0, 1),
            Kind::Lock => (5, 6),
        };
        let own_stack = copy.start..copy.start.saturating_add(copy.bytes.len() as u64);
        let words = copy.bytes[..copy.bytes.len().min(SEARCHED_BYTES)].as_chunks().0.iter();
        let mut seen = FxHashSet::default();
        let mut addresses = words.map(|&word| u64::from_le_bytes(word)).filter(|&word| {
            word.is_multiple_of(8)
                && (1 << 20..crate::arch::USER_ADDRESS_END).contains(&word)
                && !own_stack.contains(&word)
                && seen.insert(word)
        });
        addresses.find_map(|address| {
            let bytes: [u8; 28] = self.read(address)?;
            let field = |at: usize| u32::from_le_bytes(bytes.as_chunks().0[at]);
            let is_awaited =
                field(state_at) & 1 == 1 && (1..1 << 16).contains(&(field(state_at) >> 6));
            (is_awaited && field(recursion_at) < 1 << 10 && is_other_thread(field(OWNER)))
                .then(|| (address, field(OWNER)))
        })
    }
}
