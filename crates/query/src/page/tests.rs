//! The viewer's own queries, on recordings small enough to work out by hand.

use super::*;
use flarewalk_recording::*;
use serde_json::{Value, json};

/// One thread, whose samples follow each other: a stack with `;` between frames, and a duration.
/// A stack that ends in `sleep` is blocked, and frames that start with `sys` are the framework's.
fn builder(samples: &[(&str, u32)]) -> Builder {
    let mut builder = Builder::default();
    builder.process(Process {
        engine: Engine::CpuTimer.into(),
        rate_hz: 100,
        ..Process::default()
    });
    builder.thread(Thread::default());
    let mut time_us = 0;
    for &(names, wall_us) in samples {
        let (stack, blocked) = (stack(&mut builder, names), names.ends_with("sleep"));
        let cpu_us = if blocked { 0 } else { wall_us };
        builder.batch.samples.push(Sample { time_us, thread: 0, stack, cpu_us, wall_us, blocked });
        time_us += u64::from(wall_us);
    }
    builder
}

fn stack(builder: &mut Builder, names: &str) -> StackId {
    let frame = |name: &str| {
        let origin = if name.starts_with("sys") { Origin::Framework } else { Origin::Own };
        let module = builder.module(Module { origin: origin.into(), ..Module::default() });
        builder.frame(name, Some(module), FrameKind::Managed)
    };
    let frames: Vec<_> = names.split(';').map(frame).collect();
    builder.stack_of(frames)
}

fn named(builder: Builder) -> Named {
    Named::after_file("test.flare".as_ref(), builder.finish().unwrap())
}

fn ask(profile: &Profile, query: Value) -> Value {
    let answer = profile
        .answer(&serde_json::from_value(query).unwrap(), &|_| SourceText::default())
        .unwrap();
    serde_json::from_slice(&answer).unwrap()
}

/// Each box as its name, then its values of `fields`.
fn boxes(answer: &Value, fields: &[&str]) -> Vec<String> {
    let describe = |(at, label): (usize, &Value)| {
        let name = answer["labels"][label.as_u64().unwrap() as usize]["name"].as_str().unwrap();
        let values =
            fields.iter().map(|&field| format!(" {}", answer[field][at].as_f64().unwrap()));
        name.to_owned() + &values.collect::<String>()
    };
    answer["label"].as_array().unwrap().iter().enumerate().map(describe).collect()
}

fn cpu() -> Value {
    json!({"filter": {}, "metric": "cpu", "own_code": false})
}

fn tree(profile: &Profile, inverted: bool, zooms: Value, search: &str) -> Value {
    let view = json!({"inverted": inverted, "zooms": zooms, "min_share": 0, "search": search});
    ask(profile, json!({"kind": "tree", "selection": cpu(), "view": view}))
}

#[test]
fn a_zoom_brings_what_was_too_narrow_and_moves_nothing() {
    let samples =
        [("main;hot", 1_000_000), ("main;cool", 30), ("main;cold;a", 9), ("main;cold", 1)];
    let profile = Profile::new(named(builder(&samples)), None);
    let wide = ["all 0 1000040", "main 0 1000040", "hot 0 1000000"];
    assert_eq!(boxes(&tree(&profile, false, json!([]), ""), &["start", "total"]), wide);
    let zoomed = boxes(&tree(&profile, false, json!([[1, 4]]), ""), &["start", "total"]);
    assert_eq!(zoomed, [&wide[..], &["cold 1000030 10", "a 1000030 9"]].concat());
}

#[test]
fn inverting_starts_from_the_leaves_and_a_search_counts_recursion_once() {
    let samples = [("main;x;leaf", 5), ("main;b;leaf", 3), ("main;x;x", 2)];
    let answer = tree(&Profile::new(named(builder(&samples)), None), true, json!([]), "X");
    let nodes = [
        "all 0 10", "leaf 1 8", "x 2 5", "main 3 5", "b 2 3", "main 3 3", "x 1 2", "x 2 2",
        "main 3 2",
    ];
    assert_eq!(boxes(&answer, &["depth", "total"]), nodes);
    assert_eq!(answer["matched"], 7);
}

#[test]
fn a_search_reveals_what_is_too_narrow_in_either_direction() {
    let samples = [("main;hot", 1_000_000), ("main;cool", 30), ("main;cold;sought;leaf", 1)];
    let profile = Profile::new(named(builder(&samples)), None);
    let revealed = |inverted| {
        let view = json!({"inverted": inverted, "zooms": [], "min_share": 0.1, "search": "sought", "reveal": true});
        boxes(&ask(&profile, json!({"kind": "tree", "selection": cpu(), "view": view})), &[])
    };
    assert_eq!(revealed(false), ["all", "main", "hot", "cold", "sought"]);
    assert_eq!(revealed(true), ["all", "hot", "main", "leaf", "sought"]);
}

#[test]
fn lanes_share_out_each_bucket() {
    let mut builder = builder(&[("main", 150), ("main;sleep", 250)]);
    builder.batch.samples[0].cpu_us = 30;
    let wait = Wait { time_us: 200, duration_us: 125, ..Wait::default() };
    builder.batch.waits.extend([wait, Wait { kind: WaitKind::Handle.into(), time_us: 0, ..wait }]);
    // Another thread sets the collection off, and this one is paused all the same.
    let thread = builder.thread(Thread::default()).id;
    let pauses = vec![Pause { time_us: 10, duration_us: 1 }];
    builder.batch.collections.push(Collection { thread, pauses, ..Collection::default() });
    let query = json!({"kind": "lanes", "filter": {"threads": [0]}, "buckets": 4});
    let lane = json!({
        "thread": 0, "cpu_us": 30, "on_cpu": [20, 10, 0, 0],
        "running": [100, 50, 0, 0], "blocked": [0, 50, 100, 100],
        "lock": [0, 0, 100, 25], "paused": [1, 0, 0, 0], "jit": [0, 0, 0, 0],
        "exceptions": [0, 0, 0, 0], "waiting": [0, 0, 0, 0],
    });
    assert_eq!(ask(&Profile::new(named(builder), None), query)["lanes"], json!([lane]));
}

fn chart(builder: Builder, exact: bool, own_code: bool) -> Vec<String> {
    let query = json!({
        "kind": "chart", "thread": 0, "exact": exact, "buckets": 100,
        "selection": {"filter": {}, "metric": "wall", "own_code": own_code},
    });
    boxes(&ask(&Profile::new(named(builder), None), query), &["depth", "start_us", "duration_us"])
}

#[test]
fn a_sampled_chart_joins_neighbours_in_order_of_time() {
    let samples = || {
        let mut builder = builder(&[("m;a", 10), ("m;a;sys1;sys2", 20), ("m;b", 10), ("m;a", 10)]);
        builder.batch.samples.swap(0, 2);
        builder
    };
    let all = ["m 0 0 50", "a 1 0 30", "sys1 2 10 20", "sys2 3 10 20", "b 1 30 10", "a 1 40 10"];
    assert_eq!(chart(samples(), false, false), all);
    assert_eq!(chart(samples(), false, true), [&all[..2], &all[4..]].concat());
}

#[test]
fn of_overlapping_samples_the_first_to_end_wins_and_a_gap_goes_to_the_next() {
    let mut builder = builder(&[("m;sleep", 40), ("m;late", 30), ("m;inside", 5), ("m;last", 25)]);
    let samples = &mut builder.batch.samples;
    (samples[1].time_us, samples[2].time_us) = (30, 10);
    let expected =
        ["sleep 1 0 10", "inside 1 10 5", "sleep 1 15 25", "late 1 40 20", "last 1 60 40"];
    assert_eq!(chart(builder, false, false)[1..], expected);
}

#[test]
fn a_traced_chart_is_exact_and_merges_calls_below_a_pixel() {
    let mut builder = builder(&[("outer", 1000)]);
    let [outer, inner] = ["outer", "outer;inner"].map(|names| stack(&mut builder, names));
    let span = |stack, time_ns, duration_ns| CallSpan { time_ns, thread: 0, stack, duration_ns };
    builder.batch.call_spans.extend((0..100).map(|at| span(inner, 500_000 + at * 1000, 500)));
    builder.batch.call_spans.extend([span(inner, 1500, 20_250), span(outer, 1000, 900_000)]);
    let expected = ["outer 0 1 900", "inner 1 1.5 20.25", "inner 1 500 99.5"];
    assert_eq!(chart(builder, true, false), expected);
}

#[test]
fn a_comparison_matches_by_name_and_has_either_side_s_widths() {
    let before = builder(&[("main;gone", 100_000), ("main;same", 500_000)]);
    let after = builder(&[("main;same", 501_000), ("main;new", 300_000)]);
    let profile = Profile::new(named(after), Some(named(before)));
    let changes = |before| {
        let view = json!({"inverted": false, "zooms": [], "min_share": 0, "search": ""});
        let page = json!({"sort": "own", "descending": true, "search": "", "limit": 1});
        let query = json!({
            "kind": "changes", "selection": cpu(), "before": before, "view": view, "page": page,
        });
        ask(&profile, query)
    };
    assert_eq!(boxes(&changes(true)["tree"], &["total"])[2..], ["same 500000", "gone 100000"]);
    let after = changes(false);
    assert_eq!(boxes(&after["tree"], &["total"])[2..], ["same 501000", "new 300000"]);
    assert_eq!(after["nodes"][3][1], json!({"before": 0, "after": 300_000, "noise": 30_000}));
    assert_eq!(after["rows"][0]["label"]["name"], "new");
}

#[test]
fn the_source_opens_in_own_code_and_each_line_that_waits_has_its_row() {
    let mut builder = builder(&[]);
    let file = builder.file(SourceFile::default());
    let mut at = |name: &str, line| {
        let plain = stack(&mut builder, name);
        let entry = builder.batch.stacks[plain as usize - 1];
        let location = Some(builder.location(Location { file, line, ..Location::default() }));
        builder.stack(Stack { location, ..entry })
    };
    let [library, rare, common] = [at("sys", 1), at("main", 2), at("main", 3)];
    for (stack, cpu_us) in [(library, 9), (rare, 5), (common, 1)] {
        builder.batch.samples.push(Sample { stack, cpu_us, wall_us: 9, ..Sample::default() });
    }
    let wait = |stack| Wait { stack, duration_us: 1, ..Wait::default() };
    builder.batch.waits.extend([rare, common, common].map(wait));
    let profile = Profile::new(named(builder), None);
    let page = json!({"sort": "", "descending": true, "search": "", "limit": 9});

    let lines = ask(&profile, json!({"kind": "lines", "selection": cpu(), "page": page}));
    assert_eq!((&lines["rows"][0]["line"], &lines["hottest"]), (&json!(1), &json!([0, 2])));
    let locks = ask(&profile, json!({"kind": "locks", "selection": cpu(), "page": page}));
    assert_eq!((&locks["rows"][0]["count"], &locks["rows"][1]["count"]), (&json!(2), &json!(1)));
    assert_eq!(locks["rows"][0]["trace"]["sites"][0]["place"], json!([0, 3]));
}

#[test]
fn an_empty_recording_and_ids_out_of_range_get_answers() {
    let profile = Profile::new(named(Builder::default()), None);
    let page = json!({"sort": "?", "descending": false, "search": "", "limit": 9});
    let view = json!({"inverted": true, "zooms": [[7, 7]], "min_share": 2, "search": "*"});
    let kinds = "overview activity tree methods neighbours types exceptions throws collections \
                 compilations locks lanes chart lines findings";
    for kind in kinds.split_whitespace() {
        let query = json!({
            "kind": kind, "filter": {"from_us": u64::MAX, "to_us": 0, "threads": [9]},
            "selection": cpu(), "page": page, "view": view, "buckets": 0, "min_share": -1,
            "label": 9, "type_name": "", "thread": 9, "exact": false,
        });
        assert!(ask(&profile, query).is_object(), "{kind}");
    }
}
