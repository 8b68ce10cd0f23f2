//! .NET 9 and 10 can pass a filter the old address of its exception, if a profiler hears of exceptions.

use crate::support::*;

#[test]
fn filters_get_their_exceptions_amid_collections_and_none_stays_pinned() {
    each_runtime(|dotnet, sandbox| {
        let mut target = sandbox.command(&dotnet.scenario("faults filters")).start();
        let pid = target.ready();
        for flags in ["", "--exceptions off"] {
            let recorder = sandbox.attach(flags, pid);
            target.ask("collect");
            sandbox.detach(recorder);
        }
        assert_eq!(target.finish().success().number("unpinned"), 1);
    });
}

#[test]
fn exceptions_from_before_an_attach_stay_in_place_until_they_are_caught() {
    each_runtime(|dotnet, sandbox| {
        for (is_recorded, server) in [(false, "0"), (true, "0"), (true, "1")] {
            let mut command = sandbox.command(&dotnet.scenario("faults earlier-filters"));
            let mut target = command.env("DOTNET_gcServer", server).start();
            let pid = target.ready();
            let recorder = is_recorded.then(|| sandbox.attach("", pid));
            target.send("collect");
            target.expect("alive=");
            recorder.map(|recorder| sandbox.detach(recorder));
            let run = target.finish().success();
            let moved = if is_recorded && dotnet.major > 8 { 0 } else { 2 };
            assert_eq!([run.number("moved"), run.number("alive")], [moved, 0], "server={server}");
        }
    });
}
