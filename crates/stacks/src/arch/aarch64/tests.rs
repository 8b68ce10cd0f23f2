//! The unwind codes of a real image, against its own instructions.

use super::instructions::{calls, effect};
use super::pdata::Functions;
use crate::arch::code::Next;
use crate::arch::{Registers, epilogue};
use crate::image::Image;
use flarewalk_clr::image::{HEADER_BYTES, Headers};

/// The prologue of a method with `stackalloc` that uses every register: `sub sp, sp, #256`, x19 to
/// x30 in pairs from `[sp, #160]` up, and `add x29, sp, #240`.
#[test]
fn the_frame_record_can_be_the_next_pair_after_x28() {
    let codes = [0xE2, 0x1E, 0xE6, 0xE6, 0xE6, 0xE6, 0xE6, 0xC8, 0x14, 0x10, 0xE4, 0xE4];
    let info = [&(3 << 27 | 100u32).to_le_bytes()[..], &codes].concat();
    let saved = |done: u32| super::unwind_codes::Rule::parse(&info, 4 * done).unwrap().saved;
    assert_eq!(saved(6), [None; 2]);
    assert_eq!([saved(7), saved(50)], [[Some(240), Some(248)]; 2]);
}

#[test]
#[ignore = "needs the image that `cargo xtask test-arm64` fetches"]
fn the_codes_of_every_function_agree_with_its_instructions() {
    let path = std::env::var("FLAREWALK_TEST_ARM64_IMAGE").unwrap();
    let file = std::fs::File::open(path).unwrap();
    let mut head = [0; HEADER_BYTES];
    assert!(crate::os::read_at(&file, 0, &mut head));
    let image = Image::in_file(file, Headers::parse(&head).unwrap());
    let table = Functions::load(&image);
    let (mut functions, mut compared, mut unread, mut wrong) = (0, 0, Vec::new(), Vec::new());
    let mut helpers = std::collections::HashMap::new();
    for function in table.0.iter().filter(|it| !it.code.is_empty()) {
        let (start, code) = (function.code.start, image.read(function.code.clone()).unwrap());
        let rest = |at: u64| code.get(at.checked_sub(start.into())? as usize..);
        let read = |at| rest(at).map(|rest| rest[..rest.len().min(256)].to_vec());
        let info =
            flarewalk_clr::unwind_info::read(|len| image.read_from(function.unwind_info, len))
                .unwrap();
        let next = |rva: u32| rest(rva.into()).map(|code| effect(code, rva.into()).next);
        // Each instruction of the prologue and of each epilogue, and the body in between.
        let is_near_an_end = |&rva: &u32| {
            rva < start + 48 || (0..8).any(|ahead| next(rva + 4 * ahead) == Some(Next::Return))
        };
        // The checks of a stack cookie move their caller's stack pointer, which no JIT's call does.
        let moves_sp = |target: u64| {
            let frame = epilogue::measure(target, false, |at| image.read_from(at as u32, 64));
            frame.is_some_and(|it| {
                it.base == Registers::SP && it.offset > 0 && it.return_address.is_none()
            })
        };
        if calls(&code, start.into())
            .any(|call| *helpers.entry(call.target).or_insert_with(|| moves_sp(call.target)))
        {
            continue;
        }
        functions += 1;
        for rva in function.code.clone().step_by(4).filter(is_near_an_end) {
            let Some(rule) = super::unwind_codes::Rule::parse(&info, rva - start) else {
                unread.push(start);
                break;
            };
            let Some(frame) = epilogue::measure(rva.into(), false, read) else { continue };
            let below = if frame.base == Registers::FP { rule.pointer } else { Some(0) };
            let Some(below) = below else { continue };
            let [pointer, link] = rule.saved.map(|at| at.map(|at| at as i64 - rule.size as i64));
            compared += 1;
            // What is allocated once the frame pointer is set need not be described.
            let more = frame.offset - (rule.size - below) as i64;
            if more < 0
                || more > 0 && (rule.pointer.is_none() || frame.base == Registers::FP)
                || frame.return_address.is_some_and(|at| Some(at) != link)
                || frame.frame_pointer.is_some_and(|at| Some(at) != pointer)
            {
                wrong.push(rva);
            }
        }
    }
    println!(
        "{functions} functions, {} unread; {compared} places, {} differ: {:x?} {:x?}",
        unread.len(),
        wrong.len(),
        &unread[..unread.len().min(9)],
        wrong.iter().step_by(wrong.len() / 12 + 1).collect::<Vec<_>>()
    );
    assert!(functions > 500 && unread.len() * 100 < functions && wrong.len() * 1000 < compared);
}
