//! Measures a frame that nothing describes, by following its code to a return.
//!
//! This needs neither the start of the function nor a frame pointer. musl has neither.

use super::code::Next;
use super::instructions::effect;
use super::{LINK, PUSHED_BY_CALL, Registers};
use rustc_hash::FxHashSet;
use std::collections::VecDeque;

const MOST_INSTRUCTIONS: usize = 4000;
const LONGEST_INSTRUCTION: usize = 16;

/// The caller's stack pointer is `base` plus `offset`, and the other places count from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub base: u8,
    pub offset: i64,
    /// `None` for one that is in its register.
    pub frame_pointer: Option<i64>,
    pub return_address: Option<i64>,
}

/// The value that a register had at the start of the search, and an offset.
type Place = (u8, i64);

/// What the frame pointer or the link register holds.
#[derive(Clone, Copy)]
enum Content {
    AsAtStart,
    LoadedFrom(Place),
    Other,
}

#[derive(Clone, Copy)]
struct Path {
    pc: u64,
    sp: Option<Place>,
    fp: Option<Place>,
    contents: [Content; 2],
    stored: [Option<(Place, Content)>; 2],
    /// The stack pointer at the last call.
    called_at: Option<Place>,
}

/// `after_call` tells that `pc` is a return address. `read` gives some code from an address on.
pub fn measure(pc: u64, after_call: bool, read: impl Fn(u64) -> Option<Vec<u8>>) -> Option<Frame> {
    let sp = Some((Registers::SP, 0));
    let mut paths = VecDeque::from([Path {
        pc,
        sp,
        fp: Some((Registers::FP, 0)),
        contents: [
            Content::AsAtStart,
            if after_call { Content::Other } else { Content::AsAtStart },
        ],
        stored: [None; 2],
        called_at: sp.filter(|_| after_call),
    }]);
    let (mut seen, mut pieces) = (FxHashSet::default(), Vec::<(u64, Vec<u8>)>::new());
    while let Some(mut path) = paths.pop_front().filter(|_| seen.len() < MOST_INSTRUCTIONS) {
        let pc = path.pc;
        let rest = |(start, bytes): &(u64, Vec<u8>)| {
            (bytes.len() as u64).saturating_sub(pc.wrapping_sub(*start))
        };
        if !seen.insert(pc) {
            continue;
        }
        if !pieces.iter().any(|piece| rest(piece) >= LONGEST_INSTRUCTION as u64) {
            pieces.extend(read(pc).map(|bytes| (pc, bytes)));
        }
        let Some((start, bytes)) = pieces.iter().max_by_key(|piece| rest(piece)) else { continue };
        match path.advance(bytes.get(pc.wrapping_sub(*start) as usize..).unwrap_or_default()) {
            Next::On | Next::Call => paths.push_back(path),
            Next::Jump(pc) => paths.push_back(Path { pc, ..path }),
            Next::Branch(pc) => paths.extend([path, Path { pc, ..path }]),
            // Only after an epilogue is it a tail call.
            Next::Indirect if path.sp <= sp => {}
            Next::Return | Next::Indirect if path.frame().is_some() => return path.frame(),
            Next::Return | Next::Indirect | Next::Nowhere => {}
        }
    }
    None
}

impl Path {
    fn advance(&mut self, code: &[u8]) -> Next {
        let effect = effect(code, self.pc);
        let plus = |place: Option<Place>, bytes: i64| place.map(|(base, at)| (base, at + bytes));
        let sp = if effect.leaves { self.fp } else { self.sp };
        let sp = plus(sp.filter(|_| !effect.loses_sp), effect.adds_before);
        for index in 0..2 {
            let (content, stored) = (&mut self.contents[index], &mut self.stored[index]);
            // A later store spills some other value that the register has come to hold.
            if let Some(place) = effect.stores[index].and_then(|at| plus(sp, at)) {
                stored.get_or_insert((place, *content));
            }
            if let Some(at) = effect.loads[index] {
                *content = match (plus(sp, at), *stored) {
                    (Some(place), Some((kept_at, kept))) if place == kept_at => kept,
                    (place, _) => place.map_or(Content::Other, Content::LoadedFrom),
                };
                self.fp = self.fp.filter(|_| index != 0);
            }
        }
        (self.pc, self.sp) = (self.pc.wrapping_add(effect.len), plus(sp, effect.adds_after));
        if let Some(offset) = effect.frames {
            self.fp = plus(self.sp, offset);
        }
        if effect.next == Next::Call {
            let earlier = std::mem::replace(&mut self.called_at, self.sp).zip(self.sp);
            self.contents[1] = Content::Other;
            // All of a function's calls have the stack aligned alike.
            if earlier.is_some_and(|(then, now)| then.0 == now.0 && (then.1 - now.1) % 16 != 0) {
                return Next::Nowhere;
            }
        }
        effect.next
    }

    /// After a call that never returns, a path runs on into another function. That one's return
    /// then lacks its address, or has the stack aligned as for a call.
    fn frame(&self) -> Option<Frame> {
        let (base, at) = self.sp?;
        let offset = at + PUSHED_BY_CALL;
        let is_aligned = self
            .called_at
            .is_none_or(|it| it.0 != base || (offset - it.1) % 16 == 0 && offset > it.1);
        let place = |content| match content {
            Content::AsAtStart => Some(None),
            Content::LoadedFrom((from, at)) if from == base && at < offset => {
                Some(Some(at - offset))
            }
            Content::LoadedFrom(_) | Content::Other => None,
        };
        let return_address = if LINK.is_some() { place(self.contents[1])? } else { Some(-8) };
        let frame_pointer = place(self.contents[0])?;
        (is_aligned && offset >= PUSHED_BY_CALL).then_some(Frame {
            base,
            offset,
            frame_pointer,
            return_address,
        })
    }
}
