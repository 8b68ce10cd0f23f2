//! `cargo xtask hook`: compiles the managed part of `record --requests`.

use crate::dotnet::Dotnet;
use crate::programs::Run;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};

fn folder() -> PathBuf {
    crate::root().join("crates/collect/hook")
}

pub fn run() -> Result<()> {
    println!("{} bytes", fs::copy(build()?, folder().join("hook.dll"))?);
    Ok(())
}

pub fn check() -> Result<()> {
    ensure!(
        fs::read(build()?)? == fs::read(folder().join("hook.dll"))?,
        "hook.dll is not what its source gives; run `cargo xtask hook` and commit it"
    );
    Ok(())
}

fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let mut paths: Vec<_> = paths.filter(|it| it.extension() == Some(extension.as_ref())).collect();
    paths.sort();
    Ok(paths)
}

/// Against the oldest runtime's own assemblies. A trimmed program lacks the reference ones, and
/// would die at its start of a hook that needs them.
fn build() -> Result<PathBuf> {
    let dotnet = Dotnet::install(8)?;
    let (_, sdk) = dotnet.sdk()?;
    let out = crate::root().join("target/hook/Flarewalk.Hook.dll");
    fs::create_dir_all(out.with_file_name(""))?;
    let mut compiler = dotnet.command();
    compiler.arg(sdk.join("Roslyn/bincore/csc.dll")).current_dir(folder());
    compiler.args(["-nologo", "-nostdlib", "-deterministic", "-optimize", "-unsafe"]);
    compiler.args(["-target:library", "-nullable:enable", "-warnaserror", "-warn:9"]);
    compiler.arg(format!("-out:{}", out.display()));
    let mut references = String::new();
    for framework in ["Microsoft.NETCore.App", "Microsoft.AspNetCore.App"] {
        let versions = fs::read_dir(sdk.join("../../shared").join(framework))?.flatten();
        let version = versions.map(|entry| entry.path()).max().context("no runtime")?;
        references
            .extend(files(&version, "dll")?.iter().map(|it| format!("-r:\"{}\"\n", it.display())));
    }
    fs::write(out.with_extension("rsp"), references)?;
    compiler.arg(format!("@{}", out.with_extension("rsp").display()));
    compiler.args(files(&folder(), "cs")?.iter().filter_map(|path| path.file_name())).run()?;
    Ok(out)
}
