//! The registers that unwinding follows.

use flarewalk_ring::arch::{FRAME_POINTER, REGISTERS, STACK_POINTER, code_address};

/// The registers of one frame. The general ones go by DWARF number, and may be unknown.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub pc: u64,
    pub sp: u64,
    /// Otherwise it is the least that it can be, and only the frame pointer tells where the frame is.
    pub is_sp_exact: bool,
    values: [u64; REGISTERS],
    /// One bit for each of `values`.
    known: u32,
}

impl Registers {
    pub const FP: u8 = FRAME_POINTER as u8;
    pub const SP: u8 = STACK_POINTER as u8;
    pub const PC: u8 = REGISTERS as u8;

    /// All other registers are unknown, as they are for a blocked thread.
    pub fn new(pc: u64, sp: u64) -> Self {
        Self { pc, sp, is_sp_exact: true, values: [0; REGISTERS], known: 0 }
    }

    #[inline]
    pub fn get(&self, register: u8) -> Option<u64> {
        match register {
            Self::SP => Some(self.sp),
            Self::PC => Some(self.pc),
            0..Self::PC if self.known & (1 << register) != 0 => {
                Some(self.values[usize::from(register)])
            }
            _ => None,
        }
    }

    /// `sp` and `pc` cannot be made unknown, and other kinds of register are not tracked.
    #[inline]
    pub fn set(&mut self, register: u8, value: Option<u64>) {
        match (register, value) {
            (Self::SP, Some(value)) => self.sp = value,
            (Self::PC, Some(value)) => self.pc = value,
            (0..Self::PC, Some(value)) => {
                self.values[usize::from(register)] = value;
                self.known |= 1 << register;
            }
            (0..Self::PC, None) => self.known &= !(1 << register),
            _ => {}
        }
    }

    /// Moves to the caller, whose scratch registers the call has overwritten.
    #[inline]
    pub fn return_to(&mut self, pc: u64, sp: u64) {
        (self.pc, self.sp, self.is_sp_exact) = (code_address(pc), sp, true);
        self.known &= super::CALLEE_SAVED.iter().fold(0, |mask, register| mask | 1 << register);
    }
}

impl From<&flarewalk_ring::Capture> for Registers {
    fn from(capture: &flarewalk_ring::Capture) -> Self {
        Self {
            values: capture.registers,
            known: capture.known,
            ..Self::new(capture.pc, capture.sp())
        }
    }
}
