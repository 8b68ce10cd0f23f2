//! `--trigger` and `--delay`.

use crate::support::*;
use crate::{REQUEST, files, launch, names};

#[test]
fn each_trigger_writes_its_cause_and_what_came_after() {
    with_one_runtime(|dotnet, sandbox| {
        for (trigger, command, cause) in [
            ("cpu=10%", "ping", "CPU use was"),
            ("memory=150MB", "leak", "resident memory was"),
            ("gc-pause=1us", "collect", "a GC pause took"),
            ("exceptions=10/s", "throw", "exceptions were thrown"),
        ] {
            let flags =
                format!("record --keep 1m --trigger {trigger} --trigger-after 3s -o test.flare");
            let mut service = launch(sandbox.flarewalk(&flags), dotnet);
            service.expect_stderr("flarewalk: keeping");
            service.ask(command);
            assert_says(&service.expect_stderr("flarewalk: "), cause);
            service.ask("work");
            service.expect_stderr("flarewalk: wrote the last");
            let written = sandbox.profile();
            assert_says(&written.notes.join("\n"), cause);
            assert!(names(&written, REQUEST), "{trigger}");
            service.ask(command);
            let stderr = service.finish().exited_with(3).stderr;
            assert_eq!(stderr.matches("; writing the recording").count(), 1, "{stderr}");
        }
        assert_eq!(
            files(sandbox, ".", "test.2").len(),
            4,
            "the end of a run keeps what was triggered"
        );
    });
}

#[test]
fn a_slow_request_fires_and_a_trigger_that_cannot_is_refused() {
    with_one_runtime(|dotnet, sandbox| {
        let service: Vec<_> = dotnet.app("Service").into_iter().chain(["faults".into()]).collect();
        let flags =
            "--keep 1m --requests --trigger request=350ms --trigger cpu=9000% --trigger-after 0";
        assert_says(&sandbox.record(flags, &service).run.stderr, "a request took");
        assert_eq!(files(sandbox, ".", "test.2").len(), 1);
        for (flags, cure) in
            [("request=1s", "--requests"), ("cpu=50% --trigger-after 2m", "shorter")]
        {
            assert_says(
                &sandbox
                    .recorder(&format!("--keep 1m --trigger {flags}"), &["true"])
                    .run()
                    .refusal(),
                cure,
            );
        }
    });
}

#[test]
fn a_delay_leaves_the_warm_up_out() {
    with_one_runtime(|dotnet, sandbox| {
        let mut service = launch(sandbox.flarewalk("record --delay 3s -o test.flare"), dotnet);
        service.ask("throw");
        eventually("it has begun", || {
            Profile::peek(&sandbox.path(Sandbox::FILE)).filter(|it| !it.samples.is_empty())
        });
        service.ask("work");
        service.finish().exited_with(3);
        let profile = sandbox.profile();
        assert!(profile.exceptions.is_empty() && profile.cpu_in(REQUEST) > 200_000);
        let sleeper = profile.thread("Sleeper 0").id;
        let slept = profile
            .samples
            .iter()
            .filter(|it| it.thread == sleeper)
            .map(|it| u64::from(it.wall_us));
        assert!(slept.sum::<u64>().abs_diff(profile.duration_us) < 400_000);

        let short = sandbox.flarewalk("record --delay 1h -o short.flare -- true").run().success();
        assert_says(&short.stderr, "before `--delay` had passed");
        assert!(!sandbox.path("short.flare").exists());
    });
}
