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
