//! `cargo xtask demo`.

use crate::dotnet::{Choice, QUIET};
use crate::programs::{Run, chosen_or_built};
use crate::targets;
use anyhow::Result;
use std::process::Command;

#[derive(clap::Args)]
pub struct Args {
    /// Use this build instead of making one
    #[arg(long, value_name = "PATH")]
    binary: Option<std::path::PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let dotnet = &Choice::default().find()?[0];
    targets::build_project(dotnet, "Shop")?;
    let binary = chosen_or_built(args.binary.as_deref(), "dev")?;
    let folder = crate::root().join("target/demo");
    std::fs::create_dir_all(&folder)?;
    let flarewalk = |words: &str, program: &[&std::path::Path]| {
        let shown: String = program.iter().map(|path| format!(" {}", path.display())).collect();
        eprintln!("\n$ flarewalk {words}{shown}");
        let mut command = Command::new(&binary);
        command.args(words.split(' ')).args(program).current_dir(&folder).envs(QUIET).run()
    };

    flarewalk("record -o shop.flare --", &[&dotnet.host, &targets::assembly("Shop")])?;
    flarewalk("report shop.flare", &[])?;
    targets::build_project(dotnet, "Service")?;
    flarewalk(
        "record --requests --native-alloc --heap -o service.flare --",
        &[&dotnet.host, &targets::assembly("Service")],
    )?;
    flarewalk("report service.flare", &[])?;
    flarewalk("export shop.flare --format svg -o flame.svg", &[])?;
    flarewalk("export shop.flare --format html -o shop.html", &[])?;
    println!("\nFlame graph: {}", folder.join("flame.svg").display());
    println!("Open the whole profile in a browser: {}", folder.join("shop.html").display());
    Ok(())
}
