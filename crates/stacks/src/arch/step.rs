//! What every kind of frame is unwound with, besides registers.

/// A thread's stack, from `sp` or from up to 128 bytes of red zone below it.
#[derive(Clone, Copy)]
pub struct StackCopy<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

impl StackCopy<'_> {
    #[inline]
    pub fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        self.bytes.get(offset..)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    /// A word that may be a return address, without its signature.
    #[inline]
    pub fn code_address(&self, address: u64) -> Option<u64> {
        self.word(address).map(flarewalk_ring::arch::code_address)
    }
}

/// What came of unwinding one frame. Only `Caller` and `Interrupted` change the registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The registers are the caller's, and `pc` is a return address.
    Caller,
    /// A signal frame was crossed: `pc` is exact, and `sp` may be on another stack.
    Interrupted,
    /// This was the thread's first frame.
    Root,
    /// Nothing says how to leave this frame.
    NoRule,
    /// The caller lies beyond the copy.
    OutOfStack,
}
