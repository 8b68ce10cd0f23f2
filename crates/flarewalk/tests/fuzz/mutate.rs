//! Ways to damage an input.

use fastrand::Rng;
use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};
use std::collections::BTreeMap;

/// A number of the kind that finds faults: small, or near a power of two or the largest of a type.
pub fn number(random: &mut Rng) -> u64 {
    match random.u8(..5) {
        0 => random.u64(..40),
        1 => (1u64 << random.u32(..64)).wrapping_add_signed(random.i64(-1..=1)),
        2 => (u64::MAX >> [0, 1, 32, 33, 48][random.usize(..5)]) - random.u64(..2),
        3 => u64::MAX - random.u64(..1000),
        _ => random.u64(..) >> random.u32(..64),
    }
}

/// A change that moves no other byte, for formats that are full of offsets.
pub fn overwrite(random: &mut Rng, bytes: &mut [u8]) {
    if bytes.is_empty() {
        return;
    }
    // Headers come first, and decide the most.
    let within = bytes.len().min([64, 1024, usize::MAX, usize::MAX][random.usize(..4)]);
    let (at, from) = (random.usize(..within), random.usize(..bytes.len()));
    let new = match random.u8(..5) {
        0 => vec![bytes[at] ^ 1 << random.u8(..8)],
        1 => vec![random.u8(..); if random.u8(..8) == 0 { random.usize(..200) } else { 1 }],
        2 => bytes[from..].iter().take(random.usize(1..32)).copied().collect(),
        _ => number(random).to_le_bytes()[..1 << random.u8(..4)].to_vec(),
    };
    bytes[at..].iter_mut().zip(new).for_each(|(old, new)| *old = new);
}

/// From one change to about one in every thousand bytes.
pub fn in_place(random: &mut Rng, bytes: &mut [u8]) {
    let most = 1 + ((4 + bytes.len() / 1000) >> random.u8(..6));
    (0..random.usize(1..=most)).for_each(|_| overwrite(random, bytes));
}

pub fn bytes(random: &mut Rng, bytes: &mut Vec<u8>) {
    let at = random.usize(..=bytes.len());
    let end = random.usize(at..=bytes.len().min(at + 64));
    match random.u8(..10) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(at..end)),
        2 => drop(bytes.splice(at..at, bytes[at..end].repeat(1 << random.u8(..10)))),
        3 | 4 => {
            let mut varint = Vec::new();
            encode_varint(number(random), &mut varint);
            let old = bytes[at..].iter().position(|&byte| byte < 0x80).map_or(0, |last| last + 1);
            bytes.splice(at..at + old, varint);
        }
        _ => in_place(random, bytes),
    }
}

/// Changes a field of a Protocol Buffers message, and keeps the lengths around it right.
pub fn field(random: &mut Rng, message: &mut Vec<u8>) {
    let Some(by_tag) = split(message).filter(|_| random.u8(..30) > 0) else {
        return bytes(random, message);
    };
    // By tag first, so that a rare kind of record gets as many turns as a common one.
    let Some((&tag, places)) = random.choice(&by_tag).filter(|_| random.u8(..8) > 0) else {
        encode_key(random.u32(1..14), WireType::Varint, message);
        return encode_varint(number(random), message);
    };
    if random.u8(..3) == 0 {
        return set_in_all(random, message, tag, places);
    }
    let (whole, body) = places[random.usize(..places.len())].clone();
    let mut new = Vec::new();
    match body {
        _ if random.u8(..12) == 0 => new = message[whole.clone()].repeat(random.usize(..4)),
        None => prost::encoding::uint64::encode(tag, &number(random), &mut new),
        Some(len) => {
            let mut body = message[whole.end - len..whole.end].to_vec();
            field(random, &mut body);
            prost::encoding::bytes::encode(tag, &body, &mut new);
        }
    }
    message.splice(whole, new);
}

/// Gives many records of one kind the same number in one field, which makes sums overflow.
fn set_in_all(random: &mut Rng, message: &mut Vec<u8>, tag: u32, places: &[Place]) {
    let (inner, value, every) = (random.u32(1..13), number(random), random.usize(1..4));
    for (whole, len) in places.iter().rev().step_by(every) {
        let (mut body, mut new) =
            (message[whole.end - len.unwrap_or(0)..whole.end].to_vec(), Vec::new());
        // Of two values for one field, the last counts.
        prost::encoding::uint64::encode(inner, &value, &mut body);
        prost::encoding::bytes::encode(tag, &body, &mut new);
        message.splice(whole.clone(), new);
    }
}

/// Where a field is and, unless it is a number, how long its body is.
type Place = (std::ops::Range<usize>, Option<usize>);

fn split(message: &[u8]) -> Option<BTreeMap<u32, Vec<Place>>> {
    let (mut rest, mut by_tag) = (message, BTreeMap::<_, Vec<_>>::new());
    while !rest.is_empty() {
        let start = message.len() - rest.len();
        let ((tag, kind), value) = (decode_key(&mut rest).ok()?, decode_varint(&mut rest).ok()?);
        let body = match kind {
            WireType::Varint => None,
            WireType::LengthDelimited => Some(rest.split_off(..value as usize)?.len()),
            _ => return None,
        };
        by_tag.entry(tag).or_default().push((start..message.len() - rest.len(), body));
    }
    Some(by_tag)
}
