//! Decodes a batch with its samples going straight into blocks. They are most of a large file.

use crate::batch::Batch;
use crate::events::Sample;
use crate::samples::{Block, Samples};
use prost::encoding::{DecodeContext, decode_key, skip_field};
use prost::{DecodeError, Message};

/// The key of `Batch::samples`.
const SAMPLE_KEY: u8 = 8 << 3 | 2;

pub fn decode_batch(mut plain: &[u8]) -> Result<(Batch, Samples), DecodeError> {
    let (mut batch, mut samples, mut pending) = (Batch::default(), Samples::default(), Vec::new());
    while !plain.is_empty() {
        if let [SAMPLE_KEY, len @ ..0x80, rest @ ..] = plain
            && let Some((body, rest)) = rest.split_at_checked(usize::from(*len))
            && let Some(sample) = usual_sample(body)
        {
            pending.push(sample);
            plain = rest;
        } else {
            let field = plain;
            let (tag, wire_type) = decode_key(&mut plain)?;
            skip_field(wire_type, tag, &mut plain, DecodeContext::default())?;
            batch.merge(&field[..field.len() - plain.len()])?;
            pending.append(&mut batch.samples);
        }
        if pending.len() == Block::MAX_LEN {
            samples.push_all(&pending);
            pending.clear();
        }
    }
    samples.push_all(&pending);
    Ok((batch, samples))
}

/// `None` unless it has only the known fields, in order, as Flarewalk writes them.
#[inline]
fn usual_sample(mut body: &[u8]) -> Option<Sample> {
    let mut field = |tag: u8| {
        let Some(rest) = body.strip_prefix(&[tag << 3]) else { return Some(0) };
        let mut value = 0;
        for (at, &byte) in rest.iter().take(9).enumerate() {
            value |= u64::from(byte & 0x7F) << (7 * at);
            if byte < 0x80 {
                body = &rest[at + 1..];
                return Some(value);
            }
        }
        None
    };
    let sample = Sample {
        time_us: field(1)?,
        thread: field(2)? as u32,
        stack: field(3)? as u32,
        cpu_us: field(4)? as u32,
        wall_us: field(5)? as u32,
        blocked: field(6)? != 0,
    };
    body.is_empty().then_some(sample)
}
