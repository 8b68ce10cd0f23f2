//! A thread's registers, followed in the ring by a copy of its stack.

use crate::arch::{self, RED_ZONE, REGISTERS};
use core::ffi::c_void;
use core::ops::Range;

unsafe extern "C" {
    fn memmove(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void;
}

const WORDS: usize = 4 + REGISTERS;
const CODE_BYTES: usize = 32;

/// What made the capture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// The agent's own code, and not a signal.
    #[default]
    Agent,
    CpuTimer,
    PerfEvent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capture {
    pub pc: u64,
    /// The general registers, by DWARF number.
    pub registers: [u64; REGISTERS],
    /// One bit for each register that holds a value.
    pub known: u32,
    pub source: Source,
    /// The thread's CPU clock, in a capture made by a signal.
    pub cpu_ns: u64,
    /// The instructions around `pc`, in a capture made by a signal. They tell an epilogue or a system call.
    pub code: [u8; CODE_BYTES],
}

impl Capture {
    pub const BYTES: usize = WORDS * 8 + CODE_BYTES;

    /// A capture that knows no other register.
    pub fn at(pc: u64, sp: u64) -> Self {
        let mut capture = Self { pc, ..Self::default() };
        capture.set(arch::STACK_POINTER, sp);
        capture
    }

    pub fn set(&mut self, register: usize, value: u64) {
        self.registers[register] = value;
        self.known |= 1 << register;
    }

    pub fn sp(&self) -> u64 {
        self.registers[arch::STACK_POINTER]
    }

    pub fn follows_system_call(&self) -> bool {
        arch::follows_system_call(self)
    }

    /// The address that the copy of the stack starts at.
    pub fn stack_start(&self) -> u64 {
        self.sp().saturating_sub(RED_ZONE)
    }

    pub fn encode(&self, out: &mut [u8; Self::BYTES]) {
        let (words, code) = out.split_at_mut(WORDS * 8);
        let fields = [self.pc, self.known.into(), self.source as u64, self.cpu_ns];
        for (out, word) in
            words.as_chunks_mut().0.iter_mut().zip(fields.iter().chain(&self.registers))
        {
            *out = word.to_le_bytes();
        }
        code.copy_from_slice(&self.code);
    }

    /// Fills `out` with the capture and its stack, and returns the length.
    ///
    /// # Safety
    /// `bounds` are those of the calling thread's stack, and the frame that made the capture is live.
    pub unsafe fn write_with_own_stack(&self, bounds: &Range<u64>, out: &mut [u8]) -> usize {
        let start = self.stack_start();
        match out.split_first_chunk_mut() {
            Some((head, stack))
                if bounds.contains(&start) && start + stack.len() as u64 <= bounds.end =>
            {
                self.encode(head);
                // SAFETY: this is the live part of the calling thread's stack. The C library does the
                // copy, because much of it is uninitialized as far as Rust knows.
                unsafe { memmove(stack.as_mut_ptr().cast(), start as *const _, stack.len()) };
                out.len()
            }
            _ => crate::os::write_capture(self, out),
        }
    }

    /// The capture, and the copy of the stack after it.
    pub fn decode(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (head, stack) = bytes.split_first_chunk::<{ Self::BYTES }>()?;
        let word = |index: usize| u64::from_le_bytes(head.as_chunks().0[index]);
        let capture = Self {
            pc: word(0),
            known: word(1) as u32,
            source: *[Source::Agent, Source::CpuTimer, Source::PerfEvent].get(word(2) as usize)?,
            cpu_ns: word(3),
            registers: core::array::from_fn(|index| word(4 + index)),
            code: *head.last_chunk()?,
        };
        Some((capture, stack))
    }
}
