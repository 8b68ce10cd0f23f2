//! A recording of each released format version must open, whole, for ever.
//!
//! Never record a fixture again. Version 1 is half a second of the sample shop on .NET 10, with
//! `--live` and `--calls`. A second has the records that were added to it: it is a small async program,
//! with `--heap`, `--async` and `--embed-source`. Version 2 is the shop again, in three segments.

use flarewalk_recording::{FORMAT_VERSION, Recording, Sample, read};

fn fixture(version: impl std::fmt::Display) -> Recording {
    let path = format!("{}/tests/fixtures/version-{version}.flare", env!("CARGO_MANIFEST_DIR"));
    let opened = read(std::fs::File::open(&path).expect(&path)).unwrap();
    assert_eq!(opened.damage, None);
    opened.recording
}

#[test]
fn every_version_has_a_fixture() {
    assert!((1..=FORMAT_VERSION).all(|version| fixture(version).end.is_some()));
}

#[test]
fn version_1_reads_as_it_did() {
    let shop = fixture(1);
    assert_eq!(shop.run.command, ["dotnet", "Shop.dll", "0.5"]);
    assert_eq!(shop.processes[0].runtime_version.as_deref(), Some("10.0.0"));
    assert_eq!((shop.threads.len(), shop.samples.len(), shop.duration_us), (16, 249, 811_103));
    assert_eq!(shop.samples.iter().map(|sample| sample.cpu_us).sum::<u32>(), 636_293);
    assert_eq!(shop.samples.iter().map(|sample| sample.wall_us).sum::<u32>(), 9_885_445);
    assert_eq!(shop.allocations.iter().map(|made| made.bytes).sum::<u64>(), 455_256_081);
    let alive = shop.survivors.iter().filter(|survivor| survivor.freed_us.is_none());
    assert_eq!(alive.map(|survivor| survivor.allocation.bytes).sum::<u64>(), 8_883_363);
    assert_eq!(
        (shop.exceptions.len(), shop.collections.len(), shop.compilations.len()),
        (105, 27, 106)
    );
    assert_eq!(shop.waits.iter().map(|wait| wait.duration_us).sum::<u64>(), 215_343 + 1_203_485);
    assert_eq!(shop.readings.iter().map(|reading| reading.resident_bytes).max(), Some(83_152_896));
    assert_eq!(shop.calls.iter().map(|calls| calls.count).sum::<u64>(), 596);

    let path =
        |stack| shop.walk(stack).map(|entry| shop.frames[entry.frame as usize].name.as_str());
    let charge = ["Shop.Checkout.ChargeCard(decimal)", "Shop.Checkout.ServeCustomer()"];
    assert_eq!(shop.call_spans.iter().filter(|span| path(span.stack).eq(charge)).count(), 298);
}

#[test]
fn lines_awaits_and_snapshots_read_as_they_did() {
    let till = fixture("1-source");
    let in_the_loop = |sample: &Sample| {
        let leaf = till.stacks[sample.stack as usize];
        let line = leaf.location.map(|id| till.locations[id as usize].line);
        leaf.inlined && line == Some(30) && till.walk(sample.stack).any(|entry| entry.awaiting)
    };
    assert_eq!(
        till.samples.iter().filter(in_the_loop).map(|sample| sample.cpu_us).sum::<u32>(),
        115_005
    );
    let [file] = &till.files[..] else { panic!("{:?}", till.files) };
    assert!(file.verify(file.text.as_ref().unwrap().as_bytes()).is_some());
    assert_eq!(till.awaits.iter().map(|awaits| awaits.duration_us).sum::<u64>(), 368_512);

    let heap = &till.snapshots[0];
    assert_eq!(
        (heap.why_partial(), heap.objects, heap.bytes.iter().sum()),
        (None, 4363, 388_128u64)
    );
    let name = |id: u32| till.texts[id as usize].as_str();
    let list =
        heap.listed_roots().find(|root| root.name.map(name) == Some("Till.Receipts")).unwrap();
    let held_by = |object: u32| heap.graph().nth(object as usize).unwrap().collect::<Vec<_>>();
    assert_eq!(held_by(held_by(list.object)[0]).len(), 20);
}

#[test]
fn version_2_reads_as_it_did() {
    let shop = fixture(2);
    assert_eq!(shop.run.command, ["dotnet", "Shop.dll", "1.5"]);
    assert_eq!((shop.threads.len(), shop.samples.len(), shop.duration_us), (20, 885, 1_715_358));
    assert_eq!((shop.frames.len(), shop.stacks.len()), (954, 2290));
    let time = |(cpu, wall), it: Sample| (cpu + it.cpu_us, wall + it.wall_us);
    assert_eq!(shop.samples.iter().fold((0, 0), time), (2_503_614, 23_631_437));
    assert_eq!(shop.allocations.iter().map(|made| made.bytes).sum::<u64>(), 1_692_222_930);
    let alive = shop.survivors.iter().filter(|survivor| survivor.freed_us.is_none());
    assert_eq!(alive.map(|survivor| survivor.allocation.bytes).sum::<u64>(), 4_309_333);
    let events = [shop.exceptions.len(), shop.collections.len(), shop.compilations.len()];
    assert_eq!(events, [315, 69, 435]);
    assert_eq!(shop.waits.iter().map(|wait| wait.duration_us).sum::<u64>(), 3_601_549);
    assert_eq!(shop.calls.iter().map(|calls| calls.count).sum::<u64>(), 1037);
    assert_eq!(shop.snapshots[0].objects, 3704);
}
