//! Turns an address into a file and an offset, which mean the same in every process.
//!
//! This reads `/proc/self/maps`, because asking the loader takes its lock.

use crate::layout::{LONGEST_PATH, Log};
use crate::linux_x64::{self, File};
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU64, AtomicUsize};

/// The mappings met so far. A slot is written once, `end` last, and retired by clearing `end`.
struct Known {
    start: AtomicU64,
    end: AtomicU64,
    offset: AtomicU64,
    module: AtomicUsize,
}

const SLOTS: usize = 1024;
static KNOWN: [Known; SLOTS] = [const {
    Known {
        start: AtomicU64::new(0),
        end: AtomicU64::new(0),
        offset: AtomicU64::new(0),
        module: AtomicUsize::new(0),
    }
}; SLOTS];
/// The slots in use are those from `OLDEST` to `NEXT`, round the ring.
static OLDEST: AtomicUsize = AtomicUsize::new(0);
static NEXT: AtomicUsize = AtomicUsize::new(0);

/// The index in the log of the module at `address`, and the offset in its file.
pub fn locate(log: &Log, address: u64) -> Option<(usize, u64)> {
    let in_use = || (OLDEST.load(SeqCst)..NEXT.load(SeqCst)).rev().take(SLOTS);
    let known = in_use()
        .map(|index| &KNOWN[index % SLOTS])
        .find(|known| address < known.end.load(SeqCst) && address >= known.start.load(SeqCst));
    let known = known.or_else(|| learn(log, address))?;
    let offset = address.checked_sub(known.start.load(SeqCst))? + known.offset.load(SeqCst);
    Some((known.module.load(SeqCst), offset))
}

pub fn forget() {
    let next = NEXT.load(SeqCst);
    for index in (OLDEST.swap(next, SeqCst)..next).take(SLOTS) {
        KNOWN[index % SLOTS].end.store(0, SeqCst);
    }
}

#[cold]
#[inline(never)]
fn learn(log: &Log, address: u64) -> Option<&'static Known> {
    // Unlike `self`, this still lists the mappings after the main thread has exited.
    let maps = File::open(c"/proc/thread-self/maps", libc::O_RDONLY)?;
    let mut buffer = [0; LONGEST_PATH + 128];
    let mut filled = 0;
    loop {
        let Some(length) = buffer[..filled].iter().position(|&byte| byte == b'\n') else {
            filled += maps.read(&mut buffer[filled..])?.get();
            continue;
        };
        buffer[length] = 0;
        let mut fields = buffer[..=length].split(|&byte| byte == b' ' || byte == b'-');
        let (start, end) = (hex(fields.next()?)?, hex(fields.next()?)?);
        if (start..end).contains(&address) {
            let line = &buffer[..=length];
            let offset = hex(line.split(|&byte| byte == b' ').nth(2)?)?;
            let path = &line[line.iter().position(|&byte| byte == b'/')?..];
            let module = register(log, CStr::from_bytes_until_nul(path).ok()?)?;
            let known = &KNOWN[NEXT.fetch_add(1, SeqCst) % SLOTS];
            known.end.store(0, SeqCst);
            known.start.store(start, SeqCst);
            known.offset.store(offset, SeqCst);
            known.module.store(module, SeqCst);
            known.end.store(end, SeqCst);
            return Some(known);
        }
        buffer.copy_within(length + 1..filled, 0);
        filled -= length + 1;
    }
}

fn hex(digits: &[u8]) -> Option<u64> {
    u64::from_str_radix(core::str::from_utf8(digits).ok()?, 16).ok()
}

fn register(log: &Log, path: &CStr) -> Option<usize> {
    let stamp = linux_x64::stamp(path)?;
    let mut listed = log.modules.iter().take(log.module_count.load(Relaxed) as usize);
    let same = listed.position(|module| {
        module.ready.load(SeqCst) && module.stamp.iter().map(|word| word.load(Relaxed)).eq(stamp)
    });
    same.or_else(|| {
        let index = log.module_count.fetch_add(1, Relaxed) as usize;
        let module = log.modules.get(index)?;
        module.stamp.iter().zip(stamp).for_each(|(to, word)| to.store(word, Relaxed));
        module.path.iter().zip(path.to_bytes()).for_each(|(to, &byte)| to.store(byte, Relaxed));
        module.ready.store(true, SeqCst);
        Some(index)
    })
}
