//! Sends the process's calls to the hooks, and back. No instruction is changed.
//!
//! The allocator's exported symbols are changed first, so all that binds later gets the hooks: a
//! library that is loaded, a lazy call, `dlsym` and with it a P/Invoke. Then the words that were bound
//! already are changed.

use crate::elf::each_object;
use crate::hooks::{FUNCTIONS, Kind, REAL};
use std::io;
use std::sync::atomic::Ordering::SeqCst;

/// Returns an address in the allocator, if that is a library of its own.
pub fn install() -> io::Result<Option<u64>> {
    let definer = |name| {
        let (mut found, mut index) = (None, 0);
        each_object(&mut |object| {
            let address = |offset: usize| (index, object.bias.wrapping_add(offset));
            found = found.or_else(|| object.export(name).map(|word| address(word.load(SeqCst))));
            index += 1;
        });
        found
    };
    let (allocator, malloc) = definer("malloc").ok_or(io::ErrorKind::Unsupported)?;
    let is_libc = definer("getpid").is_some_and(|(index, _)| index == allocator);
    // That is a stage of its loader.
    let musl = definer("__dls3").map(|(index, _)| index);
    let is_hooked = |kind, index| match kind {
        Kind::Basic => true,
        Kind::Layered => Some(index) != musl,
        Kind::Derived => index == allocator && !is_libc,
    };
    for (function, real) in FUNCTIONS.iter().zip(&REAL) {
        if let Some((index, address)) = definer(function.symbol)
            && is_hooked(function.kind, index)
            && FUNCTIONS.iter().all(|other| other.hook() != address)
        {
            real.store(address, SeqCst);
        }
    }
    exchange(|real, hook| (real, hook))?;
    Ok((!is_libc && allocator != 0).then_some(malloc as u64))
}

pub fn remove() {
    // A hook that stays only passes its calls on.
    if REAL[0].load(SeqCst) != 0 {
        _ = exchange(|real, hook| (hook, real));
    }
}

/// Sends one function's calls to `hook` for good, from the object that holds the address `within` alone.
///
/// # Safety
/// `hook` can be called as that function is, for as long as the process lives.
pub unsafe fn redirect_import(within: usize, function: &str, hook: usize) -> io::Result<()> {
    let mut result = Err(io::ErrorKind::NotFound.into());
    each_object(&mut |object| {
        if object.holds(within) {
            let words = object.imports().filter(|(name, _)| name.to_bytes() == function.as_bytes());
            words.for_each(|(_, word)| result = object.write(word, hook));
        }
    });
    result
}

/// `direction` gives the address to replace, and the one to put there.
fn exchange(direction: fn(usize, usize) -> (usize, usize)) -> io::Result<()> {
    let pairs = || {
        let all = FUNCTIONS.iter().zip(&REAL).map(|(function, real)| (function, real.load(SeqCst)));
        all.filter(|(_, real)| *real != 0).map(|(it, real)| (it.symbol, direction(real, it.hook())))
    };
    let mut failure = None;
    each_object(&mut |object| {
        for (symbol, (old, new)) in pairs() {
            let is_it = |word: &&_| object.bias.wrapping_add(load(word)) == old;
            if let Some(word) = object.export(symbol).filter(is_it) {
                failure =
                    object.write(word, new.wrapping_sub(object.bias)).err().or(failure.take());
            }
        }
    });
    let mut table = [(0, 0); FUNCTIONS.len()];
    table.iter_mut().zip(pairs()).for_each(|(entry, (_, pair))| *entry = pair);
    // A lazy call that was being bound may put the old address back once.
    for _ in 0..2 {
        await_loads();
        each_object(&mut |object| {
            for (_, word) in object.imports() {
                let value = load(word);
                if let Some(&(_, new)) = table.iter().find(|pair| pair.0 == value && value != 0) {
                    failure = object.write(word, new).err().or(failure.take());
                }
            }
        });
    }
    failure.map_or(Ok(()), Err)
}

fn load(word: &std::sync::atomic::AtomicUsize) -> usize {
    word.load(SeqCst)
}

/// Waits for the linker's lock. A library that is loaded after that has no word with an old address,
/// so no page is protected while the linker still writes to it.
fn await_loads() {
    let mut unused = std::mem::MaybeUninit::uninit();
    // SAFETY: the call only writes to the local.
    unsafe { libc::dladdr(await_loads as *const _, unused.as_mut_ptr()) };
}
