//! On programs that were not written for these tests, 99% of stacks are whole and named.

use crate::layouts;
use crate::support::*;
use std::path::Path;

#[track_caller]
fn assert_time_in(profile: &Profile, namespace: &str) {
    let inside = |stack| profile.frames_of(stack).any(|frame| frame.name.starts_with(namespace));
    assert_share(namespace, profile.cpu_us(|s| inside(s.stack)), profile.target_cpu_us(), 0.2);
    let with_stack = profile.cpu_us(|sample| profile.is_code(sample.stack));
    assert_share("CPU time with a stack", with_stack, profile.target_cpu_us(), 0.9);
}

#[test]
fn the_csharp_compiler() {
    each_runtime_alone(|dotnet, sandbox| {
        let targets = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/targets");
        let usings = ["", ".Collections.Generic", ".IO", ".Linq", ".Threading", ".Threading.Tasks"];
        let usings = usings.map(|name| format!("global using System{name};")).concat();
        std::fs::write(sandbox.path("Usings.cs"), usings).unwrap();
        let mut line = layouts::compiler(dotnet);
        line.extend(layouts::references(&dotnet.framework()));
        line.push(format!("-recurse:{}/Scenarios/*.cs", targets.display()));
        line.extend(["Usings.cs", "-unsafe", "-nullable", "-out:out.dll"].map(String::from));

        let Recorded { profile, .. } = sandbox.record("", &line);
        assert!(sandbox.path("out.dll").exists());
        profile.assert_whole_stacks();
        assert_time_in(&profile, "Microsoft.CodeAnalysis.CSharp.");
        let stacks = sandbox.folded("");
        let plain_us: u64 =
            stacks.iter().filter(|it| it.0.contains("[runtime]")).map(|it| it.1).sum();
        assert!(plain_us * 20 < profile.target_cpu_us(), "{plain_us} µs are plain [runtime]");
    });
}

#[test]
fn kestrel_under_load() {
    each_runtime_alone(|dotnet, sandbox| {
        let mut recorder = sandbox.recorder("", &dotnet.app("Web")).start();
        let url = format!("http://127.0.0.1:{}/orders/7", recorder.expect("port="));
        let load = sandbox.run(&["wrk", "-t1", "-c16", "-d4s", &url]).success();
        assert!(!load.stdout.contains("Non-2xx") && !load.stdout.contains("errors"), "{load:?}");
        recorder.finish().success();

        let profile = sandbox.profile();
        profile.assert_whole_stacks();
        assert_time_in(&profile, "Microsoft.AspNetCore.");
    });
}
