//! Properties of the file format, as `docs/format.md` states them.

use flarewalk_recording::*;
use proptest::collection::vec;
use proptest::prelude::*;
use prost::Message;

const FILE_HEADER_BYTES: usize = 12;

/// Adds one record of every kind, with figures made from `n`.
fn add_records(builder: &mut Builder, name: &str, n: u64) {
    let (small, name) = (n as u32, name.to_owned());
    let module = builder.module(Module { name: name.clone(), ..Module::default() });
    let frame = builder.frame(&name, Some(module), FrameKind::Managed);
    let (stack, text) = (builder.stack_of(vec![frame; n as usize % 4]), builder.text(&name));
    let process =
        builder.process(Process { pid: small, modules: vec![module], ..Process::default() }).id;
    let first = builder.thread(Thread { process, os_id: small, ..Thread::default() });
    let (thread, time_us) = (first.id, n);
    let allocation = Allocation {
        time_us,
        thread,
        stack,
        type_name: text,
        bytes: n,
        objects: n / 3,
        heap: 1,
        summed: true,
        borrowed_stack: true,
    };
    let survivor = builder.survivor(allocation);

    let file = builder.file(SourceFile {
        path: name.clone(),
        checksum_kind: ChecksumKind::Sha256.into(),
        checksum: n.to_le_bytes().into(),
        text: Some(name.clone()),
    });
    let location =
        Some(builder.location(Location { file, line: small, tier: Some(text), method: 0 }));
    let labels =
        Some(builder.labels(Labels { endpoint: Some(text), span: Some(text), request: n }));
    let stack = builder.stack(Stack {
        work: RuntimeWork::Allocation.into(),
        parent: stack,
        frame,
        inlined: true,
        location,
        awaiting: true,
        handler_of: small,
        labels,
    });

    let batch = &mut builder.batch;
    batch.awaits.push(Awaits {
        time_us,
        thread,
        stack,
        count: n,
        duration_us: n,
        span_us: n,
        max_us: n,
    });
    batch.native_allocations.push(allocation);
    let generations = vec![Generation { used_bytes: n, committed_bytes: n }];
    batch.footprints.push(Footprint { time_us, process, generations, ..Footprint::default() });
    batch.holds.push(Wait { time_us, thread, stack, duration_us: n, ..Wait::default() });
    let phases =
        vec![Phase { before_us: n, duration_us: n, thread: Some(thread), call: Some(text) }];
    batch.requests.push(Request {
        end_us: time_us,
        id: n,
        endpoint: text,
        phases,
        ..Request::default()
    });
    let (durations_us, counts) = (vec![n], vec![n]);
    batch.served.push(Served {
        time_us,
        endpoint: text,
        durations_us,
        counts,
        ..Served::default()
    });
    // Each continues the one before.
    batch.snapshots.push(Snapshot {
        id: 0,
        process,
        time_us,
        pause_us: n,
        objects: small,
        missing: Some(name.clone()),
        roots: vec![Root { object: small, kind: RootKind::Static.into(), name: Some(text) }],
        type_names: vec![text; 2],
        bytes: vec![n, 0],
        reference_counts: vec![2, 0],
        fields: vec![HeapField { name: text, is_handler: true, site: stack }],
        reference_fields: vec![1, 0],
        at_exit: true,
        references: vec![small, 0],
    });
    batch.run = Some(Run { command: vec![name.clone()], ..Run::default() });
    batch.threads.push(Thread { name: name.clone(), end_us: Some(n), ..first });
    batch.survivors.push(Survivor { freed_us: Some(n), ..survivor });
    batch.samples.push(Sample {
        time_us,
        thread,
        stack,
        cpu_us: small,
        wall_us: !small,
        blocked: n.is_multiple_of(2),
    });
    batch.allocations.push(allocation);
    batch.exceptions.push(Exception {
        time_us,
        thread,
        stack,
        type_name: text,
        message: Some(text),
        catcher: Some(frame),
        unhandled: true,
        object: n,
        is_rethrow: true,
        passed_to_task: true,
        rethrows: n,
        counted: n,
        borrowed_stack: true,
    });
    let pauses = vec![Pause { time_us, duration_us: n }];
    batch.collections.push(Collection {
        time_us,
        thread,
        stack,
        pauses,
        generation_bytes: vec![0, n],
        ..Collection::default()
    });
    batch.compilations.push(Compilation {
        time_us,
        thread,
        stack,
        method: frame,
        tier: text,
        duration_us: n,
        code_bytes: small,
    });
    batch.waits.push(Wait {
        time_us,
        thread,
        stack,
        duration_us: n,
        kind: 1,
        spinning: true,
        borrowed_stack: true,
        lock: n,
        holder: Some(thread),
        holder_stack: Some(stack),
        unfinished: true,
    });
    batch.costs.push(Cost { time_us, collector_us: n, agent_us: 1, targets_us: 2 });
    batch.calls.push(Calls { time_us, thread, stack, count: n, self_ns: n });
    batch.call_spans.push(CallSpan { time_ns: n, thread, stack, duration_ns: n });
    batch.readings.push(Reading { time_us, process, heap_bytes: Some(0), ..Reading::default() });
    batch.losses.push(Loss { time_us, what: name.clone(), count: n });
    batch.notes.push(name);
}

/// The batches of a whole recording.
fn batches() -> impl Strategy<Value = Vec<Batch>> {
    vec(vec((".{0,8}", any::<u64>()), 0..3), 1..4).prop_map(|chunks| {
        let mut builder = Builder::default();
        let batches = chunks.into_iter().map(|records| {
            records.iter().for_each(|(name, n)| add_records(&mut builder, name, *n));
            builder.take()
        });
        let mut batches: Vec<_> = batches.collect();
        batches.last_mut().unwrap().end = Some(End { time_us: 1, exit_code: Some(-1) });
        batches
    })
}

fn file(batches: &[Batch]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new()).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.into_inner()
}

fn joined(batches: &[Batch]) -> Recording {
    let mut merger = Merger::default();
    batches.iter().for_each(|batch| merger.append(batch.clone()).unwrap());
    merger.finish()
}

/// How many chunks end within the first `len` bytes of the file.
fn whole_chunks(batches: &[Batch]) -> impl Fn(usize) -> usize {
    let ends: Vec<_> = (1..=batches.len()).map(|count| file(&batches[..count]).len()).collect();
    move |len| ends.partition_point(|&end| end <= len)
}

/// A chunk as the specification describes it.
fn chunk(plain: &[u8]) -> Vec<u8> {
    let packed = zstd::bulk::compress(plain, 1).unwrap();
    let header = [packed.len() as u32, plain.len() as u32, crc32fast::hash(&packed)];
    [header.map(u32::to_le_bytes).concat(), packed].concat()
}

/// `cargo xtask soak` asks for more cases, and for other seeds.
fn config() -> ProptestConfig {
    let seed = std::env::var("FLAREWALK_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let cases = if std::env::var_os("FLAREWALK_TEST_LONG").is_some() { 100 } else { 16 };
    let rng_seed = prop::test_runner::RngSeed::Fixed(seed);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn what_is_written_is_read(batches in batches()) {
        let opened = read(file(&batches).as_slice()).unwrap();
        prop_assert_eq!(opened.damage, None);
        prop_assert_eq!(opened.recording, joined(&batches));
    }

    #[test]
    fn a_recording_in_memory_is_written_as_it_is(batches in batches()) {
        let (mut recording, mut bytes) = (joined(&batches), Vec::new());
        recording.write(&mut bytes).unwrap();
        recording.end = Some(End { time_us: recording.duration_us, exit_code: Some(-1) });
        prop_assert_eq!(read(bytes.as_slice()).unwrap().recording, recording);
    }

    #[test]
    fn a_file_cut_at_any_byte_opens_up_to_its_last_whole_chunk(batches in batches()) {
        let (bytes, whole) = (file(&batches), whole_chunks(&batches));
        for len in 1..bytes.len() {
            let opened = read(&bytes[..len]).unwrap();
            prop_assert_eq!(opened.damage, Some(Damage::Cut));
            prop_assert_eq!(opened.recording, joined(&batches[..whole(len)]));
        }
    }

    #[test]
    fn a_changed_byte_never_changes_a_figure(batches in batches(), flip in 1..=255u8) {
        let (mut bytes, whole) = (file(&batches), whole_chunks(&batches));
        for at in FILE_HEADER_BYTES..bytes.len() {
            bytes[at] ^= flip;
            let opened = read(bytes.as_slice()).unwrap();
            let kept = if opened.damage.is_some() { whole(at) } else { batches.len() };
            prop_assert_eq!(opened.recording, joined(&batches[..kept]));
            bytes[at] ^= flip;
        }
    }

    #[test]
    fn unknown_kinds_of_record_are_skipped(batches in batches(), tag in 1000..100_000u32, body: Vec<u8>) {
        let mut unknown = Vec::new();
        prost::encoding::bytes::encode(tag, &body, &mut unknown);
        let mut bytes = file(&[]);
        for batch in &batches {
            bytes.extend(chunk(&unknown));
            bytes.extend(chunk(&[&unknown[..], &batch.encode_to_vec(), &unknown].concat()));
        }
        let opened = read(bytes.as_slice()).unwrap();
        prop_assert_eq!(opened.damage, None);
        prop_assert_eq!(opened.recording, joined(&batches));
    }
}

#[test]
fn unknown_fields_of_a_record_are_skipped() {
    let mut loss = Loss { time_us: 1, what: "samples".into(), count: 2 }.encode_to_vec();
    prost::encoding::uint64::encode(99, &7, &mut loss);
    let mut batch = Vec::new();
    prost::encoding::bytes::encode(18, &loss, &mut batch);
    let opened = read([file(&[]), chunk(&batch)].concat().as_slice()).unwrap();
    assert_eq!(opened.recording.losses[0].count, 2);
}

#[test]
fn a_chunk_that_refers_to_nothing_is_left_out_whole() {
    let batch =
        Batch { samples: vec![Sample::default()], notes: vec!["lost".into()], ..Batch::default() };
    let opened = read(file(&[batch]).as_slice()).unwrap();
    assert!(matches!(opened.damage, Some(Damage::Corrupt { offset: 12, .. })));
    assert_eq!(opened.recording, Recording::default());
}

#[test]
fn a_newer_version_is_refused() {
    let bytes = [&MAGIC[..], &(FORMAT_VERSION + 1).to_le_bytes()].concat();
    assert!(matches!(read(bytes.as_slice()), Err(ReadError::Newer(_))));
}

#[test]
fn the_properties_cover_every_kind_of_record() {
    let mut builder = Builder::default();
    add_records(&mut builder, "name", 1);
    // An outline is for finding a file, and is no part of what it holds.
    let (end, outline) = (Some(End::default()), Some(Outline::default()));
    let batch = Batch { end, outline, ..Segmenter::default().take(&mut builder) };
    let text = format!("{batch:#?}");
    let is_empty = |line: &&str| line.ends_with(": [],") || line.ends_with(": None,");
    let empty: Vec<_> = text.lines().filter(|l| !l.starts_with("     ")).filter(is_empty).collect();
    assert_eq!(empty, [""; 0]);
}

fn field(tag: u32, body: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::bytes::encode(tag, &body.to_vec(), &mut bytes);
    bytes
}

#[test]
fn a_small_file_that_would_fill_the_memory_is_refused() {
    let empty_processes = field(2, &[]).repeat(20_000_000);
    // A group is skipped by the decoder, and must not end the weighing.
    let behind_a_group =
        [&[0xFB, 0x07][..], &field(12, &[0xFF]), &[0xFC, 0x07], &empty_processes].concat();
    let empty_arguments = field(1, &field(1, &[]).repeat(100_000_000));
    for plain in [empty_processes, behind_a_group, empty_arguments] {
        let bytes = [file(&[]), chunk(&plain)].concat();
        assert!(bytes.len() < 100_000);
        assert!(matches!(read(bytes.as_slice()), Err(ReadError::TooLarge)));
    }
    let endless = [file(&[]), chunk(&field(1000, &vec![0; 8 << 20])).repeat(100_000)].concat();
    assert!(matches!(read(endless.as_slice()), Err(ReadError::TooLarge)));
}

#[test]
fn a_stack_may_be_as_deep_as_the_limit_and_no_deeper() {
    let mut writer = Writer::new(Vec::new()).unwrap();
    writer.write(&Batch { frames: vec![Frame::default()], ..Batch::default() }).unwrap();
    let mut add = |parents: std::ops::Range<u32>| {
        let stacks = parents.map(|parent| Stack { parent, ..Stack::default() }).collect();
        writer.write(&Batch { stacks, ..Batch::default() }).unwrap();
    };
    let limit = Recording::MAX_DEPTH as u32;
    (0..limit).step_by(1 << 18).for_each(|first| add(first..first + (1 << 18)));
    add(limit..limit + 1);
    let bytes = writer.into_inner();
    assert!(matches!(read(bytes.as_slice()), Err(ReadError::TooDeep)));
    let before_the_last = read(&bytes[..bytes.len() - 1]).unwrap().recording;
    assert_eq!(before_the_last.walk(limit).count(), Recording::MAX_DEPTH);
}

#[test]
fn a_name_past_the_limit_is_cut_with_a_note() {
    let longest = "x".repeat(Recording::MAX_NAME_BYTES);
    let texts = vec![longest.clone(), "工".repeat(Recording::MAX_NAME_BYTES)];
    let recording =
        read(file(&[Batch { texts, ..Batch::default() }]).as_slice()).unwrap().recording;
    assert!(recording.texts[0] == longest);
    assert!(recording.texts[1] == "工".repeat(Recording::MAX_NAME_BYTES / 3) + "…");
    assert!(recording.notes[0].contains("1 MiB"));
}
