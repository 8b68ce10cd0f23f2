//! How many malloc arenas a recorded runtime may have under a limit on address space.
//!
//! glibc reserves an arena for each new thread for as long as there is room, so what is left for the
//! runtime's heap depends on a race, which loading the agent can turn. Holding the arenas to a part of
//! the limit frees more than the agent takes.

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::unistd::{SysconfVar, sysconf};

pub const VARIABLE: &str = "MALLOC_ARENA_MAX";
const ARENA_BYTES: u64 = 64 << 20;
const SHARE_OF_LIMIT: u64 = 8;
const USUAL_PER_CORE: u64 = 8;

/// `None` if glibc's own number fits this process's limit, or the user has chosen one.
pub fn within_limit() -> Option<u16> {
    let limit = getrlimit(Resource::RLIMIT_AS).ok().map(|(soft, _)| soft);
    let arenas = limit.filter(|&limit| limit != RLIM_INFINITY)? / SHARE_OF_LIMIT / ARENA_BYTES;
    let cores = sysconf(SysconfVar::_NPROCESSORS_ONLN).ok()??.cast_unsigned();
    let is_chosen = std::env::var_os(VARIABLE).is_some()
        || std::env::var("GLIBC_TUNABLES").is_ok_and(|all| all.contains("arena_max"));
    (!is_chosen && arenas < cores * USUAL_PER_CORE).then(|| arenas.max(1) as u16)
}
