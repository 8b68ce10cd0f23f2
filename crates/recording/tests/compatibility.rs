//! A recording of each released format version must open, whole, for ever.
//!
//! Never record a fixture again. Version 1 is half a second of the sample shop on .NET 10, with
//! `--live` and `--calls`.

use flarewalk_recording::{FORMAT_VERSION, Recording, read};

fn fixture(version: u32) -> Recording {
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
