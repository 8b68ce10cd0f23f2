//! Finds the full names of managed threads that were named before the agent came.
//!
//! Linux keeps only 15 bytes of a name, and the runtime has no call that gives the rest. But the
//! runtime's record of a thread holds a handle to its `Thread` object, which points back at the
//! record and at the name. Offsets differ between versions, so this searches with reads that cannot
//! fault, and believes only a string that starts as the OS's name does.

use crate::os::RECORD_WORDS;
use crate::os::{THREAD_NAME_BYTES, read_memory};
use flarewalk_clr::bytes::Bytes;

const OBJECT_WORDS: usize = 10;
const MAX_NAME_UNITS: u32 = 4096;

fn words(address: u64, count: usize) -> Vec<u64> {
    let bytes =
        (address > 0xFFFF && address.is_multiple_of(8)).then(|| read_memory(address, count * 8));
    bytes
        .flatten()
        .unwrap_or_default()
        .as_chunks()
        .0
        .iter()
        .map(|&word| u64::from_le_bytes(word))
        .collect()
}

fn string_at(object: u64) -> Option<String> {
    let len = Bytes(&read_memory(object.checked_add(8)?, 4)?)
        .u32()
        .filter(|&len| len <= MAX_NAME_UNITS)?;
    Bytes(&read_memory(object + 12, 2 * len as usize + 2)?).utf16()
}

/// The whole name of the thread with this runtime id, if the OS has cut it short.
pub fn recover(record: u64, os_name: &str) -> Option<String> {
    let start = THREAD_NAME_BYTES
        .is_some_and(|limit| os_name.len() >= limit)
        .then(|| os_name.trim_end_matches(char::REPLACEMENT_CHARACTER))?;
    let objects = words(record, RECORD_WORDS).into_iter().flat_map(|handle| words(handle, 1));
    let object = objects
        .map(|object| words(object, OBJECT_WORDS))
        .find(|object| object.contains(&record))?;
    object.into_iter().filter_map(string_at).find(|name| name.starts_with(start))
}
