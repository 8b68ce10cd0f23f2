//! The command lines of `docs/deploying.md`, with this machine's paths.

use crate::receiver::{Receiver, unconfigured};
use crate::support::*;
use crate::thrown;
use nix::sys::signal::Signal;
use std::fs;
use std::os::unix::fs::PermissionsExt;

fn after(start: &str) -> &'static str {
    let mut lines = include_str!("../../../../docs/deploying.md").lines();
    lines.find_map(|line| line.trim().strip_prefix(start)).unwrap()
}

fn local(words: Vec<String>) -> Vec<String> {
    let here =
        |word: String| word.replace("/usr/local/bin/flarewalk", &binary()).replace("/var/lib/", "");
    words.into_iter().take_while(|word| word != "/usr/bin/dotnet").map(here).collect()
}

#[test]
fn the_unit_and_the_entry_point_record_until_they_are_stopped() {
    with_one_runtime(|dotnet, sandbox| {
        let unit = after("ExecStart=").split(' ').map(String::from).collect();
        for (words, total) in
            [(unit, 100), (serde_json::from_str(after("ENTRYPOINT ")).unwrap(), 200)]
        {
            let mut service =
                sandbox.command(&[local(words), dotnet.scenario("service")].concat()).start();
            service.ready();
            service.ask("throw");
            service.signal(Signal::SIGTERM);
            service.wait().exited_with(after("SuccessExitStatus=").parse().unwrap());
            assert_eq!(thrown(sandbox, "shop-profiles"), total);
        }
    });
}

#[test]
fn the_sidecar_sends_until_the_service_ends() {
    with_one_runtime(|dotnet, sandbox| {
        let (mut service, receiver) = (
            sandbox.command(&dotnet.scenario("service")).start(),
            Receiver::start(|_, _| Some(200.into())),
        );
        // The real one would find the processes of other tests, as there is no pod round them.
        let pidof = sandbox.folder("bin").join("pidof");
        fs::write(&pidof, format!("#!/bin/sh\necho {}\n", service.ready())).unwrap();
        fs::set_permissions(&pidof, PermissionsExt::from_mode(0o755)).unwrap();
        let mut sidecar = unconfigured(
            sandbox.command(&local(serde_json::from_str(after("command: ")).unwrap())),
        );
        sidecar.env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("bin").display()));
        let mut sidecar = sidecar.env("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url).start();
        sidecar.expect_stderr("flarewalk: recording process");
        service.ask("work");
        service.finish().exited_with(3);
        sidecar.wait().success();
        assert!(
            receiver
                .accepted()
                .iter()
                .any(|it| String::from_utf8_lossy(&it.body).contains(crate::REQUEST))
        );
    });
}
