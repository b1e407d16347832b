//! A pod's program, whatever it claims about itself, gives names in bounded memory or none.

use super::{input, spelled};
use crate::symbols::elf::Symbols;
use crate::symbols::{demangle, process, samples};

const TABLE_BYTES: usize = 4096;
const WORDS: &[&str] =
    &["_Z", "_ZN", "_R", "3foo", "17h0123456789abcdefE", "St", "S_", "T_", "Dp", "$LT$", "B0_", "Ul", "L_Z", "sr"];

/// Reads `data` as a pod's program, and as a symbol.
pub fn check(data: &[u8]) {
    let Some((choice, rest)) = data.split_first() else { return };
    match choice % 4 {
        0 => check_program(samples::with_symbols(), rest),
        1 => check_program(samples::stripped_go(), rest),
        2 => assert!(demangle::demangle(&spelled(rest, WORDS)).len() <= demangle::MAX_BYTES),
        _ => {
            assert!(process::mapping(rest).is_none_or(|mapping| rest.len() > mapping.path.as_os_str().len()));
            assert!(process::layout(rest).is_none() || rest.len() > 50);
        }
    }
}

fn check_program(mut program: Vec<u8>, damage: &[u8]) {
    for (place, bytes) in input::<Vec<(u16, &[u8])>>(damage).unwrap_or_default() {
        let start = usize::from(place) % program.len();
        program[start..].iter_mut().zip(bytes).for_each(|(old, new)| *old = *new);
    }
    let Some(symbols) = Symbols::read(samples::file_with(&program), TABLE_BYTES) else { return };
    assert!(symbols.bytes() <= TABLE_BYTES);
    for offset in [0, 0x1100, 0x1180, 0x1200, u32::MAX.into(), u64::MAX] {
        if let Some(function) = symbols.function_at(offset) {
            assert!(offset - u64::from(function.start) < function.size.into());
            assert!(symbols.name(function).is_none_or(|name| demangle::demangle(&name).len() <= demangle::MAX_BYTES));
        }
    }
}
