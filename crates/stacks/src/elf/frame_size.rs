//! Finds a frame that is described through the frame pointer when that is unknown.
//!
//! The kernel tells only a blocked thread's sp and pc, and glibc's waits do not save it. The
//! prologue gives the least that the frame can measure. Pushed arguments and `alloca` add to that,
//! so the return address is sought from there upward.

use super::cfi::FramePointerFunction;
use super::image::Image;
use super::rule::Compact;
use crate::arch::StackCopy;
use crate::arch::instructions::{LONGEST_CALL, calls_ending_at, frame_varies, prologue_size};

const LONGEST_FUNCTION: u64 = 1 << 20;

pub struct FrameSize {
    function: u64,
    /// The bytes that the prologue puts below the frame pointer.
    least: u64,
    /// Whether the frame may be much bigger than that, and so hold old return addresses.
    varies: bool,
}

/// What the code before a possible return address says about it, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// It calls another function, which would have to end in a jump to this one.
    CallsOther,
    /// It is an indirect call, or in another module.
    Possible,
    /// The same, and the word below it could be the caller's frame pointer.
    Chained,
    CallsThis,
}

impl FrameSize {
    pub fn measure(image: &Image, function: &FramePointerFunction) -> Self {
        let length = function.code.end.saturating_sub(function.framed_from).min(LONGEST_FUNCTION);
        let code = image.loaded(function.framed_from, length).unwrap_or_default();
        // The cold part of a split function is entered with its frame already built.
        let cold = function.framed_from == function.code.start;
        Self {
            function: function.code.start,
            least: if cold { 0 } else { prologue_size(&code) },
            varies: cold || frame_varies(&code),
        }
    }

    pub fn find_cfa(
        &self,
        image: &Image,
        bias: u64,
        rule: &Compact,
        sp: u64,
        stack: &StackCopy,
        is_code: &dyn Fn(u64) -> bool,
    ) -> Option<u64> {
        let lowest = sp.checked_add((self.least + rule.offset()).max(rule.saved_size()).max(16))?;
        let mut best = None;
        for cfa in (lowest..u64::MAX).step_by(8) {
            let place = cfa.wrapping_add_signed(rule.return_address()?);
            let Some(word) = stack.code_address(place) else { break };
            if !is_code(word) {
                continue;
            }
            if cfa == lowest && !self.varies {
                return Some(cfa);
            }
            let Some(mut evidence) = self.evidence(image, word.wrapping_sub(bias)) else {
                continue;
            };
            if !self.varies || evidence == Evidence::CallsThis {
                return Some(cfa);
            }
            let chained = stack.word(place.wrapping_sub(8)).is_some_and(|saved| {
                saved >= cfa && stack.code_address(saved.wrapping_add(8)).is_some_and(is_code)
            });
            if evidence == Evidence::Possible && chained {
                evidence = Evidence::Chained;
            }
            if best.is_none_or(|(known, _)| evidence > known) {
                best = Some((evidence, cfa));
            }
        }
        best.map(|(_, cfa)| cfa)
    }

    /// `None` if no call ends at `address`.
    fn evidence(&self, image: &Image, address: u64) -> Option<Evidence> {
        if image.segment(address).is_none() {
            return Some(Evidence::Possible);
        }
        let code = image.loaded(address.checked_sub(LONGEST_CALL as u64)?, LONGEST_CALL as u64)?;
        let plt = |target: u64| {
            let sections = [".plt", ".plt.sec", ".plt.got"].into_iter();
            sections
                .filter_map(|name| image.section(name))
                .any(|s| target.wrapping_sub(s.address) < s.size)
        };
        calls_ending_at(&code, address)
            .map(|target| match target {
                target if target == self.function => Evidence::CallsThis,
                target if target == 0 || plt(target) => Evidence::Possible,
                _ => Evidence::CallsOther,
            })
            .max()
    }
}
