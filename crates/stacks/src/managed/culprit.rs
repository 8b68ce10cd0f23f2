//! Corrects the JIT's mappings from the IL.
//!
//! A mapping tells where a statement starts. Optimized code has none for many statements, and none
//! for the way back from an inlined method, so a stretch runs on into what follows. In `Use(Make())`
//! the call of `Use` would pass for one by `Make`. But the IL tells who calls or allocates what.

use super::il::Step;
use super::modules::Assemblies;
use crate::arch::code::Call;
use crate::arch::instructions::calls;
use crate::deed::Deed;
use flarewalk_clr::names::MethodId;
use flarewalk_protocol::{Code, Mapping, Method, SourceMap};
use std::cmp::Ordering;
use std::rc::Rc;

/// The compiled method, or one that is inlined into it.
struct Scope<'a> {
    code: &'a Code,
    /// As in [`Mapping::inlinee`].
    number: u32,
    method: &'a MethodId,
    steps: Rc<[Step]>,
}

impl Scope<'_> {
    /// The steps from an IL offset up to the next that has a mapping.
    fn stretch(&self, from: u32) -> &[Step] {
        let mappings = self.code.map.mappings.iter().filter(|it| it.inlinee == self.number);
        let end = mappings.filter_map(|it| it.il).filter(|&il| il > from).min().unwrap_or(u32::MAX);
        let before = |il| self.steps.partition_point(|step| step.offset < il);
        &self.steps[before(from)..before(end)]
    }

    fn at(&self, il: Option<u32>) -> Mapping {
        Mapping { offset: 0, il, inlinee: self.number }
    }
}

/// The offsets of the steps that do exactly this or, if there are none, that may.
fn doing(steps: &[Step], deed: Deed) -> Vec<u32> {
    let is_exact = steps.iter().any(|step| step.deed == deed);
    let does = |step: &&Step| if is_exact { step.deed == deed } else { step.deed.may_be(deed) };
    steps.iter().filter(does).map(|step| step.offset).collect()
}

fn first(steps: &[Step], deed: Deed) -> Option<u32> {
    doing(steps, deed).first().copied()
}

/// One of the calls between two mappings that do the same.
#[derive(Clone, Copy)]
struct Ranked {
    index: usize,
    count: usize,
    is_direct: bool,
}

fn among_its_like(code: &Code, offset: u32, deed: Deed) -> Option<Ranked> {
    let SourceMap { mappings, instructions, .. } = &code.map;
    let (before, after) = mappings.split_at(mappings.partition_point(|it| it.offset <= offset));
    let start = before.last().map_or(0, |it| it.offset as usize);
    let end = after.first().map_or(instructions.len(), |it| it.offset as usize);
    let calls: Vec<_> = calls(instructions.get(start..end)?, start as u64).collect();
    let own = calls.iter().find(|call| call.end == u64::from(offset) + 1)?;
    let is_alike = |call: &&Call| {
        if deed.is_call() { call.target == own.target } else { call.constant == own.constant }
    };
    let alike = || calls.iter().filter(is_alike);
    let index = alike().position(|call| call.end == own.end)?;
    Some(Ranked { index, count: alike().count(), is_direct: own.target != 0 })
}

impl Assemblies {
    fn scope<'a>(&self, code: &'a Code, number: u32) -> Option<Scope<'a>> {
        let method = match (&code.method, number.checked_sub(1)) {
            (_, Some(index)) => &code.map.inlinees.get(index as usize)?.method,
            (Method::Defined(method), None) => method,
            (Method::Named { .. }, None) => return None,
        };
        Some(Scope { code, number, method, steps: self.steps(method)? })
    }

    /// Whether the code at a mapping does nothing but enter a monitor, which leaves no frame.
    pub(super) fn enters_monitor(&self, code: &Code, at: Mapping) -> bool {
        let scope = self.scope(code, at.inlinee).zip(at.il);
        scope.is_some_and(|(scope, il)| {
            matches!(scope.stretch(il), [Step { deed: Deed::Locks, .. }])
        })
    }

    /// Where the code at a mapping came from, given that it does this. `None` if the mapping stands.
    pub(super) fn culprit(&self, code: &Code, at: Mapping, deed: Deed) -> Option<Mapping> {
        if let Deed::MayMake(made) = deed {
            let mut scopes =
                [at.inlinee, 0].into_iter().filter_map(|number| self.scope(code, number));
            return scopes.find_map(|scope| {
                let makes = doing(&scope.steps, Deed::Makes(made));
                (!makes.is_empty()).then(|| self.one_line(&scope, makes))
            });
        }
        // The first statements may have no mapping either, and then pass for the prologue.
        let is_early = code.map.mappings.first().is_some_and(|first| at.offset < first.offset);
        let may_do = |step: &Step| step.deed.may_be(deed) || step.deed.is_call() && deed.is_call();
        let early =
            self.scope(code, 0).filter(|root| is_early && root.stretch(0).iter().any(may_do));
        let (scope, il) = match early {
            Some(root) => (root, Some(0)),
            None => (self.scope(code, at.inlinee)?, at.il),
        };
        let stretch = il.map_or(&[][..], |il| scope.stretch(il));
        let call = among_its_like(code, at.offset, deed);
        let here = doing(stretch, deed);
        if !here.is_empty() {
            let is_counted = |Ranked { index, count, is_direct }| match count.cmp(&here.len()) {
                Ordering::Equal => true,
                Ordering::Greater => false,
                // A P/Invoke goes through a register, as a virtual call before it would.
                Ordering::Less if deed == Deed::CallsNative => {
                    let mut before = stretch.iter().filter(|step| step.offset < here[index]);
                    !is_direct
                        && before.all(|step| !step.deed.is_call() || here.contains(&step.offset))
                }
                // Later ones may have been inlined, with mappings of their own.
                Ordering::Less => is_direct && deed.is_call(),
            };
            return Some(match call {
                Some(call) if is_counted(call) => scope.at(Some(here[call.index])),
                _ => self.one_line(&scope, here),
            });
        }
        let elsewhere = doing(&scope.steps, deed);
        if let Some(taker) = elsewhere.is_empty().then(|| self.taker(&scope, deed)).flatten() {
            return Some(taker);
        }
        // A callee may be a delegate's, be inlined without a trace, or have ended in a jump.
        let delegates = doing(stretch, Deed::CallsDelegate);
        let is_indirect =
            matches!(deed, Deed::Calls(_)) && call.is_some_and(|call| !call.is_direct);
        let others = stretch.iter().filter(|step| step.deed.is_call() || step.deed == Deed::Throws);
        let suspects = match Vec::from_iter(others.map(|step| step.offset)) {
            _ if is_indirect && !delegates.is_empty() => delegates,
            others if others.is_empty() => elsewhere,
            // The runtime throws, and allocates, at instructions that are no steps.
            _ if !deed.is_call() => return None,
            others => others,
        };
        (!suspects.is_empty()).then(|| self.one_line(&scope, suspects))
    }

    /// The step of a caller that takes the result of an inlined method.
    fn taker(&self, inner: &Scope, deed: Deed) -> Option<Mapping> {
        let mut number = inner.number;
        loop {
            let (outer, sites) = self.call_sites(inner.code, number)?;
            let after = |wanted| {
                let found = sites.iter().filter_map(|&site| {
                    let stretch = outer.stretch(site);
                    first(&stretch[stretch.partition_point(|step| step.offset == site)..], wanted)
                });
                Some(found.collect::<Vec<_>>()).filter(|found| !found.is_empty())
            };
            // A delegate can lead to any method.
            let unnamed = || after(Deed::CallsDelegate).filter(|_| matches!(deed, Deed::Calls(_)));
            // The method that takes the result may be inlined too, with no mapping for its start.
            let inlined = || {
                let all = (1..).zip(&inner.code.map.inlinees);
                let mut siblings =
                    all.filter(|(at, it)| *at != number && it.parent == outer.number);
                siblings.find_map(|(at, it)| {
                    after(self.deed_of_calling(it.method.module, it.method.token)?)?;
                    let taker = self.scope(inner.code, at)?;
                    let offsets = doing(taker.stretch(0), deed);
                    (!offsets.is_empty()).then(|| self.one_line(&taker, offsets))
                })
            };
            if let Some(offsets) = after(deed).or_else(unnamed) {
                return Some(self.one_line(&outer, offsets));
            } else if let Some(found) = inlined() {
                return Some(found);
            } else if first(&outer.steps, deed).is_some() {
                return None;
            }
            number = outer.number;
        }
    }

    /// An IL offset on the line from which a method was inlined.
    pub(super) fn call_of(&self, code: &Code, inlinee: u32) -> Option<u32> {
        self.call_sites(code, inlinee).and_then(|(caller, sites)| self.one_line(&caller, sites).il)
    }

    /// The caller of an inlined method, and the IL offsets from which it may have been inlined.
    /// The runtime's word counts only if there is such a call, as .NET 10 gives garbage.
    fn call_sites<'a>(&self, code: &'a Code, number: u32) -> Option<(Scope<'a>, Vec<u32>)> {
        let SourceMap { inlinees, mappings, .. } = &code.map;
        let inlinee = |number: u32| inlinees.get(number.checked_sub(1)? as usize);
        let callee = inlinee(number).filter(|callee| callee.parent < number)?;
        let caller = self.scope(code, callee.parent)?;
        let call = self.deed_of_calling(callee.method.module, callee.method.token)?;
        let is_call = |deed| deed == call || deed == Deed::Locks && call == Deed::calls("Enter");
        let is_told = |step: &Step| {
            step.offset == callee.call && (is_call(step.deed) || step.deed == Deed::CallsDelegate)
        };
        if caller.steps.iter().any(is_told) {
            return Some((caller, vec![callee.call]));
        }
        let calls = |steps: &[Step]| {
            Vec::from_iter(steps.iter().filter(|step| is_call(step.deed)).map(|step| step.offset))
        };
        // Its code follows that of the statement which calls it, unless that has inlined a namesake.
        let child_of_caller = |number| {
            let mut line = std::iter::successors(Some(number), |&at| {
                inlinee(at).map(|it| it.parent).filter(|&up| up < at)
            });
            line.find(|&at| inlinee(at).is_some_and(|it| it.parent == callee.parent))
        };
        let is_namesake = |at| inlinee(at).is_some_and(|it| it.method.token == callee.method.token);
        let start =
            mappings.iter().position(|it| child_of_caller(it.inlinee) == Some(number)).unwrap_or(0);
        let mut before = mappings[..start]
            .iter()
            .rev()
            .take_while(|it| !child_of_caller(it.inlinee).is_some_and(is_namesake));
        let statement = before.find(|it| it.inlinee == callee.parent).and_then(|it| it.il);
        let near = statement.map(|il| calls(caller.stretch(il))).filter(|near| !near.is_empty());
        let sites = near.unwrap_or_else(|| calls(&caller.steps));
        Some((caller, sites))
    }

    /// The line is unknown unless all of these offsets are on one.
    fn one_line(&self, scope: &Scope, offsets: impl IntoIterator<Item = u32>) -> Mapping {
        let mut offsets = offsets.into_iter();
        let line = |il| self.known_line(scope.method, il);
        scope.at(offsets.next().filter(|&il| offsets.all(|other| line(other) == line(il))))
    }
}
