//! The memory of an interpreter with one frame, for the fuzzer to damage.
#![allow(clippy::unwrap_used, reason = "not part of the agent")]

use std::fs::File;

use super::layout::{self, Layout};
use super::{Python, Runtime};

const INTERPRETER: u64 = 0x100;
const THREAD: u64 = 0x180;
const C_FRAME: u64 = 0x240;
const FRAME: u64 = 0x280;
const CODE: u64 = 0x300;
const TEXT: u64 = 0x400;
const LINES: u64 = 0x480;
const CODE_TYPE: u64 = 0x7000;
const THREAD_POINTER: u64 = 0x9000;

/// `_PyRuntime` is at address 0.
pub fn memory(minor: u8) -> Vec<u8> {
    let published: [u64; 10] = [u64::from_ne_bytes(*b"xdebugpy"), 0, 0, 0, 0, 80, 0, 0, 0, 72];
    let at: Layout = Layout::of(minor).unwrap().completed(published).unwrap();
    let (frames, mut memory) = (at.frames, vec![0; 0x500]);
    let mut put = |object: u64, offset: u64, value: u64| {
        let bytes: Vec<u8> = value.to_le_bytes().into_iter().take(8 - value.leading_zeros() as usize / 8).collect();
        memory[(object + offset) as usize..][..bytes.len()].copy_from_slice(&bytes);
    };
    (0..).zip(published).filter(|_| minor >= 13).for_each(|(index, word)| put(0, 8 * index, word));
    put(0, at.main_interpreter, INTERPRETER);
    put(INTERPRETER, at.threads, THREAD);
    put(THREAD, frames.thread_id.into(), THREAD_POINTER);
    put(THREAD, frames.thread_frame.into(), if frames.has_cframe == 0 { FRAME } else { C_FRAME });
    put(C_FRAME, frames.cframe_frame.into(), FRAME);
    put(FRAME, frames.code.into(), CODE);
    put(FRAME, frames.position.into(), if minor < 11 { 0 } else { CODE + at.instructions });
    put(CODE, layout::TYPE, CODE_TYPE);
    put(CODE, frames.code_first_line.into(), 7);
    [(at.name, TEXT), (at.file, TEXT), (at.lines, LINES)].into_iter().for_each(|(offset, it)| put(CODE, offset, it));
    put(TEXT, layout::LENGTH, 4);
    // Compact ASCII, with one byte for each character.
    put(TEXT, layout::STRING_STATE, 0b110_0100);
    put(TEXT, at.text[0], u32::from_le_bytes(*b"work").into());
    put(LINES, layout::LENGTH, 16);
    memory
}

/// Those of its frames that can be read.
pub fn names(minor: u8, memory: &File) -> Vec<String> {
    let runtime =
        Runtime { layout: Layout::of(minor).unwrap(), state: 0, code_type: CODE_TYPE, evaluation: Vec::new() };
    let Some(python) = Python::of(&runtime, 0, memory) else { return Vec::new() };
    let frames = python.frames_of(memory, THREAD_POINTER).into_iter().flatten();
    frames.filter_map(|frame| python.read_name(frame, memory)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_damage_the_frame_is_named() {
        for minor in 9..=13 {
            assert_eq!(
                names(minor, &crate::symbols::samples::file_with(&memory(minor))),
                ["work (work:7)"],
                "3.{minor}"
            );
        }
    }
}
