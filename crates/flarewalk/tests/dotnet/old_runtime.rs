//! .NET 6, which is too old. `cargo xtask test --all-runtimes` installs it and runs these.

use crate::doctor::assert_diagnosed;
use crate::layouts;
use crate::support::*;
use std::fs;
use std::path::Path;

/// Builds a program that says that it is ready and waits, and returns its command line.
fn old_program(dotnet: &Dotnet, sandbox: &Sandbox) -> [String; 2] {
    let host = std::env::var("FLAREWALK_TEST_OLD_DOTNET").expect("the path of a .NET 6 host");
    let frameworks = Path::new(&host).with_file_name("shared/Microsoft.NETCore.App");
    let framework = fs::read_dir(frameworks).unwrap().next().unwrap().unwrap().path();
    let source = r#"System.Console.WriteLine($"ready={System.Environment.ProcessId}");
                    System.Console.In.ReadToEnd();"#;
    fs::write(sandbox.path("old.cs"), source).unwrap();
    let config = r#"{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "6.0.0"}}}"#;
    fs::write(sandbox.path("old.runtimeconfig.json"), config).unwrap();
    let mut compiler = sandbox.command(&layouts::compiler(dotnet));
    compiler.args(layouts::references(&framework)).args(["old.cs", "-out:old.dll"]).run().success();
    [host, "old.dll".into()]
}

#[test]
#[ignore = "needs .NET 6"]
fn it_is_diagnosed_and_runs_unharmed() {
    with_one_runtime(|dotnet, sandbox| {
        let line = old_program(dotnet, sandbox);
        let mut program = sandbox.command(&line).start();
        assert_diagnosed(|words| sandbox.flarewalk(words).run(), program.ready(), ".NET 8");
        program.finish().success();

        let launched = sandbox.recorder("", &line).run();
        assert_says(&launched.stdout, "ready=");
        assert_says(&launched.stderr, ".NET 8");
    });
}
