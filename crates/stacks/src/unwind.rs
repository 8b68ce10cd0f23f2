//! What every kind of frame is unwound with: registers, a copy of the stack, and an outcome.

/// The x86-64 registers of one frame. The general ones go by DWARF number, and may be unknown.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub pc: u64,
    pub sp: u64,
    values: [u64; 16],
    /// One bit for each of `values`.
    known: u16,
}

impl Registers {
    pub const RBX: u8 = 3;
    pub const RBP: u8 = 6;
    pub const RSP: u8 = 7;
    pub const RIP: u8 = 16;
    /// The registers that a call leaves as they were.
    pub const CALLEE_SAVED: [u8; 6] = [Self::RBX, Self::RBP, 12, 13, 14, 15];

    /// All other registers are unknown, as they are for a blocked thread.
    pub fn new(pc: u64, sp: u64) -> Self {
        Self { pc, sp, values: [0; 16], known: 0 }
    }

    #[inline]
    pub fn get(&self, register: u8) -> Option<u64> {
        match register {
            Self::RSP => Some(self.sp),
            Self::RIP => Some(self.pc),
            0..16 if self.known & (1 << register) != 0 => Some(self.values[usize::from(register)]),
            _ => None,
        }
    }

    /// `sp` and `pc` cannot be made unknown, and other kinds of register are not tracked.
    #[inline]
    pub fn set(&mut self, register: u8, value: Option<u64>) {
        match (register, value) {
            (Self::RSP, Some(value)) => self.sp = value,
            (Self::RIP, Some(value)) => self.pc = value,
            (0..16, Some(value)) => {
                self.values[usize::from(register)] = value;
                self.known |= 1 << register;
            }
            (0..16, None) => self.known &= !(1 << register),
            _ => {}
        }
    }

    /// Moves to the caller, whose scratch registers the call has overwritten.
    #[inline]
    pub fn return_to(&mut self, pc: u64, sp: u64) {
        self.pc = pc;
        self.sp = sp;
        self.known &= Self::CALLEE_SAVED.iter().fold(0, |mask, register| mask | 1 << register);
    }
}

impl From<&flarewalk_ring::Capture> for Registers {
    fn from(capture: &flarewalk_ring::Capture) -> Self {
        Self { pc: capture.pc, sp: capture.sp(), values: capture.registers, known: capture.known }
    }
}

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
