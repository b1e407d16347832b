//! Any description of a function's frames gives a caller or none. The rule that a probe is taught leads to the same caller.

use tracelet_records::stack::{Cursor, REGISTER_WORDS};

use super::{damaged, input};
use crate::symbols::cfi::Registers;
use crate::symbols::module::Module;
use crate::symbols::samples;

const TABLE_BYTES: usize = 4096;

/// Reads `data` as a function's instructions for unwinding, and as damage to the program around them.
pub fn check(data: &[u8]) {
    let Some((instructions, damage)) = input::<(&[u8], &[u8])>(data) else { return };
    let program: Vec<u8> = damaged(samples::with_frame_instructions(instructions), damage);
    let Some(module) = Module::read(samples::file_with(&program), None, TABLE_BYTES) else { return };
    assert!(module.bytes() <= TABLE_BYTES + module.elf.bytes());
    let (cursor, read) = (Cursor { pc: 0x5104, sp: 0x7000_0000, fp: 0x7000_0100, link: 0x5200 }, |at: u64| at ^ 0x5555);
    for address in [0, 0x5100, 0x5104, 0x510f, u32::MAX.into(), u64::MAX] {
        let Some(description) = module.describe(address) else { continue };
        assert!(description.code.contains(&address));
        description.cold_part(&module.elf);
        let stepped = description.step(address, Registers { cursor, all: Some(&[0x7000_0200; REGISTER_WORDS]) }, &read);
        if let Some(taught) = description.rule(address).map(|rule| rule.apply(cursor, &read)).filter(|it| it.pc != 0) {
            assert_eq!(stepped.map(|(caller, _)| (caller.pc, caller.sp)), Some((taught.pc, taught.sp)));
        }
    }
}
