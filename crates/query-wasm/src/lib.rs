//! The query engine as a WebAssembly module. `cargo xtask wasm` builds it into the viewer's assets,
//! and `web/src/backend/engine.ts` is its other side.
//!
//! The two exchange bytes through one buffer: a query goes in, and an answer or the
//! sentence of an error comes out. The recording comes in pieces, which `read_piece` asks for.

#![cfg(target_family = "wasm")]
#![allow(unsafe_code, reason = "exports and imports")]

use flarewalk_query::page::wire::SourceText;
use flarewalk_query::page::{Named, Profile};
use flarewalk_recording::SourceFile;
use std::cell::{OnceCell, RefCell};
use std::io::{self, Read};

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static PROFILE: OnceCell<Profile> = const { OnceCell::new() };
}

#[link(wasm_import_module = "page")]
unsafe extern "C" {
    /// Copies the next bytes of the recording, and returns how many.
    fn read_piece(to: *mut u8, most: usize) -> usize;
}

struct Embedded;

impl Read for Embedded {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        // SAFETY: the page writes no more than it is asked for.
        Ok(unsafe { read_piece(out.as_mut_ptr(), out.len()) })
    }
}

/// Gives the buffer a length, and returns where it is.
#[unsafe(no_mangle)]
extern "C" fn buffer(len: usize) -> *mut u8 {
    BUFFER.with_borrow_mut(|bytes| {
        bytes.resize(len, 0);
        bytes.as_mut_ptr()
    })
}

#[unsafe(no_mangle)]
extern "C" fn open() -> isize {
    reply(flarewalk_recording::read(Embedded).map_err(|error| error.to_string()).and_then(
        |opened| {
            opened.damage.map_or(Ok(()), |damage| Err(damage.to_string()))?;
            let profile = Profile::new(Named::after_file("".as_ref(), opened.recording), None);
            PROFILE.with(|slot| _ = slot.set(profile));
            Ok(b"null".into())
        },
    ))
}

#[unsafe(no_mangle)]
extern "C" fn ask() -> isize {
    let query = serde_json::from_slice(&BUFFER.take()).map_err(|error| error.to_string());
    reply(
        PROFILE.with(|profile| {
            profile.get().ok_or("no recording is open")?.answer(&query?, &not_held)
        }),
    )
}

fn not_held(file: &SourceFile) -> SourceText {
    SourceText {
        problem: format!("This page does not hold the text of {}.", file.path),
        cure: "Open the recording with `flarewalk view`, or record with `--embed-source`.".into(),
        ..SourceText::default()
    }
}

/// The length of what is now in the buffer, negated for an error.
fn reply(outcome: Result<Vec<u8>, String>) -> isize {
    let sign = if outcome.is_ok() { 1 } else { -1 };
    BUFFER.set(outcome.unwrap_or_else(String::into_bytes));
    sign * BUFFER.with_borrow(Vec::len).cast_signed()
}
