//! The function table of Go's runtime (`.gopclntab`), which a stripped program still has. This reads the
//! layout of Go 1.18 and later, for 64-bit machines.

use std::fs::File;

use super::elf;
use super::elf::{Code, Function, read_one, read_table};

const MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];

/// File offsets.
pub struct Names {
    descriptions: u64,
    strings: u64,
}

impl Names {
    /// A function's description holds its entry, and then the place of its name.
    pub fn offset(&self, file: &File, description: u32) -> Option<u64> {
        let [_, name]: [u32; 2] = read_one(file, self.descriptions.checked_add(description.into())?)?;
        self.strings.checked_add(name.into())
    }
}

/// `table` is the section's file offset, and `text` the address of `.text`.
pub fn functions(file: &File, table: u64, text: u64, code: &Code, limit: usize) -> Option<(Vec<Function>, elf::Names)> {
    let (magic, [.., pointer_bytes]): (u32, [u8; 8]) = (read_one(file, table)?, read_one(file, table)?);
    if !MAGICS.contains(&magic) || pointer_bytes != 8 {
        return None;
    }
    let [_, count, _, text_start, strings, _, _, _, descriptions]: [u64; 9] = read_one(file, table)?;
    let names = Names { descriptions: table.checked_add(descriptions)?, strings: table.checked_add(strings)? };
    // The field is zero in a file that leaves it to a relocation.
    let text = if text_start == 0 { text } else { text_start };
    // One more entry marks the end of the last function.
    let mut entries = read_table::<[u32; 2]>(file, names.descriptions, count.saturating_add(1));
    let mut previous = entries.next()?;
    let functions = entries.filter_map(|next| {
        let [entry, name] = std::mem::replace(&mut previous, next);
        let start = code.offset_of(text.checked_add(entry.into())?)?;
        Some(Function { start, size: next[0].checked_sub(entry)?, name })
    });
    Some((functions.take(limit).collect(), elf::Names::Go(names)))
}

#[cfg(test)]
mod tests {
    use super::elf::tests::name_at;
    use crate::symbols::elf::Symbols;
    use crate::symbols::samples::{file_with, stripped_go};

    #[test]
    fn a_stripped_go_program_has_names() {
        let symbols = Symbols::read(file_with(&stripped_go()), 999).unwrap();
        let names = [0x10ff, 0x117f, 0x1180, 0x1200].map(|offset| name_at(&symbols, offset));
        assert_eq!(names, ["", "main.main", "main.work", ""]);
    }
}
