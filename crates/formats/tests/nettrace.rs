//! Format 6, which the runtimes themselves do not write yet, on a trace made by its specification.

use flarewalk_formats::nettrace;
use flarewalk_query::Chain;
use flarewalk_recording::{Damage, Recording};

const SAMPLE: u8 = 1;
const METHOD_LOAD: u8 = 2;
const CODE_ADDRESS: u64 = 0x1000;

fn block(kind: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as u32 | u32::from(kind) << 24).to_le_bytes()[..], &body].concat()
}

fn text(text: &str) -> Vec<u8> {
    [&[text.len() as u8], text.as_bytes()].concat()
}

fn row(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as u16).to_le_bytes()[..], &body].concat()
}

fn method_load(name: &str) -> Vec<u8> {
    let numbers = [1, 1, CODE_ADDRESS].map(u64::to_le_bytes).concat();
    let texts = format!("App\0{name}\0void  ()\0");
    let texts = texts.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [numbers, [16u32, 0, 8].map(u32::to_le_bytes).concat(), texts].concat()
}

/// A compressed row for thread 1 and stack 1, which comes `delay_ms` after the last.
fn event(metadata: u8, skipped: u8, delay_ms: u8, payload: &[u8]) -> Vec<u8> {
    let flags = 1 | 2 | 4 | 8 | 16 | 128;
    [&[flags, metadata, skipped, 1, 0, 1, 1, delay_ms, 0, payload.len() as u8], payload].concat()
}

/// Two samples in one method, then one in another that took its address, with three events lost.
fn trace() -> Vec<u8> {
    let date = [2024u16, 1, 1, 1, 0, 0, 0, 0].map(u16::to_le_bytes).concat();
    let (clock, sizes) =
        ([0u64, 1000].map(u64::to_le_bytes).concat(), [8u32, 1].map(u32::to_le_bytes).concat());
    let in_managed_code = 2u32.to_le_bytes();
    let plain_row = [
        [0u32, SAMPLE.into(), 8].map(u32::to_le_bytes).concat(),
        [1u64, 1].map(u64::to_le_bytes).concat(),
        [0u32, 1].map(u32::to_le_bytes).concat(),
        30u64.to_le_bytes().to_vec(),
        [0u32, 4, 2].map(u32::to_le_bytes).concat(),
    ];
    [
        b"Nettrace\0\0\0\0\x06\0\0\0\x01\0\0\0".to_vec(),
        block(1, &[&date, &clock, &sizes, &text("HardwareThreadCount"), &text("12")]),
        block(
            3,
            &[
                &row(&[]),
                &row(&[
                    &[SAMPLE],
                    &text("Microsoft-DotNETCore-SampleProfiler"),
                    &[0],
                    &text(""),
                    &[0; 4],
                ]),
                &row(&[
                    &[METHOD_LOAD],
                    &text("Microsoft-Windows-DotNETRuntime"),
                    &[0x8f, 1],
                    &text(""),
                    &[0; 4],
                ]),
            ],
        ),
        block(6, &[&row(&[&[1, 2, 42, 3, 43, 1], &text("Worker")])]),
        block(
            5,
            &[&[1u32, 1, 8].map(u32::to_le_bytes).concat(), &(CODE_ADDRESS + 4).to_le_bytes()],
        ),
        block(99, &[b"a kind from a later minor version"]),
        block(
            2,
            &[
                &[20, 0, 1, 0],
                &[0; 16],
                &event(METHOD_LOAD, 0, 1, &method_load("First")),
                &event(SAMPLE, 0, 9, &in_managed_code),
                &event(SAMPLE, 3, 10, &in_managed_code),
                &event(METHOD_LOAD, 0, 5, &method_load("Second")),
            ],
        ),
        block(2, &[&[20, 0, 0, 0], &[0; 16], &plain_row.concat()]),
        block(4, &[&[0; 8], &[1u32, 1].map(u32::to_le_bytes).concat(), &[1, 8]]),
        block(0, &[]),
    ]
    .concat()
}

fn samples(recording: &Recording) -> Vec<(u64, u32, String)> {
    let name = |stack| Chain::new(recording, stack).leaf_first().collect();
    recording.samples.iter().map(|s| (s.time_us, s.cpu_us, name(s.stack))).collect()
}

#[test]
fn it_is_read_with_its_threads_losses_and_reused_addresses() {
    let opened = nettrace::read(trace().as_slice()).unwrap();
    let recording = &opened.recording;
    assert_eq!(opened.damage, None);
    assert_eq!((recording.run.cores, recording.run.started_unix_us), (12, 1_704_067_200_000_000));
    let thread = &recording.threads[0];
    assert_eq!(
        (recording.processes[0].pid, thread.os_id, thread.name.as_str()),
        (42, 43, "Worker")
    );
    let expected = [(10_000, "App.First()"), (20_000, "App.First()"), (30_000, "App.Second()")];
    assert_eq!(samples(recording), expected.map(|(time_us, name)| (time_us, 10_000, name.into())));
    assert_eq!(recording.losses[0].count, 3);
}

#[test]
fn cut_at_any_byte_it_says_so() {
    let bytes = trace();
    for len in nettrace::MAGIC.len()..bytes.len() {
        match nettrace::read(&bytes[..len]) {
            Ok(opened) => assert_eq!(opened.damage, Some(Damage::Cut)),
            Err(error) => {
                assert!(matches!(error, nettrace::Error::NoHeader) && len < 100, "{error}")
            }
        }
    }
}

#[test]
fn with_any_byte_changed_it_is_refused_or_gives_a_valid_recording() {
    for at in 0..trace().len() {
        for value in [0, 1, 0x7f, 0x80, 0xff] {
            let mut bytes = trace();
            bytes[at] = value;
            assert!(!matches!(nettrace::read(bytes.as_slice()), Err(nettrace::Error::Invalid(_))));
        }
    }
}
