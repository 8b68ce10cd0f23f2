//! A real musl program. `cargo xtask test-musl` has the rest.

use crate::support::*;
use std::fs;

#[test]
fn a_musl_program_has_whole_stacks_and_takes_the_malloc_hook() {
    let sandbox = Sandbox::new();
    let source = include_str!("../../../../../tests/targets/platforms/work.c");
    fs::write(sandbox.path("work.c"), source).unwrap();
    sandbox.command(&["musl-gcc", "-O2", "-fno-optimize-sibling-calls", "work.c"]).run().success();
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
}
