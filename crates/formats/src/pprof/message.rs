//! The parts of a profile, as they are read.

use super::field;
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Message)]
pub struct ValueType {
    #[prost(uint64, tag = "1")]
    pub name: u64,
    #[prost(uint64, tag = "2")]
    pub unit: u64,
}

#[derive(Message)]
pub struct Sample {
    /// Leaf first.
    #[prost(uint64, repeated, tag = "1")]
    pub locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    pub values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    pub labels: Vec<Label>,
}

#[derive(Message)]
pub struct Label {
    #[prost(uint64, tag = "1")]
    pub key: u64,
    #[prost(uint64, tag = "2")]
    pub text: u64,
    #[prost(int64, tag = "3")]
    pub number: i64,
}

#[derive(Message)]
pub struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    pub start: u64,
    #[prost(uint64, tag = "4")]
    pub offset: u64,
    #[prost(uint64, tag = "5")]
    pub path: u64,
    #[prost(uint64, tag = "6")]
    pub build_id: u64,
}

#[derive(Message)]
pub struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    pub mapping: u64,
    #[prost(uint64, tag = "3")]
    pub address: u64,
    /// Each was inlined into the next.
    #[prost(message, repeated, tag = "4")]
    pub lines: Vec<Line>,
}

#[derive(Message)]
pub struct Line {
    #[prost(uint64, tag = "1")]
    pub function: u64,
    #[prost(int64, tag = "2")]
    pub number: i64,
}

#[derive(Message)]
pub struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    pub name: u64,
    #[prost(uint64, tag = "3")]
    pub system_name: u64,
    #[prost(uint64, tag = "4")]
    pub file: u64,
}

/// Its samples stay packed until they are needed.
#[derive(Default)]
pub struct Profile<'a> {
    pub sample_types: Vec<ValueType>,
    pub samples: Vec<&'a [u8]>,
    pub mappings: FxHashMap<u64, Mapping>,
    pub locations: FxHashMap<u64, Location>,
    pub functions: FxHashMap<u64, Function>,
    pub strings: Vec<&'a [u8]>,
    pub time_ns: u64,
    pub duration_ns: u64,
    pub period_type: ValueType,
    pub period: u64,
}

impl<'a> Profile<'a> {
    pub fn decode(mut bytes: &'a [u8]) -> Option<Self> {
        let mut it = Self::default();
        while !bytes.is_empty() {
            match next_field(&mut bytes)? {
                (field::SAMPLE_TYPE, _, body) => it.sample_types.push(Message::decode(body).ok()?),
                (field::SAMPLE, _, body) => it.samples.push(body),
                (field::MAPPING, _, body) => {
                    it.mappings.extend([Mapping::decode(body).map(|it| (it.id, it)).ok()?])
                }
                (field::LOCATION, _, body) => {
                    it.locations.extend([Location::decode(body).map(|it| (it.id, it)).ok()?])
                }
                (field::FUNCTION, _, body) => {
                    it.functions.extend([Function::decode(body).map(|it| (it.id, it)).ok()?])
                }
                (field::STRING, _, body) => it.strings.push(body),
                (field::TIME_NANOS, number, _) => it.time_ns = number,
                (field::DURATION_NANOS, number, _) => it.duration_ns = number,
                (field::PERIOD_TYPE, _, body) => it.period_type = Message::decode(body).ok()?,
                (field::PERIOD, number, _) => it.period = number,
                _ => {}
            }
        }
        (it.strings.first()?.is_empty() && !it.sample_types.is_empty()).then_some(it)
    }

    pub fn text(&self, index: u64) -> Option<std::borrow::Cow<'a, str>> {
        Some(String::from_utf8_lossy(self.strings.get(usize::try_from(index).ok()?)?))
    }
}

/// A tag with its number or its bytes. A profile has no other kinds of field.
pub fn next_field<'a>(bytes: &mut &'a [u8]) -> Option<(u32, u64, &'a [u8])> {
    let ((tag, kind), number) = (decode_key(bytes).ok()?, decode_varint(bytes).ok()?);
    match kind {
        WireType::Varint => Some((tag, number, &[])),
        WireType::LengthDelimited => {
            Some((tag, 0, bytes.split_off(..usize::try_from(number).ok()?)?))
        }
        _ => None,
    }
}
