//! Symbols in unusual places, and code without unwind tables.

use crate::native_programs::{SOURCES, build};
use crate::support::*;
use std::fs;

#[test]
fn packed_and_split_debug_information_is_read() {
    let split = "gcc -O2 -g -gsplit-dwarf -pthread -o split split.c";
    for (lines, inlined) in [
        ("gcc -O2 -g -gz=zlib-gnu -pthread -o split split.c", true),
        (split, true),
        ("clang -O2 -g -gsplit-dwarf -pthread -c split.c\nclang -pthread -o split split.o", true),
        (&format!("{split} -gdwarf-4\ndwp -e split\nrm split.dwo"), true),
        (
            "gcc -O2 -pthread -o full split.c
             objcopy -S --only-keep-debug --keep-symbol=sixty --keep-symbol=main full mini
             xz mini
             objcopy -S --add-section .gnu_debugdata=mini.xz full split",
            false,
        ),
    ] {
        println!("{lines}");
        let profile = build(lines).record("", &["./split", "200"]).profile;
        profile.assert_ran(&["main", "sixty", "spin"][..2 + usize::from(inlined)], 50);
    }
}

#[test]
fn frame_pointers_serve_where_there_are_no_tables() {
    let bare = "gcc -O2 -fno-asynchronous-unwind-tables -pthread -o split split.c";
    let profile =
        build(&format!("{bare} -fno-omit-frame-pointer")).record("", &["./split", "300"]).profile;
    profile.assert_ran(&["_start", "main", "sixty"], 80);
    profile.assert_broken_at_most(1, |sample| !sample.blocked);

    // Without them, a caller is never passed over in silence.
    let profile =
        build(&format!("{bare} -fomit-frame-pointer")).record("", &["./split", "300"]).profile;
    let is_marked =
        |stack| !profile.is_whole(stack) || profile.has(stack, "[callers may be missing]");
    assert!(profile.cpu_in("sixty") > 80_000);
    assert!(
        profile.samples_in("sixty").all(|it| is_marked(it.stack)
            || profile.has_in_order(it.stack, &["_start", "main", "sixty"]))
    );
}

#[test]
fn a_stripped_go_program_has_whole_stacks_with_names() {
    let sandbox = Sandbox::new();
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/go-cache");
    let line = [go().to_str().unwrap(), "build", "-ldflags=-s -w", &format!("{SOURCES}/gopher.go")]
        .map(String::from);
    sandbox.command(&line).env("GOCACHE", cache).env("HOME", sandbox.path("")).run().success();
    let profile = sandbox.record("", &["./gopher"]).profile;
    profile.assert_ran(&["runtime.main", "main.main", "main.hot", "main.leaf"], 40);
    profile.assert_broken_at_most(2, |_| true);
}

#[test]
fn javascript_is_named_from_the_perf_map_that_node_writes() {
    let sandbox = Sandbox::new();
    let script = "console.log('pid=' + process.pid);
        function hotJs() { let x = 1; while (process.cpuUsage().user < 6e5) for (let i = 0; i < 1e6; i++) x = (x * 31 + i) | 0; return x }
        hotJs();";
    fs::write(sandbox.path("a.js"), script).unwrap();
    let Recorded { run, profile } = sandbox.record("", &["node", "--perf-basic-prof", "a.js"]);
    fs::remove_file(format!("/tmp/perf-{}.map", run.number("pid"))).unwrap();
    profile.assert_ran(&["_start", "hotJs (a.js:2)"], 250);
    profile.assert_broken_at_most(3, |sample| profile.has(sample.stack, "hotJs (a.js:2)"));
}
