//! A real musl program. `cargo xtask test-musl` has the rest.

use crate::support::*;
use std::fs;

fn built() -> Sandbox {
    let sandbox = Sandbox::new();
    let source = include_str!("../../../../../tests/targets/platforms/work.c");
    fs::write(sandbox.path("work.c"), source).unwrap();
    sandbox.command(&["musl-gcc", "-O2", "-fno-optimize-sibling-calls", "work.c"]).run().success();
    sandbox
}

#[test]
fn a_musl_program_has_whole_stacks_and_takes_the_malloc_hook() {
    let sandbox = built();
    let line = ["sh", "-c", "echo | ./a.out"];
    sandbox.recorder("--native-alloc", &line).run().exited_with(7);
    sandbox.profile().assert_ran(&["main", "work", "split"], 100);
    for (metric, path) in [
        ("wall", "waiter;wait_for_end;"),
        ("wall", "main;work;nap;"),
        ("cpu", "work;sort;sort_with;qsort"),
        ("native_alloc", "main;work;hoard"),
    ] {
        let words = format!("export {} --format folded --metric {metric}", Sandbox::FILE);
        let stacks = sandbox.flarewalk(&words).run().success().stdout;
        let is_whole = |line: &str| line.contains(path) && !line.contains("[broken");
        assert!(stacks.lines().any(is_whole), "no {path} in {stacks}");
    }
    // Over 1,000 samples stand for it, with a standard error of 3%.
    assert_near(
        "bytes",
        sandbox.folded_weight("--metric native_alloc", "hoard"),
        100_000_000,
        0.15,
    );
}

#[test]
fn its_stacks_and_its_malloc_are_told_from_its_other_memory() {
    let sandbox = built();
    let mut program = sandbox.command(&["./a.out"]).env("KEEP_MEMORY", "1").start();
    program.expect("ready");
    let recorder = sandbox.attach("", program.pid());
    eventually("a footprint is written", || {
        Profile::peek(&sandbox.path(Sandbox::FILE)).filter(|it| !it.footprints.is_empty())
    });
    let parts = sandbox.detach(recorder).footprints[0].parts.unwrap();
    assert_near("stacks", parts.stacks, 40_000_000, 0.02);
    assert_near("malloc", parts.malloc, 60_000_000, 0.02);
    program.finish().exited_with(7);
}
