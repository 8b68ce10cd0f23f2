//! Finds the field that each reference is in, which the runtime's list leaves out.
//!
//! It lists an object's references that are not null, in the order of the runs of slots that the GC
//! keeps just before the class's method table. Going through the same slots matches them up.

use crate::{arch, os};
use flarewalk_clr::heap_walk::Object;
use flarewalk_clr::profiling::{Class, Function, Info};
use flarewalk_protocol::FieldId;
use rustc_hash::FxHashMap;

const IS_ARRAY: u64 = 0x8000_0000;
const HAS_REFERENCES: u64 = 0x0100_0000;
const MAX_SLOTS: u64 = 4096;
/// The offsets of the fields of `System.Delegate`.
const DELEGATE: [u32; 4] = [8, 16, 24, 32];
const TARGET: u32 = DELEGATE[0];
const CODE: u32 = DELEGATE[2];
/// It is set unless the delegate just calls its code on its target.
const OTHER_CODE: u32 = DELEGATE[3];

#[derive(Default)]
struct Layout {
    /// The offset and the field of each.
    slots: Vec<(u32, u32)>,
    is_delegate: bool,
}

#[derive(Default)]
pub struct Fields {
    /// By the class's number.
    layouts: Vec<Layout>,
    numbers: FxHashMap<FieldId, u32>,
    new: Vec<FieldId>,
    /// By the address of the code.
    handlers: FxHashMap<u64, Option<u32>>,
}

impl Fields {
    pub fn add_class(&mut self, info: Info, class: Class) {
        let layout = self.layout(info, class).unwrap_or_default();
        self.layouts.push(layout);
    }

    pub fn take_new(&mut self) -> Vec<FieldId> {
        std::mem::take(&mut self.new)
    }

    fn number(&mut self, field: FieldId) -> u32 {
        let next = self.numbers.len() as u32 + 1;
        *self.numbers.entry(field).or_insert_with_key(|field| {
            self.new.push(field.clone());
            next
        })
    }

    fn layout(&mut self, info: Info, class: Class) -> Option<Layout> {
        let offsets = slots(class.get())?;
        let header = if info.is_struct(class) { 8 } else { 0 };
        let (mut declared, mut levels, mut next) = (Vec::new(), Vec::new(), Some(class));
        while let Some(class) = next {
            let ((module, base), own) = (info.module_and_base(class)?, info.own_fields(class)?);
            let mut offsets: Vec<_> = own.iter().map(|&[_, offset]| offset).collect();
            offsets.sort_unstable();
            declared.extend(own.iter().map(|&[token, at]| (at + header, module.get(), token)));
            levels.push((module, offsets));
            next = base;
        }
        declared.sort_unstable();
        // A slot inside a struct goes by the struct's own field.
        let slot = |offset| {
            let around = declared[..declared.partition_point(|field| field.0 <= offset)].last();
            let field = around.map(|&(_, module, token)| FieldId::Declared { module, token });
            (offset, field.map_or(0, |field| self.number(field)))
        };
        let is_delegate = matches!(&levels[..], [_, multicast, delegate, object]
            if multicast.0 == object.0 && delegate.1 == DELEGATE);
        Some(Layout { slots: offsets.into_iter().map(slot).collect(), is_delegate })
    }

    /// Adds the field of each of an object's references, and tells whether it could.
    ///
    /// # Safety
    /// The object is of that class, and nothing can move or change it.
    pub unsafe fn list(
        &mut self,
        info: Info,
        class: u32,
        object: &Object,
        out: &mut Vec<u32>,
    ) -> bool {
        // SAFETY: the offsets are those of the class's own fields.
        let word = |offset: u32| unsafe { *((object.address + u64::from(offset)) as *const u64) };
        let (Layout { slots, is_delegate }, start) = (&self.layouts[class as usize], out.len());
        if object.references == 0 || slots.is_empty() {
            return false;
        }
        out.extend(slots.iter().filter(|slot| word(slot.0) != 0).map(|slot| slot.1));
        let first = match object.references.checked_sub((out.len() - start) as u64) {
            Some(0) => start,
            // An object of a collectible class first refers to what keeps that loaded.
            Some(1) => {
                out.insert(start, 0);
                start + 1
            }
            _ => {
                out.truncate(start);
                return false;
            }
        };
        if *is_delegate && slots[0].0 == TARGET && word(TARGET) != 0 && word(OTHER_CODE) == 0 {
            out[first] = self.handler(info, word(CODE)).unwrap_or(out[first]);
        }
        true
    }

    fn handler(&mut self, info: Info, code: u64) -> Option<u32> {
        if let Some(&known) = self.handlers.get(&code) {
            return known;
        }
        let place = os::read_memory(code, 16).and_then(|bytes| arch::method_of_stub(code, &bytes));
        // SAFETY: such a stub holds a method's id, and the delegate keeps that method loaded.
        let stubbed = place.and_then(os::read_word).map(|id| unsafe { Function::new(id) });
        let method = stubbed.or_else(|| info.function_of(code));
        let method = method.and_then(|function| info.method_id(function, |told| told));
        let number = method.map(|method| self.number(FieldId::Handler(method)));
        *self.handlers.entry(code).or_insert(number)
    }
}

/// The offsets at which an object that is no array has references.
fn slots(class: u64) -> Option<Vec<u32>> {
    let head = os::read_word(class)?;
    (head & (IS_ARRAY | HAS_REFERENCES) == HAS_REFERENCES).then_some(())?;
    let (object_bytes, runs) = (head >> 32, os::read_word(class - 8)?);
    (runs <= MAX_SLOTS).then_some(())?;
    let mut offsets = Vec::new();
    for run in (0..runs).map(|index| class - 24 - 16 * index) {
        let (bytes, start) =
            (os::read_word(run)?.wrapping_add(object_bytes), os::read_word(run + 8)?);
        let end =
            start.checked_add(bytes).filter(|&end| end < object_bytes && bytes <= 8 * MAX_SLOTS)?;
        offsets.extend((start as u32..end as u32).step_by(8));
    }
    Some(offsets)
}
