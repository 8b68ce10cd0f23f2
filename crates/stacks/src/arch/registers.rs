//! The registers that unwinding follows.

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
    pub const FP: u8 = 6;
    pub const SP: u8 = 7;
    pub const PC: u8 = 16;
    /// The registers that a call leaves as they were.
    pub const CALLEE_SAVED: [u8; 6] = [Self::RBX, Self::FP, 12, 13, 14, 15];

    /// All other registers are unknown, as they are for a blocked thread.
    pub fn new(pc: u64, sp: u64) -> Self {
        Self { pc, sp, values: [0; 16], known: 0 }
    }

    #[inline]
    pub fn get(&self, register: u8) -> Option<u64> {
        match register {
            Self::SP => Some(self.sp),
            Self::PC => Some(self.pc),
            0..16 if self.known & (1 << register) != 0 => Some(self.values[usize::from(register)]),
            _ => None,
        }
    }

    /// `sp` and `pc` cannot be made unknown, and other kinds of register are not tracked.
    #[inline]
    pub fn set(&mut self, register: u8, value: Option<u64>) {
        match (register, value) {
            (Self::SP, Some(value)) => self.sp = value,
            (Self::PC, Some(value)) => self.pc = value,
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
