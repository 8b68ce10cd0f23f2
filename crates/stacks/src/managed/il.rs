//! The calls in a method's IL (ECMA-335, partition III).

use crate::image::Image;
use crate::resolved::ShortName;
use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::metadata::{Metadata, split_token, table};
use std::borrow::Cow;

/// The JIT does not optimize a method that is anywhere near as long.
const MAX_BODY_BYTES: u32 = 1 << 20;

pub struct Call {
    pub offset: u32,
    pub name: Option<ShortName>,
}

/// The name of the method that a call's token stands for, without its type.
fn callee_name(metadata: &Metadata, token: u32) -> Option<Cow<'_, str>> {
    let (is_reference, row) = match split_token(token) {
        (table::METHOD_SPEC, row) => {
            let method = metadata.cell(table::METHOD_SPEC, row, 0)?;
            (method & 1 != 0, method >> 1)
        }
        (table, row) => (table == table::MEMBER_REF, row),
    };
    if is_reference {
        metadata.text(table::MEMBER_REF, row, 1)
    } else {
        metadata.text(table::METHOD_DEF, row, 3)
    }
}

pub fn calls(image: &Image, metadata: &Metadata, method: u32) -> Option<Vec<Call>> {
    let rva = metadata.cell(table::METHOD_DEF, method, 0)?;
    let first = u32::from(image.read_from(rva, 1)?[0]);
    let (header_len, len) = match first & 3 {
        2 => (1, first >> 2),
        _ => (
            12,
            Bytes::at(&image.read_from(rva, 12)?, 4)?.u32().filter(|&len| len <= MAX_BODY_BYTES)?,
        ),
    };
    let call = |(offset, token)| Call {
        offset,
        name: callee_name(metadata, token).map(|name| ShortName::new(&name)),
    };
    let body = image.read_from(rva.checked_add(header_len)?, len)?;
    Some(calls_in(&body)?.into_iter().map(call).collect())
}

/// The offset and the token of each call.
fn calls_in(body: &[u8]) -> Option<Vec<(u32, u32)>> {
    let (mut rest, mut calls) = (Bytes(body), Vec::new());
    while let Some(opcode) = rest.u8() {
        let operand_len = match opcode {
            // call, callvirt and newobj
            0x28 | 0x6F | 0x73 => {
                calls.push(((body.len() - rest.0.len() - 1) as u32, rest.u32()?));
                0
            }
            0x0E..=0x13 | 0x1F | 0x2B..=0x37 | 0xDE => 1,
            0x20 | 0x22 | 0x27 | 0x29 | 0x38..=0x44 | 0x70..=0x75 | 0x79 | 0x7B..=0x81 => 4,
            0x8C | 0x8D | 0x8F | 0xA3..=0xA5 | 0xC2 | 0xC6 | 0xD0 | 0xDD => 4,
            0x21 | 0x23 => 8,
            // switch
            0x45 => rest.u32()? as usize * 4,
            0xFE => match rest.u8()? {
                0x12 | 0x19 => 1,
                0x09..=0x0E => 2,
                0x06 | 0x07 | 0x15 | 0x16 | 0x1C => 4,
                _ => 0,
            },
            _ => 0,
        };
        rest.take(operand_len)?;
    }
    Some(calls)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operand_is_not_taken_for_a_call() {
        let (constant, switch) =
            ([0x20, 0x28, 0x28, 0x28, 0x28], [0x45, 1, 0, 0, 0, 0x6F, 0, 0, 0]);
        let body = [&constant[..], &switch, &[0x28, 7, 0, 0, 6, 0x2A]].concat();
        assert_eq!(calls_in(&body).unwrap(), [(14, 0x0600_0007)]);
        assert!(calls_in(&body[..17]).is_none());
    }
}
