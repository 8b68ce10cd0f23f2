//! All that an agent says. The test takes down a real session as a collector would, and then plays
//! it, damaged, to a real collector as an agent would.

use crate::harness::{Parser, alone};
use crate::support::*;
use crate::{FLAGS, SCENARIO, mutate};
use fastrand::Rng;
use flarewalk_clr::events::{Event, MethodCode};
use flarewalk_clr::task_events::TaskEvent;
use flarewalk_clr::{heap_walk, spelling};
use flarewalk_protocol::{
    Channel, Code, Greeting, Listener, Message, Opening, Request, decode, encode,
};
use flarewalk_ring::{Reader, Ring};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(60);
const RING_BYTES: usize = Ring::memory_bytes(Ring::CAPACITY);

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    thread: u32,
    /// Since the greeting.
    time_ns: u64,
    message: Vec<u8>,
    capture: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Session {
    greeting: Vec<u8>,
    entries: Vec<Entry>,
}

fn with_ring<T>(file: &File, work: impl FnOnce(Ring) -> T) -> T {
    let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    // SAFETY: the file has a ring's length and began as zeros. No caller keeps the ring.
    unsafe {
        let memory =
            mmap(None, RING_BYTES.try_into().unwrap(), access, MapFlags::MAP_SHARED, file, 0)
                .unwrap();
        let outcome = work(Ring::new(memory.cast(), Ring::CAPACITY));
        munmap(memory, RING_BYTES).unwrap();
        outcome
    }
}

/// Starts a collector, whose command waits for a line and then runs `line` with another socket.
fn connect(sandbox: &Sandbox, line: &[String]) -> (Running, Channel, Opening, File) {
    let script = r#"echo "socket=$FLAREWALK_SOCKET"; read -r FLAREWALK_SOCKET; exec "$@""#;
    let mut recorder = sandbox.recorder(FLAGS, &["sh", "-c", script, "sh"]);
    let mut recorder = crate::confined(sandbox, recorder.args(line)).start();
    let channel = Channel::connect(recorder.expect("socket=").as_ref()).unwrap();
    let (opening, ring) = channel.receive(PATIENCE).unwrap();
    (recorder, channel, opening, ring.unwrap())
}

fn take_down(dotnet: &Dotnet, sandbox: &Sandbox) -> Session {
    let (mut recorder, _, opening, _) = connect(sandbox, &dotnet.scenario(SCENARIO));
    let listener = Listener::bind(&sandbox.path("test.sock")).unwrap();
    recorder.send(listener.path().to_str().unwrap());
    let (channel, file) = (listener.accept(PATIENCE).unwrap(), tempfile::tempfile().unwrap());
    file.set_len(RING_BYTES as u64).unwrap();
    with_ring(&file, |ring| {
        let mut reader = Reader::new(ring, 0x5EED);
        channel.send(&opening, Some(&file)).unwrap();
        let greeting: Greeting = channel.receive(PATIENCE).unwrap().0;
        let origin_ns = greeting.as_ref().unwrap().time_ns;
        let (mut entries, mut seen, mut gone) = (Vec::new(), BTreeMap::new(), false);
        while !gone {
            gone = channel.closes_within(Duration::from_millis(10));
            while reader.read(gone, |entry| {
                // Stacks are most of the bytes, and a few for each kind of entry are enough.
                let stacks: &mut usize = seen.entry(entry.message.first().copied()).or_default();
                *stacks += usize::from(!entry.capture.is_empty());
                entries.push(Entry {
                    thread: entry.thread,
                    time_ns: entry.time_ns.saturating_sub(origin_ns),
                    message: entry.message.into(),
                    capture: if *stacks < 30 || stacks.is_multiple_of(16) {
                        entry.capture.into()
                    } else {
                        Vec::new()
                    },
                });
            }) {}
        }
        recorder.finish().success();
        Session { greeting: encode(&greeting), entries }
    })
}

fn by_kind(session: &Session) -> BTreeMap<Option<u8>, Vec<usize>> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for (index, entry) in session.entries.iter().enumerate() {
        kinds.entry(entry.message.first().copied()).or_default().push(index);
    }
    kinds
}

/// A process costs much to start, so one session takes many blows.
fn damage(random: &mut Rng, bytes: &mut Vec<u8>) {
    let mut session: Session = decode(bytes).unwrap();
    let kinds = by_kind(&session);
    if random.u8(..4) == 0 {
        mutate::bytes(random, &mut session.greeting);
    }
    for _ in 0..1 << random.u8(3..10) {
        let indices = random.choice(kinds.values()).unwrap();
        let (index, other) =
            (*random.choice(indices).unwrap(), random.usize(..session.entries.len()));
        let entry = &mut session.entries[index];
        match random.u8(..12) {
            0 => entry.time_ns = mutate::number(random),
            1 => entry.thread = mutate::number(random) as u32,
            2 => session.entries.swap(index, other),
            3 => session.entries[other] = entry.clone(),
            4..7 if !entry.capture.is_empty() => mutate::bytes(random, &mut entry.capture),
            _ => mutate::bytes(random, &mut entry.message),
        }
    }
    *bytes = encode(&session);
}

/// Returns whether the collector found the program's code in it.
fn play(sandbox: &Sandbox, session: Session) -> bool {
    let Some(mut greeting) = decode::<Greeting>(&session.greeting) else { return false };
    let (mut recorder, channel, _, file) = connect(sandbox, &[]);
    let origin_ns = flarewalk_ring::os::now_ns();
    greeting.iter_mut().for_each(|hello| hello.time_ns = origin_ns);
    channel.send(&greeting, None).unwrap();
    with_ring(&file, |ring| {
        for Entry { thread, time_ns, message, capture } in session.entries {
            let bytes = [&message[..], &capture].concat();
            let Some(mut slot) = ring.claim(bytes.len(), Ring::CAPACITY) else { break };
            slot.bytes()[..bytes.len()].copy_from_slice(&bytes);
            slot.commit(thread, origin_ns.wrapping_add(time_ns), message.len(), capture.len());
        }
    });
    drop(channel);
    let run = recorder.finish().success();
    assert!(!run.stderr.contains("panicked"), "{}", run.stderr);
    greeting.is_ok()
        && sandbox.profile().frames.iter().any(|frame| frame.name == "Scenarios.Faults.Step()")
}

#[test]
fn ring_records_messages_and_event_payloads() {
    let _alone = alone();
    with_one_runtime(|dotnet, sandbox| {
        let session = take_down(dotnet, sandbox);
        let few = |indices: &Vec<usize>| Vec::from_iter(indices.iter().take(20).copied());
        let messages = by_kind(&session).values().flat_map(few).collect::<Vec<_>>();
        let messages = messages.into_iter().map(|index| session.entries[index].message.clone());
        let parse = &|bytes: &[u8]| {
            let _ = (decode::<Greeting>(bytes), decode::<Opening>(bytes), decode::<Request>(bytes));
            let _ = (decode::<Option<Code>>(bytes), flarewalk_ring::Capture::decode(bytes));
            decode::<Message>(bytes).is_some()
        };
        let seeds = messages.filter(|message| !message.is_empty()).collect();
        Parser { name: "messages", megabytes: 64, mutate: mutate::bytes, parse }.fuzz(seeds);

        let mut payloads = BTreeMap::new();
        for (index, entry) in session.entries.iter().enumerate() {
            if let Some(Message::Event { id, payload, .. }) = decode(&entry.message) {
                payloads.insert((id, index % 8), payload.to_vec());
            }
        }
        Parser {
            name: "payloads",
            megabytes: 64,
            mutate: mutate::bytes,
            parse: &read_as_any_event,
        }
        .fuzz(payloads.into_values().collect());

        let parse = &|bytes: &[u8]| play(sandbox, decode(bytes).unwrap());
        Parser { name: "ring-records", megabytes: 256, mutate: damage, parse }
            .fuzz(vec![encode(&session)]);
    });
}

fn read_as_any_event(payload: &[u8]) -> bool {
    let _ = (heap_walk::objects(payload).count(), heap_walk::references(payload).count());
    let _ = (heap_walk::roots(payload).count(), heap_walk::dependents(payload).count());
    let _ = (
        heap_walk::statics(payload).count(),
        MethodCode::parse(payload).map(|it| it.display_name()),
    );
    let read = |id| {
        TaskEvent::parse(id, payload);
        Some(match Event::parse(id, payload)? {
            Event::Allocation(made) => spelling::type_name(&made.type_name),
            Event::CatchStart { method, .. } => spelling::qualified_method(&method),
            _ => String::new(),
        })
    };
    (0..320).filter_map(read).count() > 0
}
