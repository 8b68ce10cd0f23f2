//! The number of a system call is read from the code before it, and is never guessed.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use flarewalk_ring::arch::{Place, call_number};

const SP: usize = 512;
const BP: usize = 640;
const AFTER_SYSCALL: usize = 256;
const AFTER_CALL: usize = 128;

const MOV_EAX_7: &[u8] = &[0xb8, 7, 0, 0, 0];
const MOV_RSP_8_R11: &[u8] = &[0x4c, 0x89, 0x5c, 0x24, 8];

/// Each word of the stack holds its own offset from `SP`, except for the return address.
fn number(before_syscall: &[&[u8]], caller: &[&[u8]]) -> Option<u32> {
    let mut memory = vec![0xcc; SP];
    memory.extend(AFTER_CALL.to_le_bytes());
    memory.extend((8..256u64).step_by(8).flat_map(u64::to_le_bytes));
    let callee = [&before_syscall.concat()[..], &[0x0f, 0x05]].concat();
    for (end, code) in [(AFTER_SYSCALL, callee), (AFTER_CALL, caller.concat())] {
        memory[end - code.len()..end].copy_from_slice(&code);
    }
    let at = Place { pc: AFTER_SYSCALL as u64, sp: SP as u64, bp: BP as u64 };
    call_number(at, |address, out| {
        let found = memory.get(address as usize..).and_then(|rest| rest.get(..out.len()));
        found.map(|bytes| out.copy_from_slice(bytes)).is_some()
    })
}

#[test]
fn the_number_is_followed_through_moves() {
    let (mov_edi_stack, mov_rdx_r12) = (&[0x8b, 0x7c, 0x24, 4][..], &[0x4c, 0x89, 0xe2][..]);
    assert_eq!(number(&[MOV_EAX_7], &[]), Some(7));
    assert_eq!(number(&[MOV_EAX_7, mov_edi_stack, mov_rdx_r12], &[]), Some(7));
    let (mov_r8d_202, mov_eax_r8d) = (&[0x41, 0xb8, 202, 0, 0, 0][..], &[0x44, 0x89, 0xc0][..]);
    assert_eq!(number(&[MOV_EAX_7, mov_r8d_202], &[]), Some(7));
    assert_eq!(number(&[MOV_EAX_7, mov_r8d_202, mov_eax_r8d], &[]), Some(202));
    let (xor_eax_eax, xor_r8d_r8d) = (&[0x31, 0xc0][..], &[0x45, 0x31, 0xc0][..]);
    assert_eq!(number(&[MOV_EAX_7, xor_eax_eax], &[]), Some(0));
    assert_eq!(number(&[MOV_EAX_7, xor_r8d_r8d], &[]), Some(7));
}

#[test]
fn the_shared_routine_gets_its_number_from_its_caller() {
    let (call_it, call_another) = (&[0xe8, 100, 0, 0, 0][..], &[0xe8, 10, 0, 0, 0][..]);
    let (mov_rsi_rsp_32, mov_rsi_rbp_16) = (&[0x48, 0x8b, 0x74, 0x24, 32], &[0x48, 0x8b, 0x75, 16]);
    let push_r8 = &[0x41, 0x50];
    assert_eq!(number(&[MOV_RSP_8_R11], &[mov_rsi_rsp_32, call_it]), Some(8 + 32));
    assert_eq!(number(&[MOV_RSP_8_R11], &[mov_rsi_rsp_32, push_r8, call_it]), Some(8 + 8 + 32));
    assert_eq!(number(&[MOV_RSP_8_R11], &[mov_rsi_rbp_16, push_r8, call_it]), Some(128 + 16));
    assert_eq!(number(&[MOV_RSP_8_R11], &[mov_rsi_rsp_32, call_another]), None);
}

#[test]
fn other_code_gives_no_number() {
    for (name, after) in [
        ("add eax, 1", &[0x83, 0xc0, 1][..]),
        ("xor eax, ecx", &[0x31, 0xc8]),
        ("mov rax, rdi", &[0x48, 0x89, 0xf8]),
        ("mov eax, [r12 + 8]", &[0x41, 0x8b, 0x44, 0x24, 8]),
        ("mov rax, [rsp + r12 + 8]", &[0x4a, 0x8b, 0x44, 0x24, 8]),
        ("jne", &[0x75, 0x20]),
        ("call", &[0xe8, 1, 2, 0, 0]),
    ] {
        assert_eq!(number(&[MOV_EAX_7, after], &[]), None, "{name}");
    }
}
