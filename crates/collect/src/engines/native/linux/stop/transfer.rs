//! Tells a transfer that a stop cut short from one that is short by right.

use super::Task;
use crate::arch::Registers;
use crate::os::field;
use crate::os::trace;
use nix::libc::{self, c_long};
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

/// The kernel moves no more in one call.
const MAX_TRANSFER_BYTES: u64 = 0x7FFF_F000;
const MAX_BUFFERS: u64 = 1024;

/// A system call that moves a number of bytes.
pub struct Call {
    pub number: c_long,
    pub arguments: [u64; 6],
    /// Which arguments are the buffer, if there is one, and the length.
    places: (Option<usize>, usize),
}

impl Call {
    pub fn len(&self) -> u64 {
        self.arguments[self.places.1]
    }

    /// Leaves out the first bytes.
    pub fn advance(&mut self, bytes: u64) {
        self.places.0.into_iter().for_each(|buffer| self.arguments[buffer] += bytes);
        self.arguments[self.places.1] -= bytes;
    }
}

/// The calls that do what is left of the call from which the thread is returning, if that would
/// have done it all.
pub fn rest(task: &Task, registers: &Registers) -> Option<Vec<Call>> {
    let done = u64::try_from(registers.result())
        .ok()
        .filter(|done| (1..MAX_TRANSFER_BYTES).contains(done))?;
    let [first, second, third, fourth, _, sixth] = registers.arguments();
    let number = registers.call();
    let each = |number, buffers: Vec<[u64; 2]>, last: u64| {
        let call = |[buffer, len]: [u64; 2]| Call {
            number,
            arguments: [first, buffer, len, last, 0, 0],
            places: (Some(1), 2),
        };
        buffers.into_iter().map(call).collect()
    };
    let whole =
        |places| vec![Call { number, arguments: [first, second, third, fourth, 0, 0], places }];
    // The first call did not fail, so it raised no SIGPIPE.
    let quietly = |flags| flags | libc::MSG_NOSIGNAL as u64;
    let mut calls: Vec<Call> = match number {
        libc::SYS_getrandom => whole((Some(0), 1)),
        libc::SYS_sendfile => whole((None, 3)),
        libc::SYS_read | libc::SYS_pread64 | libc::SYS_write | libc::SYS_recvfrom => {
            whole((Some(1), 2))
        }
        libc::SYS_sendto => each(number, vec![[second, third]], quietly(fourth)),
        libc::SYS_readv | libc::SYS_preadv => {
            each(libc::SYS_read, buffers(task, second, third)?, 0)
        }
        libc::SYS_writev => each(libc::SYS_write, buffers(task, second, third)?, 0),
        libc::SYS_preadv2 | libc::SYS_pwritev2 if sixth as i32 & libc::RWF_NOWAIT == 0 => {
            let plain = if number == libc::SYS_preadv2 { libc::SYS_read } else { libc::SYS_write };
            each(plain, buffers(task, second, third)?, 0)
        }
        libc::SYS_sendmsg => each(libc::SYS_sendto, message(task, second)?.0, quietly(third)),
        // Descriptors that came with the rest would be lost.
        libc::SYS_recvmsg => {
            each(libc::SYS_recvfrom, message(task, second).filter(|found| !found.1)?.0, third)
        }
        _ => return None,
    };
    calls.iter_mut().fold(done, |done, call| {
        let part = done.min(call.len());
        call.advance(part);
        done - part
    });
    calls.retain(|call| call.len() > 0);
    is_all_or_nothing(task, calls.first()?).then_some(calls)
}

fn words(task: &Task, address: u64, count: u64) -> Option<Vec<u64>> {
    let bytes = task.copy(address..address.checked_add(8 * count)?).bytes;
    let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
    (words.len() as u64 == count).then_some(words)
}

fn buffers(task: &Task, list: u64, count: u64) -> Option<Vec<[u64; 2]>> {
    Some(words(task, list, 2 * count.min(MAX_BUFFERS))?.as_chunks().0.to_vec())
}

/// The buffers of a `msghdr`, and whether it has room for control messages.
fn message(task: &Task, header: u64) -> Option<(Vec<[u64; 2]>, bool)> {
    let [_, _, list, count, control] = words(task, header, 5)?[..] else { return None };
    Some((buffers(task, list, count)?, control != 0))
}

/// Whether the call returns early only for a signal, an error or the end of a stream.
fn is_all_or_nothing(task: &Task, call: &Call) -> bool {
    let (descriptor, flags) = (call.arguments[0] as i32, call.arguments[3] as i32);
    let path = task.path(&format!("fd/{descriptor}"));
    if call.number == libc::SYS_getrandom {
        return true;
    }
    let Ok(file) = fs::metadata(&path) else { return false };
    let kind = file.file_type();
    let blocks = || {
        let info =
            fs::read_to_string(task.path(&format!("fdinfo/{descriptor}"))).unwrap_or_default();
        let flags = field(&info, "flags").and_then(|flags| i32::from_str_radix(flags, 8).ok());
        flags.is_some_and(|flags| flags & libc::O_NONBLOCK == 0)
    };
    let device =
        kind.is_char_device().then(|| (libc::major(file.rdev()), libc::minor(file.rdev())));
    match call.number {
        // `/dev/zero` and the random generators. Programs such as `dd` count on a full buffer.
        libc::SYS_read | libc::SYS_pread64 => matches!(device, Some((1, 5 | 8 | 9))),
        libc::SYS_write => {
            (kind.is_fifo() || kind.is_socket() || matches!(device, Some((4 | 5 | 136..=143, _))))
                && blocks()
        }
        libc::SYS_sendfile => kind.is_socket() && blocks(),
        libc::SYS_sendto => flags & libc::MSG_DONTWAIT == 0 && blocks(),
        _ => {
            let mode =
                flags & (libc::MSG_WAITALL | libc::MSG_DONTWAIT | libc::MSG_PEEK | libc::MSG_OOB);
            mode == libc::MSG_WAITALL && blocks() && is_stream(task, &path, file.ino())
        }
    }
}

/// Of any other socket, a short count is a whole message.
fn is_stream(task: &Task, path: &str, inode: u64) -> bool {
    match trace::protocol_of(path).as_deref() {
        Some("TCP" | "TCPv6" | "UNIX-STREAM") => true,
        // Before Linux 5.15, every kind has this name.
        Some("UNIX") => {
            let table = fs::read(task.path("net/unix")).unwrap_or_default();
            String::from_utf8_lossy(&table).lines().any(|line| {
                let fields: Vec<_> = line.split_whitespace().collect();
                matches!(fields[..], [_, _, _, _, "0001", _, found, ..] if found.parse() == Ok(inode))
            })
        }
        _ => false,
    }
}
