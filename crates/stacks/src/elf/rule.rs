//! How to leave the frame at one address, in a form that is quick to apply again.
//!
//! The CFA, or canonical frame address, is the caller's stack pointer.

use super::image::Reader;
use crate::arch::{Registers, StackCopy, Step};
use gimli::{
    CfaRule, EvaluationResult, Expression, Location, RegisterRule, UnwindSection, UnwindTableRow,
    Value, X86_64,
};

pub enum Rule {
    Missing,
    Root,
    Compact(Compact),
    General(Box<General>),
}

/// Nearly every frame: the CFA is a register plus an offset, with the return address below it.
#[derive(Clone, Copy)]
pub struct Compact {
    base: u8,
    offset: i32,
    /// Where each of [`Registers::CALLEE_SAVED`] is, from the CFA; zero if still in its register.
    saved: [i16; 6],
}

/// Signal frames, PLT entries, realigned stacks and hand-written code.
pub struct General {
    cfa: Source,
    registers: Vec<(u8, Source)>,
    signal: bool,
}

/// Where a value of the caller's is.
enum Source {
    Unknown,
    Register(u8, i64),
    Cfa(i64),
    Computed(Expression<Reader>),
    /// In the stack, at this address.
    At(Box<Source>),
}

impl Rule {
    /// A frame of `size` bytes, counting the return address, that has saved nothing.
    pub fn fixed(size: i32) -> Self {
        Self::Compact(Compact { base: Registers::SP, offset: size, saved: [0; 6] })
    }

    /// The frame that the kernel pushes for a signal handler, with sp at its `ucontext_t`.
    pub fn signal_frame() -> Self {
        const FIRST_REGISTER: i64 = 40;
        const ORDER: [u8; 17] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16];
        let slot = |index: i64| {
            Source::At(Box::new(Source::Register(Registers::SP, FIRST_REGISTER + 8 * index)))
        };
        let registers = ORDER.into_iter().zip(0..).map(|(number, at)| (number, slot(at))).collect();
        Self::General(Box::new(General { cfa: slot(15), registers, signal: true }))
    }

    pub fn from_row(
        row: &UnwindTableRow<usize>,
        signal: bool,
        section: &impl UnwindSection<Reader>,
    ) -> Option<Self> {
        if row.register(X86_64::RA) == RegisterRule::Undefined {
            return Some(Self::Root);
        }
        if let Some(compact) = Compact::from_row(row).filter(|_| !signal) {
            return Some(Self::Compact(compact));
        }
        let cfa = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Source::Register(register.0.try_into().ok()?, *offset)
            }
            CfaRule::Expression(expression) => Source::Computed(expression.get(section).ok()?),
        };
        let mut registers = Vec::new();
        for (register, rule) in row.registers().filter(|(register, _)| *register <= X86_64::RA) {
            let source = match rule {
                RegisterRule::SameValue => Source::Register(register.0 as u8, 0),
                RegisterRule::Register(other) => Source::Register(other.0.try_into().ok()?, 0),
                RegisterRule::Offset(offset) => Source::At(Box::new(Source::Cfa(*offset))),
                RegisterRule::ValOffset(offset) => Source::Cfa(*offset),
                RegisterRule::Expression(expression) => {
                    Source::At(Box::new(Source::Computed(expression.get(section).ok()?)))
                }
                RegisterRule::ValExpression(expression) => {
                    Source::Computed(expression.get(section).ok()?)
                }
                _ => Source::Unknown,
            };
            registers.push((register.0 as u8, source));
        }
        Some(Self::General(Box::new(General { cfa, registers, signal })))
    }

    /// This rule, if all that keeps it from applying is that rbp is unknown.
    #[inline]
    pub fn lacking_rbp(&self, registers: &Registers) -> Option<Compact> {
        match self {
            Self::Compact(rule) if rule.base == Registers::FP => {
                registers.get(Registers::FP).is_none().then_some(*rule)
            }
            _ => None,
        }
    }

    #[inline]
    pub fn apply(&self, registers: &mut Registers, stack: &StackCopy) -> Step {
        match self {
            Self::Missing => Step::NoRule,
            Self::Root => Step::Root,
            Self::Compact(rule) => match registers.get(rule.base) {
                Some(base) => {
                    rule.apply_at(base.wrapping_add_signed(rule.offset.into()), registers, stack)
                }
                None => Step::NoRule,
            },
            Self::General(rule) => rule.apply(registers, stack).unwrap_or_else(|failure| failure),
        }
    }
}

impl Compact {
    fn from_row(row: &UnwindTableRow<usize>) -> Option<Self> {
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
        let mut saved = [0; 6];
        for (register, rule) in row.registers() {
            let slot = Registers::CALLEE_SAVED.iter().position(|&r| u16::from(r) == register.0);
            match (slot, rule) {
                (Some(_), RegisterRule::SameValue) => {}
                (Some(slot), &RegisterRule::Offset(offset @ ..0)) => {
                    saved[slot] = offset.try_into().ok()?;
                }
                (None, RegisterRule::Offset(-8)) if *register == X86_64::RA => {}
                _ => return None,
            }
        }
        Some(Self { base: register.0.try_into().ok()?, offset: offset.try_into().ok()?, saved })
    }

    /// How far the CFA is above the register that it is counted from.
    pub fn offset(&self) -> u64 {
        self.offset.max(0) as u64
    }

    pub fn counts_from_sp(&self) -> bool {
        self.base == Registers::SP
    }

    /// The same frame, with its CFA and its return address one word lower.
    pub fn one_word_smaller(self) -> Self {
        let saved = self.saved.map(|offset| if offset == 0 { 0 } else { offset.saturating_add(8) });
        Self { offset: self.offset.saturating_sub(8), saved, ..self }
    }

    /// The least that the frame can measure, given what is saved in it.
    pub fn saved_size(&self) -> u64 {
        self.saved.iter().map(|offset| offset.unsigned_abs()).max().unwrap_or(0).into()
    }

    #[inline]
    pub fn apply_at(&self, cfa: u64, registers: &mut Registers, stack: &StackCopy) -> Step {
        if cfa <= registers.sp {
            return Step::NoRule;
        }
        let Some(pc) = stack.word(cfa.wrapping_sub(8)) else { return Step::OutOfStack };
        if pc == 0 {
            return Step::Root;
        }
        for (register, offset) in Registers::CALLEE_SAVED.into_iter().zip(self.saved) {
            // An epilogue's rule still names slots that it has popped, and that may be below the
            // copy. The register then holds the caller's value already.
            if offset != 0
                && let Some(value) = stack.word(cfa.wrapping_add_signed(offset.into()))
            {
                registers.set(register, Some(value));
            }
        }
        registers.return_to(pc, cfa);
        Step::Caller
    }
}

impl General {
    fn apply(&self, registers: &mut Registers, stack: &StackCopy) -> Result<Step, Step> {
        let cfa = self.cfa.value(None, registers, stack)?;
        let mut caller = *registers;
        caller.return_to(0, cfa);
        for (register, source) in &self.registers {
            let value = source.value(Some(cfa), registers, stack);
            caller
                .set(*register, if *register == Registers::PC { Some(value?) } else { value.ok() });
        }
        if !self.signal && caller.pc == 0 {
            return Ok(Step::Root);
        }
        // Only a signal handler can run on another stack. `vfork` keeps its return address in a
        // register, so its frame is empty.
        if !self.signal
            && (caller.sp < registers.sp || caller.pc == registers.pc && caller.sp == registers.sp)
        {
            return Err(Step::NoRule);
        }
        *registers = caller;
        Ok(if self.signal { Step::Interrupted } else { Step::Caller })
    }
}

impl Source {
    fn value(
        &self,
        cfa: Option<u64>,
        registers: &Registers,
        stack: &StackCopy,
    ) -> Result<u64, Step> {
        match self {
            Self::Unknown => Err(Step::NoRule),
            Self::Register(register, offset) => {
                Ok(registers.get(*register).ok_or(Step::NoRule)?.wrapping_add_signed(*offset))
            }
            Self::Cfa(offset) => Ok(cfa.ok_or(Step::NoRule)?.wrapping_add_signed(*offset)),
            Self::Computed(expression) => evaluate(expression, cfa, registers, stack),
            Self::At(address) => {
                stack.word(address.value(cfa, registers, stack)?).ok_or(Step::OutOfStack)
            }
        }
    }
}

fn evaluate(
    expression: &Expression<Reader>,
    cfa: Option<u64>,
    registers: &Registers,
    stack: &StackCopy,
) -> Result<u64, Step> {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = expression.clone().evaluation(encoding);
    evaluation.set_max_iterations(1000);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut progress = evaluation.evaluate();
    loop {
        progress = match progress.map_err(|_| Step::NoRule)? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresRegister { register, .. } => {
                let value = register.0.try_into().ok().and_then(|number| registers.get(number));
                evaluation.resume_with_register(Value::Generic(value.ok_or(Step::NoRule)?))
            }
            EvaluationResult::RequiresMemory { address, size: 8, .. } => evaluation
                .resume_with_memory(Value::Generic(stack.word(address).ok_or(Step::OutOfStack)?)),
            _ => return Err(Step::NoRule),
        };
    }
    match evaluation.as_result().first().map(|piece| &piece.location) {
        Some(Location::Address { address }) => Ok(*address),
        _ => Err(Step::NoRule),
    }
}
