//! What `-o` does to a file that is already there.
#![cfg(unix)]

mod support;

use std::fs;
use support::{Launch, Profile, Sandbox, assert_says};

const BACKUP: &str = "test.flare.old";
const SERVE: [&str; 3] = ["sh", "-c", "echo ready=$$; read line; exit 0"];

fn command_in(sandbox: &Sandbox, name: &str) -> String {
    Profile::open(&sandbox.path(name)).run.command.join(" ")
}

#[test]
fn a_second_recorder_is_refused_before_it_starts_anything() {
    // The file is new, then replaces a recording, then is replaced at each write.
    let sandbox = Sandbox::new();
    for flags in ["", "", "--keep 10s"] {
        let mut first = sandbox.recorder(flags, &SERVE).start();
        first.ready();
        let assert_refused = || {
            let second = sandbox.recorder("", &["touch", "started"]).run();
            assert_says(&second.refusal(), "another recorder is writing it");
            assert!(!sandbox.path("started").exists());
        };
        assert_refused();
        if flags.is_empty() {
            support::eventually("it writes", || {
                Profile::peek(&sandbox.path(Sandbox::FILE)).filter(|profile| profile.end.is_none())
            });
        } else {
            first.expect_stderr("flarewalk: keeping");
            first.signal(nix::sys::signal::Signal::SIGUSR1);
            first.expect_stderr("flarewalk: wrote");
        }
        assert_refused();
        first.finish().success();
        assert_eq!(command_in(&sandbox, Sandbox::FILE), SERVE.join(" "));
    }
}

#[test]
fn a_file_that_is_no_recording_is_never_replaced() {
    for flags in ["", "--keep 10s"] {
        let sandbox = Sandbox::new();
        fs::write(sandbox.path(Sandbox::FILE), "precious").unwrap();
        assert_says(&sandbox.recorder(flags, &["true"]).run().refusal(), "not a recording");
        fs::rename(sandbox.path(Sandbox::FILE), sandbox.path(BACKUP)).unwrap();
        fs::write(sandbox.path(Sandbox::FILE), "").unwrap();
        sandbox.record(flags, &["true"]);
        assert_says(&sandbox.recorder(flags, &["true"]).run().refusal(), BACKUP);
        assert_eq!(fs::read(sandbox.path(BACKUP)).unwrap(), b"precious");
    }
}

#[test]
fn a_replaced_recording_is_kept_and_a_failure_replaces_nothing() {
    for flags in ["", "--keep 10s"] {
        let sandbox = Sandbox::new();
        for word in ["first", "second", "third"] {
            sandbox.record(flags, &["true", word]);
        }
        sandbox.recorder(flags, &["no-such-program"]).run().refusal();
        assert_eq!(command_in(&sandbox, Sandbox::FILE), "true third");
        assert_eq!(command_in(&sandbox, BACKUP), "true second");
    }
}

#[test]
fn a_link_stays_a_link() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("real.flare"), "").unwrap();
    std::os::unix::fs::symlink("real.flare", sandbox.path(Sandbox::FILE)).unwrap();
    sandbox.record("", &["true", "first"]);
    sandbox.record("", &["true", "second"]);
    assert!(sandbox.path(Sandbox::FILE).is_symlink());
    assert_eq!(command_in(&sandbox, "real.flare"), "true second");
    assert_eq!(command_in(&sandbox, "real.flare.old"), "true first");
}

#[test]
fn no_other_command_writes_over_a_recording() {
    let sandbox = Sandbox::new();
    sandbox.record("", &["true"]);
    fs::copy(sandbox.path(Sandbox::FILE), sandbox.path("other.flare")).unwrap();
    for words in ["export test.flare --format csv -o other.flare", "order -o other.flare -- true"] {
        assert_says(&sandbox.flarewalk(words).run().exited_with(1).stderr, "is a recording");
        assert_eq!(command_in(&sandbox, "other.flare"), "true");
    }
}
