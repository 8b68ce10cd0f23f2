//! Leaves one frame of an ELF file's code: by its description, or else by what the code shows.

use super::frame_size::FrameSize;
use super::rule::{Compact, Rule};
use super::{Elf, bare, leaf};
use crate::arch::hijack::ELF_PROLOGUE;
use crate::arch::instructions::{LONGEST_CALL, calls_ending_at};
use crate::arch::{LINK, Registers, StackCopy, Step, epilogue};
use crate::binary::Binary;
use flarewalk_ring::arch::SMALLEST_PAGE;

const READ_BYTES: u64 = 1024;

type IsCode<'a> = &'a dyn Fn(u64) -> bool;

impl Elf {
    /// Unwinds one frame. For a return address, `address` is that of the byte before it.
    /// `is_code` tells whether a run-time address lies in any known code.
    pub fn step(
        &mut self,
        address: u64,
        registers: &mut Registers,
        stack: &StackCopy,
        is_code: IsCode,
    ) -> Step {
        // A bias is whole pages, which tells it apart from the one byte taken off a return address.
        let bias = registers.pc.wrapping_sub(address) & !(SMALLEST_PAGE - 1);
        let pc = registers.pc.wrapping_sub(bias);
        let rule = match self.rules.get(&address) {
            Some(rule) => rule,
            None => {
                let rule = self.find_rule(address, pc);
                self.rules.entry(address).or_insert(rule)
            }
        };
        match rule.apply(registers, stack) {
            Step::NoRule => {}
            step => return step,
        }
        let described = match rule {
            Rule::Missing => None,
            Rule::Compact(compact) => Some(*compact),
            Rule::Root | Rule::General(_) => return Step::NoRule,
        };
        let lacks_frame_pointer = rule.lacks_frame_pointer(registers);
        let is_chained =
            registers.get(Registers::FP).is_some() && self.has_frame_pointer(address) == Some(true);
        // A function may keep its stack pointer in that register only to point at a local.
        let measured =
            self.by_epilogue(address, pc).filter(|it| it.counts_from_sp() || !is_chained);
        let mut caller = *registers;
        if measured.is_some_and(|it| it.apply(&mut caller, stack) == Step::Caller)
            && is_code(caller.pc)
        {
            *registers = caller;
            return Step::Caller;
        }
        let Some(rule) = described.or(measured) else {
            // A first frame may be chained too, but to nothing, or to the stack of the thread's parent.
            let next_frame = registers.get(Registers::FP).and_then(|fp| stack.word(fp));
            let goes_on = is_chained && next_frame.is_none_or(|next| stack.word(next).is_some());
            let is_root = pc != address && !goes_on && bare::hands_on_result(&self.image, pc);
            return if is_root { Step::Root } else { Step::NoRule };
        };
        if described.is_some() && lacks_frame_pointer {
            return self.by_frame_size(address, bias, rule, registers, stack, is_code);
        }
        let mut rules = [described, measured].into_iter().flatten();
        let leaf = rules.find(|rule| pc == address && rule.return_address().is_none());
        match leaf.and_then(|rule| self.leaf_caller(address, bias, rule, registers, stack, is_code))
        {
            Some(caller) => {
                *registers = caller;
                Step::Caller
            }
            None => Step::NoRule,
        }
    }

    fn find_rule(&self, address: u64, pc: u64) -> Rule {
        if bare::is_sigreturn(&self.image, pc) {
            return Rule::signal_frame();
        }
        // Only Go's own table tells where its stacks start.
        let of_go = self.go().and_then(|go| go.rule(address));
        match of_go.or_else(|| self.in_tables(|cfi| cfi.rule(address))) {
            // It has made a call, and so has lost the return address that it did not save.
            Some(Rule::Compact(rule)) if pc != address && rule.return_address().is_none() => {
                Rule::Root
            }
            Some(Rule::Compact(rule))
                if rule.counts_from_sp() && self.is_hijack_landing(address) =>
            {
                Rule::Compact(rule.one_word_smaller())
            }
            Some(rule) => rule,
            None => bare::rule(&self.image, pc),
        }
    }

    /// Not in a runtime that has corrected its unwind data.
    fn is_hijack_landing(&self, address: u64) -> bool {
        ELF_PROLOGUE.zip(self.function_range_start(address)).is_some_and(|(prologue, start)| {
            let after_push = || self.in_tables(|cfi| cfi.rule(start.wrapping_add(1)));
            self.image.loaded(start, prologue.len() as u64).as_deref() == Some(prologue)
                && matches!(after_push(), Some(Rule::Compact(rule)) if rule.offset() == 16)
        })
    }

    pub(super) fn by_epilogue(&mut self, address: u64, pc: u64) -> Option<Compact> {
        let read = |at| Some(self.image.loaded(at, READ_BYTES)?.to_vec());
        let measure = || Compact::measured(epilogue::measure(pc, pc != address, read)?);
        *self.epilogues.entry(address).or_insert_with(measure)
    }

    fn by_frame_size(
        &mut self,
        address: u64,
        bias: u64,
        rule: Compact,
        registers: &mut Registers,
        stack: &StackCopy,
        is_code: IsCode,
    ) -> Step {
        if !self.frame_sizes.contains_key(&address) {
            let function = self.in_tables(|cfi| cfi.frame_pointer_function(address));
            let size = function.map(|function| FrameSize::measure(&self.image, &function));
            self.frame_sizes.insert(address, size);
        }
        let Some(size) = &self.frame_sizes[&address] else { return Step::NoRule };
        match size.find_cfa(&self.image, bias, &rule, registers.sp, stack, is_code) {
            Some(cfa) => rule.apply_at(cfa, registers, stack),
            None => Step::OutOfStack,
        }
    }

    /// The only caller that a leaf has, or the one that its own caller is seen to have called.
    fn leaf_caller(
        &mut self,
        pc: u64,
        bias: u64,
        rule: Compact,
        registers: &Registers,
        stack: &StackCopy,
        is_code: IsCode,
    ) -> Option<Registers> {
        let link = LINK.filter(|&link| registers.get(link).is_none())?;
        if !self.leaf_callers.contains_key(&pc) {
            let is_exported = self.symbol(pc).is_some_and(|name| self.exports(&name));
            let find = || leaf::callers(&self.image, pc, self.function_range_start(pc));
            let callers = (!is_exported).then(find).flatten().unwrap_or_default();
            self.leaf_callers.insert(pc, callers);
        }
        let callers = self.leaf_callers[&pc].clone();
        callers.iter().find_map(|&end| {
            let mut caller = *registers;
            caller.set(link, Some(end.wrapping_add(bias)));
            (rule.apply(&mut caller, stack) == Step::Caller).then_some(())?;
            if callers.len() == 1 {
                return Some(caller);
            }
            let mut outer = caller;
            (Elf::step(self, end - 1, &mut outer, stack, is_code) == Step::Caller).then_some(())?;
            let (back, start) = (outer.pc.wrapping_sub(bias), self.function_range_start(end - 1)?);
            let code =
                self.image.loaded(back.checked_sub(LONGEST_CALL as u64)?, LONGEST_CALL as u64)?;
            calls_ending_at(&code, back).any(|target| target == start).then_some(caller)
        })
    }
}
