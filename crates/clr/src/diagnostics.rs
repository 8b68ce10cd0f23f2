//! The runtime's diagnostics protocol: one command and its answer on each connection.

use crate::bytes::Bytes;
use crate::hresult::HResult;
use std::io::{self, Read, Write};

const MAGIC: &[u8; 14] = b"DOTNET_IPC_V1\0";
const HEADER_BYTES: usize = 20;

/// Sends a command, given by its set and its id. Returns the answer's payload, or the runtime's error.
pub fn command(
    stream: &mut (impl Read + Write),
    command: [u8; 2],
    payload: &[u8],
) -> io::Result<Result<Vec<u8>, HResult>> {
    let len =
        u16::try_from(HEADER_BYTES + payload.len()).map_err(|_| io::ErrorKind::InvalidInput)?;
    stream
        .write_all(&[MAGIC.as_slice(), &len.to_le_bytes(), &command, &[0, 0], payload].concat())?;
    let mut header = [0; HEADER_BYTES];
    stream.read_exact(&mut header)?;
    let [.., low, high, _set, id, _, _] = header;
    let mut answer =
        vec![0; usize::from(u16::from_le_bytes([low, high])).saturating_sub(HEADER_BYTES)];
    stream.read_exact(&mut answer)?;
    Ok(if id == 0 { Ok(answer) } else { Err(status(&answer)) })
}

fn status(answer: &[u8]) -> HResult {
    Bytes(answer).u32().map_or(crate::hresult::FAIL, u32::cast_signed)
}

/// A string as commands carry it: a count, then UTF-16 with a zero at the end.
pub fn text(text: &str) -> Vec<u8> {
    let units: Vec<u8> = text.encode_utf16().chain([0]).flat_map(u16::to_le_bytes).collect();
    [&(units.len() as u32 / 2).to_le_bytes(), units.as_slice()].concat()
}

/// Has the runtime load a profiler, given its class id in braces and its path as the runtime sees it.
pub fn attach_profiler(
    stream: &mut (impl Read + Write),
    class_id: &str,
    path: &str,
) -> io::Result<HResult> {
    const TIMEOUT_MS: u32 = 10_000;
    let digits = u128::from_str_radix(&class_id.replace(['{', '}', '-'], ""), 16)
        .map_err(|_| io::ErrorKind::InvalidInput)?;
    let mut id = digits.to_be_bytes();
    [0..4, 4..6, 6..8].into_iter().for_each(|field| id[field].reverse());
    let payload =
        [&TIMEOUT_MS.to_le_bytes(), id.as_slice(), &text(path), &0u32.to_le_bytes()].concat();
    Ok(command(stream, [3, 1], &payload)?.map_or_else(|error| error, |answer| status(&answer)))
}

/// Has the runtime run a start-up hook: now, or before `Main` if it is still starting.
pub fn apply_startup_hook(stream: &mut (impl Read + Write), path: &str) -> io::Result<HResult> {
    Ok(command(stream, [4, 7], &text(path))?.map_or_else(|error| error, |answer| status(&answer)))
}

/// Such as `10.0.0`. Runtimes before .NET 6 do not answer.
pub fn runtime_version(stream: &mut (impl Read + Write)) -> Option<String> {
    let answer = command(stream, [4, 4], &[]).ok()?.ok()?;
    // After the process id and a cookie: the command line, OS, processor and entry assembly.
    let mut answer = Bytes::at(&answer, 8 + 16)?;
    for _ in 0..4 {
        let len = answer.u32()?;
        answer.take(len as usize * 2)?;
    }
    let version = answer.u32().and_then(|_len| answer.utf16())?;
    version.split(['+', ' ']).next().map(str::to_owned)
}
