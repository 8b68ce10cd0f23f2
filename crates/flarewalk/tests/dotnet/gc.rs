//! Collections and gauges agree with the runtime's own figures.

use crate::support::*;
use flarewalk_recording::CollectionKind;

fn check_collections(server: bool, background: bool) {
    each_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.recorder("", &dotnet.scenario("collections"));
        recorder.env("DOTNET_gcServer", u8::from(server).to_string());
        recorder.env("DOTNET_gcConcurrent", u8::from(background).to_string());
        let Recorded { run, profile } = sandbox.recorded(&mut recorder);
        assert_eq!(run.text("server_gc") == "True", server);

        let mut collections = profile.collections.clone();
        collections.sort_by_key(|collection| collection.number);
        assert!(collections.iter().map(|c| u64::from(c.number)).eq(1..=run.number("count_0")));
        for generation in 1..=2 {
            let count = collections.iter().filter(|c| c.generation >= generation).count();
            assert_eq!(count as u64, run.number(&format!("count_{generation}")));
        }

        let induce = "Scenarios.Collections.Induce()";
        let induced: Vec<_> = collections.iter().filter(|c| profile.has(c.stack, induce)).collect();
        assert_eq!(induced.len(), 6, "{collections:#?}");
        assert!(induced.iter().all(|c| c.reason.contains("induced")), "{induced:#?}");
        assert_says(&collections[0].reason, "allocation");

        let last_background = collections.iter().rfind(|c| c.kind() == CollectionKind::Background);
        let number = last_background.map_or(0, |collection| collection.number.into());
        assert_eq!(number, run.number("background_number"));
        assert_eq!(number != 0, background, "profiling changed the GC's mode");

        assert!(collections.iter().all(|collection| !collection.pauses.is_empty()));
        let paused = collections.iter().flat_map(|c| &c.pauses).map(|p| p.duration_us).sum();
        // The runtime stops its own clock before it wakes the threads, which a busy machine delays.
        assert_near("the total pause", paused, run.number("pause_us"), 0.35);
        let heap = collections.last().unwrap().generation_bytes.iter().sum();
        assert_near("the heap", heap, run.number("heap_bytes"), 0.05);

        let json = sandbox.report("--view gc --json").json();
        assert_eq!(json["collections"].as_array().unwrap().len(), collections.len());
    });
}

#[test]
fn workstation() {
    check_collections(false, false);
}

#[test]
fn workstation_with_background_collections() {
    check_collections(false, true);
}

#[test]
fn server_with_background_collections() {
    check_collections(true, true);
}

#[test]
fn gauges_follow_heap_memory_cpu_and_pool() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { run, profile } = sandbox.record("", &dotnet.scenario("pool"));
        let readings = || profile.readings.iter();
        assert!(readings().count() >= 3, "{:?}", profile.readings);
        let heap = readings().filter_map(|reading| reading.heap_bytes).max().unwrap();
        assert_near("the heap", heap, run.number("heap_bytes"), 0.1);
        let resident = readings().map(|reading| reading.resident_bytes).max().unwrap();
        assert_near("resident memory", resident, run.number("resident_bytes"), 0.1);
        let cpu = readings().map(|reading| reading.cpu_us).max().unwrap();
        assert_near("CPU time", cpu, run.number("process_cpu_us"), 0.25);
        let pool = readings().filter_map(|reading| reading.pool_threads).max();
        assert_eq!(pool.map(u64::from), Some(run.number("pool_threads")));
    });
}
