//! Tells one version of the protocol from another. An agent can outlive the Flarewalk that loaded it,
//! and messages of another shape may decode without an error, into a wrong profile.

/// A hash of the release's number and of the files that define the messages, so that no change
/// has to remember it. Its top bit makes it no valid rate, which an agent without stamps reads first.
pub const STAMP: u64 = 1 << 63
    | hash(&[
        env!("CARGO_PKG_VERSION"),
        include_str!("blocks.rs"),
        include_str!("code.rs"),
        include_str!("heap.rs"),
        include_str!("lib.rs"),
        include_str!("messages.rs"),
        include_str!("requests.rs"),
    ]);

/// FNV-1a, as a constant needs it.
const fn hash(mut texts: &[&str]) -> u64 {
    let mut hash = 0xCBF2_9CE4_8422_2325u64;
    while let [text, later @ ..] = texts {
        let mut bytes = text.as_bytes();
        while let [byte, rest @ ..] = bytes {
            hash = (hash ^ *byte as u64).wrapping_mul(0x100_0000_01B3);
            bytes = rest;
        }
        texts = later;
    }
    hash
}
