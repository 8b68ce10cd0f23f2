//! Builds the programs in `tests/targets`.

use crate::dotnet::Dotnet;
use crate::programs::Run;
use anyhow::Result;
use std::path::PathBuf;
use std::process::Command;

/// Tells the tests the [`folder`].
pub const VARIABLE: &str = "FLAREWALK_TEST_TARGETS";

/// Where `tests/targets/Directory.Build.props` puts the output.
pub fn folder() -> PathBuf {
    crate::root().join("target/dotnet/targets")
}

pub fn assembly(project: &str) -> PathBuf {
    folder().join(format!("bin/{project}/release/{project}.dll"))
}

/// Builds one project, or `Targets.proj` for all of them.
pub fn build_project(dotnet: &Dotnet, project: &str) -> Result<()> {
    eprintln!("Building tests/targets/{project}");
    let mut build = dotnet.command();
    build.args(["build", project, "--configuration", "Release", "--disable-build-servers"]);
    build.current_dir(crate::root().join("tests/targets")).read().map(drop)
}

/// Builds every C# target, and the C code that goes beside `Scenarios`.
pub fn build_all(dotnet: &Dotnet) -> Result<()> {
    build_project(dotnet, "Targets.proj")?;
    let out = assembly("Scenarios").with_file_name("");
    let compile =
        |output: &str, arguments: &[&str]| compile_c(Command::new("cc"), output, arguments).run();
    compile("libinterop.so", &["-shared", "-DSPIN=interop_spin", "interop.c", "spin.c"])?;
    compile("libfirst.so", &["-shared", "-DSPIN=first_spin", "spin.c"])?;
    compile("libsecond.so", &["-shared", "-DSPIN=second_spin", "spin.c"])?;
    compile("libapm.so", &["-shared", "apm.c"])?;
    compile("liblate.so", &["-shared", "late.c"])?;
    compile(
        "libcoroutines.so",
        &["-shared", "-D_GNU_SOURCE", "-DSPIN=coroutine_spin", "coroutines.c", "spin.c"],
    )?;
    compile("deny", &["deny.c"])?;

    let objcopy =
        |arguments: &[&str]| Command::new("objcopy").args(arguments).current_dir(&out).run();
    objcopy(&["--only-keep-debug", "libinterop.so", "libsplit.debug"])?;
    objcopy(&[
        "--strip-all",
        "--add-gnu-debuglink=libsplit.debug",
        "libinterop.so",
        "libsplit.so",
    ])?;
    objcopy(&["--strip-all", "libinterop.so", "libstripped.so"])
}

/// Has a compiler build a file beside `Scenarios` from those in `tests/targets/interop`.
pub fn compile_c(mut compiler: Command, output: &str, arguments: &[&str]) -> Command {
    compiler
        .args(["-std=gnu2x", "-O2", "-g", "-Wall", "-fPIC", "-fomit-frame-pointer"])
        .args(["-fno-optimize-sibling-calls", "-o"])
        .arg(assembly("Scenarios").with_file_name(output))
        .args(arguments)
        .current_dir(crate::root().join("tests/targets/interop"));
    compiler
}
