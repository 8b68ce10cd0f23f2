//! `cargo xtask fuzz`: the fuzz tests in their long form, guided by coverage.

use crate::dotnet::Choice;
use crate::programs::{Run, cargo};
use anyhow::Result;
use std::hash::{BuildHasher, RandomState};

#[derive(clap::Args, Default)]
pub struct Args {
    /// The seed, to repeat a run [default: a new one]
    #[arg(long)]
    seed: Option<u32>,
    /// Run only the tests whose name holds one of these texts
    filter: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let seed = args.seed.unwrap_or(RandomState::new().hash_one(0) as u32);
    cargo()
        .args(["test", "--workspace", "--test", "fuzz", "--", "--nocapture"])
        .args(&args.filter)
        .envs(crate::test::prepare(&Choice::default())?)
        .env("RUSTC_WORKSPACE_WRAPPER", crate::root().join("xtask/fuzz/rustc"))
        .envs([("FLAREWALK_TEST_GUIDED", "1"), ("FLAREWALK_TEST_LONG", "1")])
        .env("FLAREWALK_TEST_SEED", seed.to_string())
        .run()
}
