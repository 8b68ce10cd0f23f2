//! Lock-free sets of non-zero words.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

const LONGEST_PROBE: usize = 4096;

/// The slot from `home` on that holds `key`, ignoring the bits of `flags`, or else an empty one.
pub fn probe(slots: &[AtomicU64], home: usize, key: u64, flags: u64) -> Option<&AtomicU64> {
    (0..LONGEST_PROBE).map(|step| &slots[(home + step) % slots.len()]).find(|slot| {
        let found = slot.load(Relaxed);
        found == 0 || found & !flags == key
    })
}

/// The function addresses that this process has entered.
///
/// An address is its own hash. That costs the fast path nothing, and keeps neighbours in the same
/// pages of the table, the rest of which is never touched.
#[repr(C, align(4096))]
pub struct Seen([AtomicU64; Self::SLOTS]);

impl Seen {
    pub const SLOTS: usize = 1 << 22;
    /// Functions are rarely closer than 16 bytes.
    pub const SHIFT: u32 = 4;

    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; Self::SLOTS])
    }

    pub fn slot(&self, address: u64, flags: u64) -> Option<&AtomicU64> {
        probe(&self.0, (address >> Self::SHIFT) as usize, address, flags)
    }

    /// `zero_pages` has the kernel do it, if that can.
    pub fn clear(&self, zero_pages: fn(&[AtomicU64]) -> bool) {
        if !zero_pages(&self.0) {
            self.0
                .iter()
                .filter(|slot| slot.load(Relaxed) != 0)
                .for_each(|slot| slot.store(0, Relaxed));
        }
    }
}
