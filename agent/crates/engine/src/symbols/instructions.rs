//! Where a function's instructions begin. A breakpoint anywhere else would change what the program does.

use std::ops::Range;

use super::elf::{Elf, read_bytes};

/// The longest function that is read.
const FUNCTION_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Return,
    /// One that is always taken, and leaves the function or goes where a register says. It may be a tail call.
    Jump,
    /// It marks where an indirect call may land, and does nothing else.
    Landing,
    Other,
}

/// The offset of each in the file. `None` unless all of the function is valid code of this machine.
pub fn of_function(elf: &Elf, addresses: &Range<u64>) -> Option<Vec<(u64, Kind)>> {
    let length: u64 = addresses.end.checked_sub(addresses.start).filter(|it| (1..=FUNCTION_BYTES).contains(it))?;
    let offset: u64 = elf.offset_of(addresses.start).filter(|&offset| elf.address_of(offset).is_some())?;
    decode(&read_bytes(&elf.file, offset, length)?, offset)
}

/// The kernel has to step through a landing mark, and can mostly emulate what follows it, which is cheaper.
pub fn start(code: &[(u64, Kind)]) -> Option<u64> {
    code.iter().find(|(_, kind)| *kind != Kind::Landing).map(|(offset, _)| *offset)
}

#[cfg(target_arch = "x86_64")]
fn decode(code: &[u8], offset: u64) -> Option<Vec<(u64, Kind)>> {
    use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Register};

    let own: Range<u64> = offset..offset.saturating_add(code.len() as u64);
    let kind = |instruction: Instruction| match instruction.code() {
        Code::INVALID => None,
        Code::Retnq => Some((instruction.ip(), Kind::Return)),
        Code::Jmp_rel8_64 | Code::Jmp_rel32_64 if !own.contains(&instruction.near_branch64()) => {
            Some((instruction.ip(), Kind::Jump))
        }
        // With `notrack` it is a switch, and the kernel refuses a probe on that prefix.
        Code::Jmp_rm64 if instruction.segment_prefix() == Register::None => Some((instruction.ip(), Kind::Jump)),
        Code::Endbr64 => Some((instruction.ip(), Kind::Landing)),
        _ => Some((instruction.ip(), Kind::Other)),
    };
    Decoder::try_with_ip(64, code, offset, DecoderOptions::NONE).ok()?.into_iter().map(kind).collect()
}

#[cfg(not(target_arch = "x86_64"))]
fn decode(code: &[u8], offset: u64) -> Option<Vec<(u64, Kind)>> {
    let own: Range<u64> = offset..offset.saturating_add(code.len() as u64);
    let kind = |at: u64, word: u32| match word {
        0xd65f_03c0 => Kind::Return,
        // `b`, whose lower 26 bits count instructions, and `br`.
        _ if word >> 26 == 5 && !own.contains(&at.wrapping_add_signed(((word << 6).cast_signed() >> 4).into())) => {
            Kind::Jump
        }
        _ if word & 0xffff_fc1f == 0xd61f_0000 => Kind::Jump,
        // `bti c`, and `paciasp`, which signs the return address.
        0xd503_245f | 0xd503_233f => Kind::Landing,
        _ => Kind::Other,
    };
    let instruction = |(at, word): (u64, &[u8; 4])| (at, kind(at, u32::from_le_bytes(*word)));
    offset.is_multiple_of(4).then(|| (offset..).step_by(4).zip(code.as_chunks().0).map(instruction).collect())
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn a_return_is_not_found_within_another_instruction() {
        // endbr64; mov ebx, eax; ret
        let code = [0xf3, 0x0f, 0x1e, 0xfa, 0x89, 0xc3, 0xc3];
        assert_eq!(decode(&code, 16).unwrap(), [(16, Kind::Landing), (20, Kind::Other), (22, Kind::Return)]);
        assert_eq!(decode(&code[..5], 16), None);
    }

    #[test]
    fn only_a_jump_that_may_leave_the_function_is_one() {
        // jmp to the next; jmp far away; jmp rax; notrack jmp rax
        let code = [0xeb, 0x00, 0xe9, 0x00, 0x10, 0x00, 0x00, 0xff, 0xe0, 0x3e, 0xff, 0xe0];
        assert_eq!(decode(&code, 0).unwrap(), [(0, Kind::Other), (2, Kind::Jump), (7, Kind::Jump), (9, Kind::Other)]);
    }
}
