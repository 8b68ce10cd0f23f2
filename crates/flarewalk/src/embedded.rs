//! The shared libraries that `build.rs` made.

pub static AGENT: &[u8] = include_bytes!(concat!(env!("EMBEDDED_DIR"), "/libagent.so"));
pub static ORDER_HOOK: &[u8] = include_bytes!(concat!(env!("EMBEDDED_DIR"), "/liborder_hook.so"));
