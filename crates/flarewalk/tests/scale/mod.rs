//! One body of test code has a quick form, for CI, and a long one, for `cargo xtask soak`.

// Each test binary uses its own part of this.
#![allow(dead_code)]

pub fn count<T>(quick: T, long: T) -> T {
    if std::env::var_os("FLAREWALK_TEST_LONG").is_some() { long } else { quick }
}

/// The same numbers in every run, unless `FLAREWALK_TEST_SEED` asks for others.
pub fn random() -> fastrand::Rng {
    let seed = std::env::var("FLAREWALK_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("FLAREWALK_TEST_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}
