//! How to leave the frame at one address, in a form that is quick to apply again.
//!
//! The CFA, or canonical frame address, is the caller's stack pointer.

use super::image::Reader;
use crate::arch::epilogue::Frame;
use crate::arch::{CALLEE_SAVED, LINK, PUSHED_BY_CALL, Registers, SIGNAL_FRAME, StackCopy, Step};
use gimli::{
    CfaRule, EvaluationResult, Expression, Location, RegisterRule, UnwindSection, UnwindTableRow,
    Value,
};

/// The column of the return address.
const RETURN: u8 = if let Some(link) = LINK { link } else { Registers::PC };
const RETURN_COLUMN: u16 = RETURN as u16;

pub enum Rule {
    Missing,
    Root,
    Compact(Compact),
    General(Box<General>),
}

/// Nearly every frame: the CFA is a register plus an offset, with what is saved below it.
#[derive(Clone, Copy)]
pub struct Compact {
    base: u8,
    offset: i32,
    /// Where each of [`CALLEE_SAVED`] is, from the CFA; zero if still in its register.
    saved: [i32; CALLEE_SAVED.len()],
    /// The same.
    return_address: i32,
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
    /// A frame that has saved nothing, and has `size` bytes more than the call left it.
    pub fn fixed(size: i32) -> Self {
        Self::Compact(Compact::fixed(size))
    }

    /// Go saves a link register at the bottom of the frame.
    pub fn of_go(size: i32) -> Self {
        let mut rule = Compact::fixed(size);
        rule.return_address = LINK.map_or(rule.return_address, |_| size.saturating_neg());
        Self::Compact(rule)
    }

    /// The frame that the kernel pushes for a signal handler.
    pub fn signal_frame() -> Self {
        let (first, order) = SIGNAL_FRAME;
        let slot = |at: i64| Source::At(Box::new(Source::Register(Registers::SP, first + 8 * at)));
        let registers =
            IntoIterator::into_iter(order).zip(0..).map(|(number, at)| (number, slot(at)));
        // The stack pointer is among the registers.
        let cfa = Source::Register(Registers::SP, 0);
        Self::General(Box::new(General { cfa, registers: registers.collect(), signal: true }))
    }

    pub fn from_row(
        row: &UnwindTableRow<usize>,
        signal: bool,
        section: &impl UnwindSection<Reader>,
    ) -> Option<Self> {
        let is_unsaved = row.register(gimli::Register(RETURN_COLUMN)) == RegisterRule::Undefined;
        if is_unsaved && LINK.is_none() {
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
        let mut registers =
            Vec::from_iter(is_unsaved.then_some((Registers::PC, Source::Register(RETURN, 0))));
        for (register, rule) in row.registers().filter(|(register, _)| register.0 <= RETURN_COLUMN)
        {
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
            registers.push((
                if register.0 == RETURN_COLUMN { Registers::PC } else { register.0 as u8 },
                source,
            ));
        }
        Some(Self::General(Box::new(General { cfa, registers, signal })))
    }

    /// Whether it needs the frame pointer, and that is unknown.
    pub fn lacks_frame_pointer(&self, registers: &Registers) -> bool {
        matches!(self, Self::Compact(rule) if rule.base == Registers::FP)
            && registers.get(Registers::FP).is_none()
    }

    #[inline]
    pub fn apply(&self, registers: &mut Registers, stack: &StackCopy) -> Step {
        match self {
            Self::Missing => Step::NoRule,
            Self::Root => Step::Root,
            Self::Compact(rule) => rule.apply(registers, stack),
            Self::General(rule) => rule.apply(registers, stack).unwrap_or_else(|failure| failure),
        }
    }
}

impl Compact {
    fn fixed(size: i32) -> Self {
        let pushed = PUSHED_BY_CALL as i32;
        Self {
            base: Registers::SP,
            offset: size.saturating_add(pushed),
            saved: Default::default(),
            return_address: -pushed,
        }
    }

    pub fn measured(frame: Frame) -> Option<Self> {
        let place = |place: Option<i64>| place.unwrap_or(0).try_into().ok();
        let frame_pointer = place(frame.frame_pointer)?;
        Some(Self {
            base: frame.base,
            offset: frame.offset.try_into().ok()?,
            saved: CALLEE_SAVED.map(|it| if it == Registers::FP { frame_pointer } else { 0 }),
            return_address: place(frame.return_address)?,
        })
    }

    fn from_row(row: &UnwindTableRow<usize>) -> Option<Self> {
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
        let (mut saved, mut return_address) = ([0; CALLEE_SAVED.len()], 0);
        for (register, rule) in row.registers() {
            let slot = match CALLEE_SAVED.iter().position(|&it| u16::from(it) == register.0) {
                Some(index) => &mut saved[index],
                None if register.0 == RETURN_COLUMN => &mut return_address,
                None if register.0 == u16::from(Registers::SP) => return None,
                None => continue,
            };
            match rule {
                RegisterRule::SameValue => {}
                &RegisterRule::Offset(offset @ ..0) => *slot = offset.try_into().ok()?,
                _ => return None,
            }
        }
        let (base, offset) = (register.0.try_into().ok()?, offset.try_into().ok()?);
        Some(Self { base, offset, saved, return_address })
    }

    /// Where it is, from the CFA. `None` if it is in the link register.
    pub fn return_address(&self) -> Option<i64> {
        (self.return_address != 0).then_some(self.return_address.into())
    }

    #[inline]
    pub fn apply(&self, registers: &mut Registers, stack: &StackCopy) -> Step {
        let (base, offset) = if self.counts_from_sp() && !registers.is_sp_exact {
            // A frame pointer points at its own saved value.
            let saved = CALLEE_SAVED
                .into_iter()
                .zip(self.saved)
                .find(|it| it.0 == Registers::FP && it.1 != 0);
            let Some((_, saved)) = saved else { return Step::NoRule };
            (Registers::FP, -i64::from(saved))
        } else {
            (self.base, self.offset.into())
        };
        match registers.get(base) {
            Some(base) => self.apply_at(base.wrapping_add_signed(offset), registers, stack),
            None => Step::NoRule,
        }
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
        if cfa.saturating_sub(self.return_address().is_some().into()) < registers.sp {
            return Step::NoRule;
        }
        let pc = match self.return_address() {
            Some(offset) => stack.word(cfa.wrapping_add_signed(offset)).ok_or(Step::OutOfStack),
            None => LINK.and_then(|link| registers.get(link)).ok_or(Step::NoRule),
        };
        let pc = match pc {
            Ok(pc) => pc,
            Err(failure) => return failure,
        };
        if pc == 0 {
            return Step::Root;
        }
        for (register, offset) in CALLEE_SAVED.into_iter().zip(self.saved) {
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
        caller.pc = flarewalk_ring::arch::code_address(caller.pc);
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
