//! Finds the exceptions that threads are handling, in .NET 9 and 10.
//!
//! No call of the profiling API tells of them. But the runtime exports a description of its own data
//! for debuggers, with the offset of each field.

use crate::gc_heap::{Read, words};
use std::ffi::CStr;
use std::iter::successors;

pub const DESCRIPTOR: &CStr = c"DotNetRuntimeContractDescriptor";
const MAGIC: u64 = u64::from_le_bytes(*b"DNCCDAC\0");
/// Each is thrown while the one before it is handled.
const MOST_NESTED: usize = 1000;

pub struct Layout {
    /// The address of the pointer to the list of threads.
    thread_store: u64,
    first_link: u64,
    next_link: u64,
    tracker: u64,
    outer_tracker: u64,
    handle: u64,
}

impl Layout {
    /// `address` is that of [`DESCRIPTOR`].
    pub fn described_at(address: u64, read: Read) -> Option<Self> {
        let [_, flags_and_len, text, _, globals] =
            words(read, address).filter(|it| it[0] == MAGIC)?;
        let mut json = vec![0; (flags_and_len >> 32) as usize];
        let json = read(text, &mut json).then(|| String::from_utf8_lossy(&json))?;
        let number_after = |key: &str| -> Option<u64> {
            json.split_once(key)?.1.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
        };
        let [thread_store] = words(read, globals + 8 * number_after(r#""ThreadStore":[["#)?)?;
        Some(Self {
            thread_store,
            first_link: number_after(r#""FirstThreadLink":"#)?,
            next_link: number_after(r#""LinkNext":["#)?,
            tracker: number_after(r#""ExceptionTracker":"#)?,
            outer_tracker: number_after(r#""PreviousNestedInfo":"#)?,
            handle: number_after(r#""ThrownObject":"#)?,
        })
    }

    /// The list is sound only while the runtime is suspended.
    pub fn threads(&self, read: Read) -> impl Iterator<Item = u64> {
        let first =
            pointer(read, self.thread_store, 0).and_then(|it| pointer(read, it, self.first_link));
        successors(first, move |&link| pointer(read, link, 0)).map(|link| link - self.next_link)
    }

    /// The addresses of a thread's exceptions, which are sound on the same terms.
    pub fn exceptions(&self, thread: u64, read: Read) -> impl Iterator<Item = u64> {
        let innermost = pointer(read, thread, self.tracker);
        successors(innermost, move |&tracker| pointer(read, tracker, self.outer_tracker))
            .take(MOST_NESTED)
            .filter_map(move |tracker| pointer(read, pointer(read, tracker, self.handle)?, 0))
    }
}

fn pointer(read: Read, address: u64, offset: u64) -> Option<u64> {
    words(read, address.checked_add(offset)?).map(|[word]| word).filter(|&word| word != 0)
}
