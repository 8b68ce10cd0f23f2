//! Walks real blocked processes from sp and pc alone.

use super::Elf;
use crate::arch::{Registers, StackCopy, Step};
use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/targets/native/blocked.c");
const OWN_FRAMES: [&str; 7] =
    ["_start", "main", "exported", "handler", "with_locals", "with_alloca", "inlined_wait"];

fn run(folder: &Path, line: &str) {
    let mut words = line.split(' ');
    let status = Command::new(words.next().unwrap()).args(words).current_dir(folder).status();
    assert!(status.unwrap().success(), "{line}");
}

fn build(folder: &Path, compiler: &str) -> PathBuf {
    fs::copy(SOURCE, folder.join("blocked.c")).unwrap();
    run(folder, &format!("{compiler} -g -o blocked blocked.c"));
    folder.canonicalize().unwrap().join("blocked")
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

struct Module {
    code: Range<u64>,
    bias: u64,
    path: PathBuf,
    elf: Elf,
}

fn modules(pid: u32, root: &Path) -> Vec<Module> {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let lines = maps.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let code = lines.filter(|fields| fields[1] == "r-xp" && fields[5].starts_with('/'));
    code.map(|fields| {
        let (start, end) = fields[0].split_once('-').unwrap();
        let path = PathBuf::from(fields[5]);
        let elf = Elf::open(File::open(&path).unwrap(), &path, root).unwrap();
        let bias = elf.bias(hex(start), hex(fields[2])).unwrap();
        Module { code: hex(start)..hex(end), bias, path, elf }
    })
    .collect()
}

/// The program's own frames, root first, with `?` for one that has no name.
fn own_frames(program: &Path, root: &Path) -> Vec<String> {
    let mut child =
        Command::new(program).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0; 6]).unwrap();
    let pid = child.id();
    let mut registers = loop {
        let call = fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap();
        if let ["0", .., sp, pc] = call.split_whitespace().collect::<Vec<_>>()[..] {
            break Registers::new(hex(pc), hex(sp));
        }
    };
    let mut bytes = vec![0; 1 << 20];
    let memory = File::open(format!("/proc/{pid}/mem")).unwrap();
    let length = memory.read_at(&mut bytes, registers.sp).unwrap();
    let stack = StackCopy { start: registers.sp, bytes: &bytes[..length] };
    let mut modules = modules(pid, root);
    child.wait().unwrap();

    let code: Vec<_> = modules.iter().map(|module| module.code.clone()).collect();
    let is_code = |address| code.iter().any(|range| range.contains(&address));
    let mut frames = Vec::new();
    let mut step = Step::Interrupted;
    while step != Step::Root {
        let pc = registers.pc - u64::from(step == Step::Caller);
        let module = modules.iter_mut().find(|module| module.code.contains(&pc)).unwrap();
        if module.path == program {
            let names = module.elf.names(pc - module.bias);
            assert!(module.elf.function_start(pc - module.bias).is_some());
            frames.splice(..0, if names.is_empty() { vec!["?".to_owned()] } else { names });
        }
        step = module.elf.step(pc - module.bias, &mut registers, &stack, &is_code);
        assert!(!matches!(step, Step::NoRule | Step::OutOfStack), "{step:?} above {frames:?}");
    }
    frames
}

#[test]
fn stacks_are_whole_however_the_program_was_built() {
    for compiler in [
        "gcc -O2",
        "gcc -O0 -no-pie",
        "gcc -O2 -fno-omit-frame-pointer -fstack-clash-protection -gz",
        "gcc -O2 -fno-asynchronous-unwind-tables",
        "clang -O2 -fuse-ld=lld",
        "clang -O2 -fno-omit-frame-pointer -fuse-ld=gold",
    ] {
        let folder = tempfile::tempdir().unwrap();
        let program = build(folder.path(), compiler);
        assert_eq!(own_frames(&program, Path::new("/")), OWN_FRAMES, "{compiler}");
    }
}

#[test]
fn a_stripped_function_does_not_take_its_neighbours_name() {
    let folder = tempfile::tempdir().unwrap();
    let program = build(folder.path(), "gcc -O2 -rdynamic -s");
    assert_eq!(own_frames(&program, Path::new("/")), ["_start", "main", "exported", "?", "?", "?"]);
}

#[test]
fn a_debuglink_is_followed_only_to_the_same_build() {
    for build_id in ["sha1", "none"] {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let program = build(folder, &format!("gcc -O2 -Wl,--build-id={build_id}"));
        run(folder, "objcopy --only-keep-debug blocked blocked.debug");
        run(folder, "objcopy --strip-all --add-gnu-debuglink=blocked.debug blocked");
        assert_eq!(own_frames(&program, Path::new("/")), OWN_FRAMES);
        run(folder, &format!("gcc -O1 -g -Wl,--build-id={build_id} -o blocked.debug blocked.c"));
        assert_eq!(own_frames(&program, Path::new("/")), ["?"; 6]);
    }
}

#[test]
fn a_debug_file_is_found_by_build_id_in_the_targets_root() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let program = build(folder, "gcc -O2 -Wl,--build-id=0xabcdef0123");
    fs::create_dir_all(folder.join("usr/lib/debug/.build-id/ab")).unwrap();
    run(folder, "objcopy --only-keep-debug blocked usr/lib/debug/.build-id/ab/cdef0123.debug");
    run(folder, "strip blocked");
    assert_eq!(own_frames(&program, folder), OWN_FRAMES);
}

#[test]
fn plt_entries_are_named_and_unwound() {
    for compiler in ["gcc -O2", "clang -O2 -fuse-ld=lld"] {
        let folder = tempfile::tempdir().unwrap();
        let mut elf = Elf::from_bytes(fs::read(build(folder.path(), compiler)).unwrap()).unwrap();
        let plt = elf.image.section(".plt").map(|s| s.address..s.address + s.size).unwrap();
        let entry = plt.step_by(16).find(|&entry| elf.names(entry) == ["raise@plt"]).unwrap();
        let mut registers = Registers::new(entry, 0x7000);
        let stack = StackCopy { start: 0x7000, bytes: &0x1234_u64.to_le_bytes() };
        assert_eq!(elf.step(entry, &mut registers, &stack, &|_| true), Step::Caller);
        assert_eq!((registers.pc, registers.sp), (0x1234, 0x7008));
    }
}

#[test]
fn a_damaged_file_gives_no_answer_rather_than_a_panic() {
    let folder = tempfile::tempdir().unwrap();
    let whole = fs::read(build(folder.path(), "gcc -O2 -fno-omit-frame-pointer")).unwrap();
    assert!(Elf::from_bytes(b"#!/bin/sh\n".to_vec()).is_err());
    let mut opened = 0;
    for at in (0..whole.len() - 8).step_by(40) {
        let mut bytes = whole.clone();
        bytes[at..at + 8].fill(0xff);
        let Ok(mut elf) = Elf::from_bytes(bytes) else { continue };
        opened += 1;
        for address in (0x1000..0x1400).step_by(61) {
            let stack = StackCopy { start: 0x7000, bytes: &[1; 256] };
            elf.step(address, &mut Registers::new(address, 0x7000), &stack, &|_| true);
            elf.names(address);
        }
    }
    assert!(opened > 100);
}

/// The C library has both, so its description is the known answer.
#[test]
fn epilogues_tell_the_same_frames_as_call_frame_information() {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let path = maps.split_whitespace().find(|word| word.ends_with("/libc.so.6")).unwrap();
    let mut elf =
        Elf::open(std::fs::File::open(path).unwrap(), path.as_ref(), "/".as_ref()).unwrap();
    let text = elf.image.section(".text").unwrap();
    let (start, code) = (text.address, elf.image.section_bytes(".text").unwrap());
    let (mut described, mut measured, mut wrong) = (0, 0, Vec::new());
    for call in crate::arch::instructions::calls(&code, start).step_by(4) {
        let Some(super::Rule::Compact(truth)) = elf.in_tables(|cfi| cfi.rule(call.end - 1)) else {
            continue;
        };
        let found = elf.by_epilogue(call.end - 1, call.end).filter(|it| it.counts_from_sp());
        described += usize::from(truth.counts_from_sp());
        if let Some(found) = found.filter(|_| truth.counts_from_sp()) {
            measured += 1;
            if (found.offset(), found.return_address()) != (truth.offset(), truth.return_address())
            {
                wrong.push(call.end);
            }
        }
    }
    println!("{measured} of {described} measured, {} wrong: {wrong:x?}", wrong.len());
    // The rest follow a call that never returns.
    assert!(measured > 1000 && measured * 100 > described * 80 && wrong.len() * 50 < measured);
}
