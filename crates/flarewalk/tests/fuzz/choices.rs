//! Asks the binary for its views, metrics and formats, so that a test misses no new one.

use crate::support::{Launch, Sandbox};

/// What the flag that ends `words` can be, as the refusal of another value lists it.
pub fn choices(sandbox: &Sandbox, words: &str) -> Vec<String> {
    let refusal = sandbox.flarewalk(&format!("{words} ?")).run().stderr;
    let list = refusal.split_once("[possible values: ").and_then(|(_, rest)| rest.split_once(']'));
    list.expect(&refusal).0.split(',').map(|choice| choice.trim().to_owned()).collect()
}
