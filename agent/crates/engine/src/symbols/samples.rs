//! Small programs for tests and the fuzzer to read and to damage.
#![allow(clippy::unwrap_used, reason = "not part of the agent")]

use std::fs::File;
use std::io::Write as _;

use object::elf;
use zerocopy::IntoBytes as _;

pub fn file_with(bytes: &[u8]) -> File {
    let mut file: File = super::files::in_memory().unwrap();
    file.write_all(bytes).unwrap();
    file
}

/// A 64-bit program with code at address 0x5000 and offset 0x1000, and these sections: name, type, content. A second
/// segment has the start of the file at address 0x4000.
fn program(sections: &[(&str, u32, &[u8])]) -> Vec<u8> {
    let titles: String = sections.iter().flat_map(|(title, ..)| [title, "\0"]).collect();
    let sections = [sections, &[("", elf::SHT_STRTAB, titles.as_bytes())]].concat();
    let count = sections.len() as u16;
    let mut head = [*b"\x7fELF\x02\x01\x01\0", [0; 8]].concat();
    head.extend([0, 0, 64, 176_u64].as_bytes());
    head.extend([0, 0, 64, 56, 2, 64, count, count - 1].as_bytes());
    head.extend([u64::from(elf::PT_LOAD) | 5 << 32, 0x1000, 0x5000, 0, 0x1000, 0x1000, 0].as_bytes());
    head.extend([u64::from(elf::PT_LOAD) | 4 << 32, 0, 0x4000, 0, 0x1000, 0x1000, 0].as_bytes());
    let (mut contents, mut title_at) = (Vec::<u8>::new(), 0);
    for (index, (title, kind, content)) in (0..).zip(sections) {
        let offset = (176 + 64 * usize::from(count) + contents.len()) as u64;
        let (size, link) = (content.len() as u64, index + 1);
        let address: u64 = if title == ".text" { 0x5000 } else { 0x4000 + offset };
        head.extend([title_at | u64::from(kind) << 32, 0, address, offset, size, link, 0, 0].as_bytes());
        title_at += title.len() as u64 + 1;
        contents.extend(content);
    }
    [head, contents].concat()
}

/// `first` is at address 0x5100 and `second` at 0x5200, each 16 bytes long.
pub fn with_symbols() -> Vec<u8> {
    let symbol = |name: u64, kind: u8, address: u64| [name | u64::from(kind) << 32 | 1 << 48, address, 16];
    let table = [symbol(7, elf::STT_FUNC, 0x5200), symbol(1, elf::STT_FUNC, 0x5100), symbol(1, 1, 0x5300)];
    program(&[(".symtab", elf::SHT_SYMTAB, table.as_bytes()), (".strtab", elf::SHT_STRTAB, b"\0first\0second\0")])
}

/// `main.main` is at address 0x5100, and `main.work` from 0x5180 to 0x5200. Each has a frame but for its first four
/// bytes and its last.
pub fn stripped_go() -> Vec<u8> {
    stripped_go_with(&[])
}

/// The same with further sections.
pub fn stripped_go_with(sections: &[(&str, u32, &[u8])]) -> Vec<u8> {
    let header = [0x0801_0000_ffff_fff1_u64, 2, 0, 0, 136, 0, 0, 156, 72];
    let (entries, descriptions) = ([0x100_u32, 24, 0x180, 44, 0x200, 0], [0x100_u32, 0, 0, 0, 0, 0x180, 10, 0, 0, 0]);
    let (names, changes): (&[u8], &[u8]) = (b"main.main\0main.work\0", &[2, 4, 48, 123, 47, 1, 0]);
    let table = [header.as_bytes(), entries.as_bytes(), descriptions.as_bytes(), names, changes].concat();
    program(&[&[(".text", 1, &b""[..]), (".gopclntab", 1, &table)], sections].concat())
}

/// A function of 16 bytes at address 0x5100, whose frame grows from 8 to 48 bytes after the first four.
#[cfg(test)]
pub fn with_frames() -> Vec<u8> {
    with_frame_instructions(&[0x44, 0x0e, 48])
}

/// A function of 16 bytes at address 0x5100, with these instructions for unwinding it.
pub fn with_frame_instructions(instructions: &[u8]) -> Vec<u8> {
    const SECTION_ADDRESS: u32 = 0x4000 + 176 + 2 * 64;
    let (sp, link): (u8, u8) = if cfg!(target_arch = "aarch64") { (31, 30) } else { (7, 16) };
    let common = [1, b'z', b'R', 0, 1, 0x78, link, 1, 0x1b, 0x0c, sp, 8, 0x80 | link, 1, 0, 0];
    let head: [u32; 4] = [13 + instructions.len() as u32, 28, 0x5100 - (SECTION_ADDRESS + 32), 16];
    let own = [head.as_bytes(), &[0], instructions].concat();
    program(&[(".eh_frame", 1, &[[20_u32, 0].as_bytes(), &common, &own].concat())])
}
