//! Where a function's instructions begin. A breakpoint anywhere else would change what the program does.

use std::ops::Range;

use super::elf::{Elf, read_bytes};

/// The longest function that is read.
const FUNCTION_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Return,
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

#[cfg(target_arch = "x86_64")]
fn decode(code: &[u8], offset: u64) -> Option<Vec<(u64, Kind)>> {
    use iced_x86::{Code, Decoder, DecoderOptions, Instruction};

    let kind = |instruction: Instruction| match instruction.code() {
        Code::INVALID => None,
        Code::Retnq => Some((instruction.ip(), Kind::Return)),
        Code::Endbr64 => Some((instruction.ip(), Kind::Landing)),
        _ => Some((instruction.ip(), Kind::Other)),
    };
    Decoder::try_with_ip(64, code, offset, DecoderOptions::NONE).ok()?.into_iter().map(kind).collect()
}

#[cfg(not(target_arch = "x86_64"))]
fn decode(code: &[u8], offset: u64) -> Option<Vec<(u64, Kind)>> {
    let kind = |word: &[u8; 4]| match u32::from_le_bytes(*word) {
        0xd65f_03c0 => Kind::Return,
        // `bti c`, and `paciasp`, which signs the return address.
        0xd503_245f | 0xd503_233f => Kind::Landing,
        _ => Kind::Other,
    };
    offset.is_multiple_of(4).then(|| (offset..).step_by(4).zip(code.as_chunks().0.iter().map(kind)).collect())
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
}
