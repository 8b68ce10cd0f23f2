//! A real musl program. No musl build of .NET is at hand, so it plays the runtime's part.

use crate::doctor::assert_diagnosed;
use crate::support::*;
use std::fs;

#[test]
fn a_musl_program_is_recorded_and_a_musl_runtime_is_left_alone() {
    let sandbox = Sandbox::new();
    let source = include_str!("../../../../../tests/targets/native/musl.c");
    fs::write(sandbox.path("musl.c"), source).unwrap();
    for build in ["-o program", "-shared -fPIC -o libcoreclr.so"] {
        sandbox.command(&["musl-gcc", "-O1", "musl.c"]).args(build.split(' ')).run().success();
    }

    sandbox.recorder("", &["./program"]).run().exited_with(6);
    sandbox.profile().assert_ran(&["main", "work"], 100);

    let launched = sandbox.recorder("", &["./program", "host"]).run().exited_with(6);
    assert_says(&launched.stderr, "agent");

    let mut host = sandbox.command(&["./program", "host"]).start();
    assert_diagnosed(|words| sandbox.flarewalk(words).run(), host.ready(), "musl");
    host.finish().exited_with(6);
}
