//! A pod's program, whatever it claims about itself, gives names in bounded memory or none.

use super::{input, spelled};
use crate::stacks::python::lines::line_offset;
use crate::symbols::cfi::Registers;
use crate::symbols::module::Module;
use crate::symbols::perf_map::PerfMap;
use crate::symbols::{demangle, process, samples};

const TABLE_BYTES: usize = 4096;
const WORDS: &[&str] =
    &["_Z", "_ZN", "_R", "3foo", "17h0123456789abcdefE", "St", "S_", "T_", "Dp", "$LT$", "B0_", "Ul", "L_Z", "sr"];

/// Reads `data` as a pod's program, symbol, table of Python lines or perf map.
pub fn check(data: &[u8]) {
    let Some((choice, rest)) = data.split_first() else { return };
    match choice % 7 {
        0 => check_program(samples::with_symbols(), rest),
        1 => check_program(samples::stripped_go(), rest),
        2 => check_program(samples::with_frames(), rest),
        3 => assert!(demangle::demangle(&spelled(rest, WORDS)).len() <= demangle::MAX_BYTES),
        4 => (9..=11).for_each(|minor| assert!(line_offset(minor, rest, 40).unsigned_abs() >> 36 <= rest.len() as u64)),
        5 => {
            let mut map = PerfMap::of(samples::file_with(&[b"0 ", rest].concat()));
            map.refresh(1 << 20);
            assert!(map.name(0).is_none_or(|name| name.len() <= demangle::MAX_BYTES && !name.contains('\n')));
        }
        _ => {
            assert!(process::mapping(rest).is_none_or(|mapping| rest.len() > mapping.path.as_os_str().len()));
            assert!(process::stat_fields(rest, [26, 28]).is_none() || rest.len() > 50);
        }
    }
}

fn check_program(mut program: Vec<u8>, damage: &[u8]) {
    for (place, bytes) in input::<Vec<(u16, &[u8])>>(damage).unwrap_or_default() {
        let start = usize::from(place) % program.len();
        program[start..].iter_mut().zip(bytes).for_each(|(old, new)| *old = *new);
    }
    let Some(module) = Module::read(samples::file_with(&program), None, TABLE_BYTES) else { return };
    assert!(module.bytes() <= TABLE_BYTES + module.elf.bytes());
    for address in [0, 0x5100, 0x5104, 0x5184, 0x5200, u32::MAX.into(), u64::MAX] {
        assert!(module.place(address).name.iter().all(|name| name.len() <= demangle::MAX_BYTES));
        if let Some(description) = module.describe(address) {
            assert!(description.code.contains(&address));
            description.step(address, Registers { cursor: Default::default(), all: None }, &|word| word);
        }
    }
}
