//! A pod's program, whatever it claims about itself, gives names in bounded memory or none.

use super::{damaged, spelled};
use crate::symbols::module::Module;
use crate::symbols::{demangle, process, samples};

const TABLE_BYTES: usize = 4096;
const WORDS: &[&str] =
    &["_Z", "_ZN", "_R", "3foo", "17h0123456789abcdefE", "St", "S_", "T_", "Dp", "$LT$", "B0_", "Ul", "L_Z", "sr"];

/// Reads `data` as a pod's program, a symbol, or a line about its process.
pub fn check(data: &[u8]) {
    let Some((choice, rest)) = data.split_first() else { return };
    match choice % 4 {
        0 => check_program(&damaged(samples::with_symbols(), rest)),
        1 => check_program(&damaged(samples::stripped_go(), rest)),
        2 => assert!(demangle::demangle(&spelled(rest, WORDS)).len() <= demangle::MAX_BYTES),
        _ => {
            assert!(process::mapping(rest).is_none_or(|mapping| rest.len() > mapping.path.as_os_str().len()));
            assert!(process::stat_fields(rest, [26, 28]).is_none() || rest.len() > 50);
        }
    }
}

fn check_program(program: &[u8]) {
    let Some(module) = Module::read(samples::file_with(program), None, TABLE_BYTES) else { return };
    assert!(module.bytes() <= TABLE_BYTES + module.elf.bytes());
    for address in [0, 0x5100, 0x5104, 0x5184, 0x5200, u32::MAX.into(), u64::MAX] {
        assert!(module.place(address).name.iter().all(|name| name.len() <= demangle::MAX_BYTES));
    }
}
