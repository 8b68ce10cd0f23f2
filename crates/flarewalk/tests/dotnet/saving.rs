//! `flarewalk save`, and with it continuous recording, on both systems.

use crate::support::*;

const WORK: [&str; 2] = ["Scenarios.Service.Request()", "Scenarios.Work.Spin(int)"];

#[test]
fn the_flight_recorder_writes_when_asked_and_goes_on() {
    with_one_runtime(|dotnet, sandbox| {
        let mut service = sandbox.service(dotnet);
        assert_says(&sandbox.flarewalk("save").run().refusal(), "no recorder");
        let mut recorder = sandbox.attach("--keep 1m", service.pid());
        service.ask("work");
        // Unlike a signal, a request to the wrong process does it no harm.
        sandbox.flarewalk(&format!("save {}", service.pid())).run().refusal();
        service.ask("work");
        assert_says(&sandbox.flarewalk("save").run().success().stdout, Sandbox::FILE);
        sandbox.profile().assert_ran(&WORK, 200);
        sandbox.flarewalk(&format!("save {}", recorder.pid())).run().success();
        assert!(recorder.is_running());
        sandbox.detach(recorder).assert_ran(&WORK, 200);
    });
}

#[test]
fn rotated_files_are_cut_when_asked_and_read_as_one() {
    with_one_runtime(|dotnet, sandbox| {
        let mut service = sandbox.service(dotnet);
        let words = format!("record --rotate 1h -o night -p {}", service.pid());
        let mut recorder = sandbox.flarewalk(&words).start();
        recorder.expect_stderr("flarewalk: recording");
        for count in 1..=2 {
            service.ask("work");
            sandbox.flarewalk("save").run().success();
            let files = std::fs::read_dir(sandbox.path("night")).unwrap().flatten();
            let is_whole = |file: &std::fs::DirEntry| file.path().extension().unwrap() == "flare";
            assert_eq!(files.filter(is_whole).count(), count);
        }
        // The third is still being written.
        let summary = || sandbox.flarewalk("report night --json").run().success().json();
        assert_eq!(summary()["processes"].as_array().unwrap().len(), 1);
        recorder.press_ctrl_c();
        recorder.finish().success();
        assert_eq!(summary()["gaps"], serde_json::json!([]));
        assert!(summary()["cpu_us"].as_u64().unwrap() >= 400_000);
    });
}
