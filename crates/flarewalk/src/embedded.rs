//! The shared libraries that `build.rs` made.

#[cfg(target_os = "linux")]
pub static AGENT: &[u8] = include_bytes!(concat!(env!("EMBEDDED_DIR"), "/libagent.so"));
#[cfg(windows)]
pub static AGENT: &[u8] = include_bytes!(concat!(env!("EMBEDDED_DIR"), "/agent.dll"));
#[cfg(target_os = "linux")]
pub static ORDER_HOOK: &[u8] = include_bytes!(concat!(env!("EMBEDDED_DIR"), "/liborder_hook.so"));
#[cfg(windows)]
pub static ORDER_HOOK: &[u8] = include_bytes!(concat!(env!("EMBEDDED_DIR"), "/order_hook.dll"));
#[cfg(target_os = "linux")]
pub static MALLOC_HOOK: &[u8] = include_bytes!(concat!(env!("EMBEDDED_DIR"), "/libmalloc_hook.so"));
#[cfg(windows)]
pub static MALLOC_HOOK: &[u8] = &[];
