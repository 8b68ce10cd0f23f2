//! What a method's IL calls and allocates (ECMA-335, partition III).

use crate::deed::Deed;
use crate::image::Image;
use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::metadata::{Metadata, split_token, table, token};
use flarewalk_clr::names::type_name;
use flarewalk_clr::signature::{Generics, SignatureReader};
use rustc_hash::FxHasher;
use std::borrow::Cow;
use std::hash::{Hash, Hasher};

/// The JIT does not optimize a method that is anywhere near as long.
const MAX_BODY_BYTES: u32 = 1 << 20;

mod opcode {
    pub const CALL: u16 = 0x28;
    pub const CALLI: u16 = 0x29;
    pub const CALLVIRT: u16 = 0x6F;
    pub const NEWOBJ: u16 = 0x73;
    pub const THROW: u16 = 0x7A;
    pub const BOX: u16 = 0x8C;
    pub const NEWARR: u16 = 0x8D;
    pub const LDFTN: u16 = 0xFE06;
    pub const LDVIRTFTN: u16 = 0xFE07;
}

#[derive(Clone, Copy)]
pub struct Step {
    pub offset: u32,
    pub deed: Deed,
}

struct Instruction<'a> {
    offset: u32,
    opcode: u16,
    operand: &'a [u8],
    /// The operand, if it is one.
    token: Option<u32>,
}

pub struct Body<'a> {
    metadata: &'a Metadata,
    il: Vec<u8>,
}

impl<'a> Body<'a> {
    pub fn read(image: &Image, metadata: &'a Metadata, method: u32) -> Option<Self> {
        let rva = metadata.cell(table::METHOD_DEF, method, 0).filter(|&rva| rva != 0)?;
        let first = u32::from(image.read_from(rva, 1)?[0]);
        let fat_len = || Bytes::at(&image.read_from(rva, 12)?, 4)?.u32();
        let (header_len, len) = if first & 3 == 2 { (1, first >> 2) } else { (12, fat_len()?) };
        (len <= MAX_BODY_BYTES).then_some(())?;
        Some(Self { metadata, il: image.read_from(rva.checked_add(header_len)?, len)? })
    }

    /// In order of offset.
    pub fn steps(&self) -> Vec<Step> {
        let steps = instructions(&self.il).flat_map(|instruction| {
            let deeds = self.deeds(&instruction).unwrap_or_default().into_iter().flatten();
            deeds.map(move |deed| Step { offset: instruction.offset, deed })
        });
        steps.collect()
    }

    /// Whether it makes a delegate of a method that the same module defines.
    pub fn points_to(&self, method: u32) -> bool {
        self.pointers_to(method).next().is_some()
    }

    /// The offsets at which it does.
    pub fn pointers_to(&self, method: u32) -> impl Iterator<Item = u32> {
        let is_it = move |pointer: u32| match self.method(pointer) {
            (table::MEMBER_REF, row) => {
                let owner = token(table::TYPE_DEF, self.metadata.owner_of_method(method));
                let same_owner =
                    self.owner(pointer).zip(type_name(self.metadata, owner, Vec::new()));
                self.metadata.text(table::MEMBER_REF, row, 1)
                    == self.metadata.text(table::METHOD_DEF, method, 3)
                    && same_owner
                        .is_some_and(|(one, other)| Deed::makes(&one).may_be(Deed::makes(&other)))
            }
            (_, row) => row == method,
        };
        let pointers = instructions(&self.il)
            .filter(|it| matches!(it.opcode, opcode::LDFTN | opcode::LDVIRTFTN));
        pointers.filter(move |it| it.token.is_some_and(is_it)).map(|it| it.offset)
    }

    /// Whether the first call from an offset on takes a handler off an event.
    pub fn unsubscribes_at(&self, offset: u32) -> bool {
        let mut rest = instructions(&self.il).skip_while(|it| it.offset < offset);
        let call = rest.find(|it| matches!(it.opcode, opcode::CALL | opcode::CALLVIRT));
        let name = call.and_then(|call| self.member_name(call.token?));
        name.is_some_and(|name| name == "Remove" || name.starts_with("remove_"))
    }

    /// A hash that other changes to the assembly leave alone, so it has no token and no name that
    /// the compiler has numbered. It is never 0.
    pub fn fingerprint(&self) -> u32 {
        let mut hasher = FxHasher::default();
        for Instruction { opcode, operand, token, .. } in instructions(&self.il) {
            let name = token.and_then(|token| self.member_name(token));
            let name = name.filter(|name| !name.contains(['<', '$', '@']));
            (opcode, name, Some(operand).filter(|_| token.is_none())).hash(&mut hasher);
        }
        (hasher.finish() as u32).max(1)
    }

    fn deeds(&self, instruction: &Instruction) -> Option<[Option<Deed>; 2]> {
        if instruction.opcode == opcode::THROW {
            return Some([Some(Deed::Throws), None]);
        }
        let token = instruction.token?;
        let made = |name: Option<String>| name.map(|name| Deed::makes(&name));
        Some(match instruction.opcode {
            opcode::CALL | opcode::CALLVIRT => {
                [self.call(token), self.wraps_native(token).then_some(Deed::CallsNative)]
            }
            opcode::CALLI => [Some(Deed::CallsDelegate), Some(Deed::CallsNative)],
            opcode::NEWOBJ => [made(self.owner(token)), self.call(token)],
            opcode::BOX => [made(self.type_name(token)), None],
            opcode::NEWARR => [made(self.type_name(token).map(|element| element + "[]")), None],
            _ => return None,
        })
    }

    fn call(&self, token: u32) -> Option<Deed> {
        const PINVOKE: u32 = 0x2000;
        let name = self.member_name(token)?;
        let is_native = matches!(self.method(token), (table::METHOD_DEF, row)
            if self.metadata.cell(table::METHOD_DEF, row, 2)? & PINVOKE != 0);
        Some(match &*name {
            _ if is_native => Deed::CallsNative,
            "Invoke" => Deed::CallsDelegate,
            "Enter" if self.owner(token)? == "System.Threading.Monitor" => Deed::Locks,
            name => Deed::calls(name),
        })
    }

    /// The JIT inlines these with their P/Invoke, and often leaves no mapping for either.
    fn wraps_native(&self, token: u32) -> bool {
        let allocates =
            |name: &str| ["Alloc", "Realloc", "Free"].iter().any(|it| name.contains(it));
        self.member_name(token).is_some_and(|name| allocates(&name))
            && self.owner(token).is_some_and(|owner| {
                matches!(
                    owner.strip_prefix("System.Runtime.InteropServices."),
                    Some("Marshal" | "NativeMemory")
                )
            })
    }

    /// The table and row of a method, without its type arguments.
    fn method(&self, token: u32) -> (usize, u32) {
        let (table::METHOD_SPEC, row) = split_token(token) else { return split_token(token) };
        let method = self.metadata.cell(table::METHOD_SPEC, row, 0).unwrap_or(0);
        (if method & 1 == 0 { table::METHOD_DEF } else { table::MEMBER_REF }, method >> 1)
    }

    fn member_name(&self, token: u32) -> Option<Cow<'a, str>> {
        match self.method(token) {
            (table::METHOD_DEF, row) => self.metadata.text(table::METHOD_DEF, row, 3),
            (table @ (table::MEMBER_REF | table::FIELD), row) => self.metadata.text(table, row, 1),
            _ => None,
        }
    }

    /// The name of a method's type.
    fn owner(&self, method: u32) -> Option<String> {
        let (table::MEMBER_REF, row) = self.method(method) else {
            let row = self.metadata.owner_of_method(self.method(method).1);
            return self.type_name(token(table::TYPE_DEF, row));
        };
        let parent = self.metadata.cell(table::MEMBER_REF, row, 0)?;
        let tables =
            [Some(table::TYPE_DEF), Some(table::TYPE_REF), None, None, Some(table::TYPE_SPEC)];
        self.type_name(token((*tables.get(parent as usize & 7)?)?, parent >> 3))
    }

    fn type_name(&self, token: u32) -> Option<String> {
        let (table::TYPE_SPEC, row) = split_token(token) else {
            return type_name(self.metadata, token, Vec::new());
        };
        let signature = self.metadata.blob(table::TYPE_SPEC, row, 0)?;
        SignatureReader::new(signature, Some(self.metadata), &Generics::default()).next_type()
    }
}

/// Up to the first that is cut short.
fn instructions(il: &[u8]) -> impl Iterator<Item = Instruction<'_>> {
    const TOKEN: usize = usize::MAX;
    let mut rest = Bytes(il);
    std::iter::from_fn(move || {
        let offset = (il.len() - rest.0.len()) as u32;
        let opcode = match rest.u8()? {
            0xFE => 0xFE00 | u16::from(rest.u8()?),
            opcode => opcode.into(),
        };
        let len = match opcode {
            0x0E..=0x13 | 0x1F | 0x2B..=0x37 | 0xDE | 0xFE12 | 0xFE19 => 1,
            0xFE09..=0xFE0E => 2,
            0x20 | 0x22 | 0x38..=0x44 | 0xDD => 4,
            0x21 | 0x23 => 8,
            0x27..=0x29 | 0x6F..=0x75 | 0x79 | 0x7B..=0x81 | 0x8C | 0x8D | 0x8F => TOKEN,
            0xA3..=0xA5 | 0xC2 | 0xC6 | 0xD0 | 0xFE06 | 0xFE07 | 0xFE15 | 0xFE16 | 0xFE1C => TOKEN,
            // switch
            0x45 => rest.u32()? as usize * 4,
            _ => 0,
        };
        let operand = rest.take(if len == TOKEN { 4 } else { len })?;
        Some(Instruction {
            offset,
            opcode,
            operand,
            token: Bytes(operand).u32().filter(|_| len == TOKEN),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operand_is_not_taken_for_a_call() {
        let (constant, switch) =
            ([0x20, 0x28, 0x28, 0x28, 0x28], [0x45, 1, 0, 0, 0, 0x6F, 0, 0, 0]);
        let body = [&constant[..], &switch, &[0x28, 7, 0, 0, 6, 0x2A]].concat();
        let calls =
            |il| Vec::from_iter(instructions(il).filter_map(|it| Some((it.offset, it.token?))));
        assert_eq!(calls(&body), [(14, 0x0600_0007)]);
        assert_eq!(calls(&body[..17]), []);
    }
}
