//! `cargo xtask hook`: compiles the managed parts of `record --requests` and `doctor --self-test`.

use crate::dotnet::Dotnet;
use crate::programs::Run;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn folder() -> PathBuf {
    crate::root().join("crates/collect/hook")
}

/// Each fresh build, with the file that is committed.
fn builds() -> Result<[(PathBuf, PathBuf); 2]> {
    let (dotnet, workload) = (Dotnet::install(8)?, crate::root().join("crates/flarewalk/workload"));
    fs::create_dir_all(crate::root().join("target/hook"))?;
    Ok([
        (build(&dotnet)?, folder().join("hook.dll")),
        (build_workload(&dotnet, &workload)?, workload.join("workload.exe")),
    ])
}

pub fn run() -> Result<()> {
    for (built, committed) in builds()? {
        println!("{}: {} bytes", committed.display(), fs::copy(built, &committed)?);
    }
    Ok(())
}

pub fn check() -> Result<()> {
    for (built, committed) in builds()? {
        ensure!(
            fs::read(built)? == fs::read(&committed)?,
            "{} is not what its source gives; run `cargo xtask hook` and commit it",
            committed.display()
        );
    }
    Ok(())
}

pub fn compiler(dotnet: &Dotnet, folder: &Path, out: &Path) -> Result<Command> {
    let mut compiler = dotnet.command();
    compiler.arg(dotnet.sdk()?.1.join("Roslyn/bincore/csc.dll")).current_dir(folder);
    compiler.args(["-nologo", "-nostdlib", "-deterministic", "-optimize", "-unsafe"]);
    compiler.args(["-nullable:enable", "-warnaserror", "-warn:9"]);
    compiler.arg(format!("-out:{}", out.display()));
    compiler.args(files(folder, "cs")?.iter().filter_map(|path| path.file_name()));
    Ok(compiler)
}

fn build_workload(dotnet: &Dotnet, folder: &Path) -> Result<PathBuf> {
    let out = crate::root().join("target/hook/workload.exe");
    let reference = format!("-r:{}", dotnet.sdk()?.1.join("ref/netstandard.dll").display());
    compiler(dotnet, folder, &out)?.arg(reference).run().map(|()| out)
}

fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let mut paths: Vec<_> = paths.filter(|it| it.extension() == Some(extension.as_ref())).collect();
    paths.sort();
    Ok(paths)
}

/// Against the oldest runtime's own assemblies. A trimmed program lacks the reference ones, and
/// would die at its start of a hook that needs them.
fn build(dotnet: &Dotnet) -> Result<PathBuf> {
    let (_, sdk) = dotnet.sdk()?;
    let out = crate::root().join("target/hook/Flarewalk.Hook.dll");
    let mut references = String::new();
    for framework in ["Microsoft.NETCore.App", "Microsoft.AspNetCore.App"] {
        let versions = fs::read_dir(sdk.join("../../shared").join(framework))?.flatten();
        let version = versions.map(|entry| entry.path()).max().context("no runtime")?;
        references
            .extend(files(&version, "dll")?.iter().map(|it| format!("-r:\"{}\"\n", it.display())));
    }
    fs::write(out.with_extension("rsp"), references)?;
    let references = format!("@{}", out.with_extension("rsp").display());
    compiler(dotnet, &folder(), &out)?.args(["-target:library", &references]).run().map(|()| out)
}
