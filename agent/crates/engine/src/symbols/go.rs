//! The function table of Go's runtime (`.gopclntab`), which a stripped program still has. This reads the
//! layout of Go 1.18 and later, for 64-bit machines.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt as _;

use gimli::{EndianSlice, NativeEndian, Reader as _};

use tracelet_core::text::nearest;

use super::elf::{Elf, LONGEST_SUGGESTION, read_bytes, read_one, read_table};
use super::instructions::Kind;

const MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];
/// The offset of `text` in the runtime's `moduledata`.
const MODULE_TEXT: u64 = 22 * 8;
/// How much is read of one function's changes to the stack pointer.
const CHANGES_BYTES: usize = 1024;
/// How much of the names is searched.
const NAMES_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy)]
pub struct Table {
    count: u64,
    /// The address from which the functions' entries count.
    text: u64,
    /// The size of the smallest instruction.
    quantum: u8,
    // File offsets.
    descriptions: u64,
    strings: u64,
    changes: u64,
}

impl Table {
    pub fn read(elf: &Elf) -> Option<Self> {
        let (file, table): (&File, u64) = (&elf.file, elf.section(".gopclntab")?.offset);
        let (magic, [.., quantum, pointer_bytes]): (u32, [u8; 8]) = (read_one(file, table)?, read_one(file, table)?);
        if !MAGICS.contains(&magic) || pointer_bytes != 8 {
            return None;
        }
        let [_, count, _, text, strings, _, _, changes, descriptions]: [u64; 9] = read_one(file, table)?;
        // The field is zero from Go 1.26 on, and in a file that leaves it to a relocation.
        let text: u64 = if text == 0 { start_of_code(elf)? } else { text };
        let [descriptions, strings, changes] = [descriptions, strings, changes].map(|at| table.checked_add(at));
        Some(Self { count, text, quantum, descriptions: descriptions?, strings: strings?, changes: changes? })
    }

    /// Each one's address, size and the place of its description.
    pub fn functions(self, file: &File) -> Option<impl Iterator<Item = (u64, u64, u32)>> {
        // One more entry marks the end of the last function.
        let mut entries = read_table::<[u32; 2]>(file, self.descriptions, self.count.saturating_add(1));
        let mut previous: [u32; 2] = entries.next()?;
        Some(entries.filter_map(move |next| {
            let [entry, description] = std::mem::replace(&mut previous, next);
            Some((self.text.checked_add(entry.into())?, next[0].checked_sub(entry)?.into(), description))
        }))
    }

    /// The addresses of the functions that have these names, and the places of their descriptions.
    pub fn find<const N: usize>(self, file: &File, names: [&str; N]) -> [Option<(Range<u64>, u32)>; N] {
        let strings: Vec<u8> = self.names(file);
        let offsets: [Option<u64>; N] = names.map(|name| {
            let start: usize = memchr::memmem::find(&strings, format!("\0{name}\0").as_bytes())? + 1;
            self.strings.checked_add(start as u64)
        });
        let (mut found, mut left) = ([const { None }; N], offsets.iter().flatten().count());
        for (address, size, description) in self.functions(file).into_iter().flatten() {
            if left == 0 {
                break;
            }
            let name: Option<u64> = self.name_offset(file, description);
            if let Some(index) = offsets.iter().position(|offset| offset.is_some() && *offset == name) {
                (found[index], left) = (Some((address..address.saturating_add(size), description)), left - 1);
            }
        }
        found
    }

    /// They come first among the table's parts, and the standard library's come first among them.
    fn names(&self, file: &File) -> Vec<u8> {
        read_bytes(file, self.strings, self.changes.saturating_sub(self.strings).min(NAMES_BYTES)).unwrap_or_default()
    }

    /// The other name that is most like `typed`.
    pub fn nearest(&self, file: &File, typed: &str) -> Option<String> {
        let strings: Vec<u8> = self.names(file);
        let names = strings.split(|&byte| byte == 0).filter_map(|name| str::from_utf8(name).ok());
        nearest(typed, names.filter(|name| *name != typed && name.len() <= LONGEST_SUGGESTION)).map(String::from)
    }

    /// A function starts again after it has grown its stack, so it is probed where it makes its frame, if it has one.
    pub fn past_stack_check(&self, file: &File, description: u32, code: &[(u64, Kind)]) -> Option<u64> {
        let (first, _) = *code.first()?;
        let sizes = code.iter().map(|(offset, _)| self.frame_size(file, description, offset - first));
        let framed = sizes.enumerate().find(|(_, size)| *size != Some(0)).filter(|(_, size)| size.is_some());
        framed.map_or(Some(first), |(index, _)| Some(code.get(index.checked_sub(1)?)?.0))
    }

    pub fn name_offset(&self, file: &File, description: u32) -> Option<u64> {
        let [_, name] = self.description(file, description)?;
        self.strings.checked_add(name.into())
    }

    /// How far a function has lowered the stack pointer, this many bytes after its entry.
    pub fn frame_size(&self, file: &File, description: u32, into: u64) -> Option<i64> {
        let [_, _, _, _, changes] = self.description(file, description)?;
        let mut bytes: [u8; CHANGES_BYTES] = [0; _];
        let len: usize = file.read_at(&mut bytes, self.changes.checked_add(changes.into())?).ok()?;
        let mut changes = EndianSlice::new(bytes.get(..len)?, NativeEndian);
        // Each pair is a change of the value in zigzag form, and the instructions for which the value then holds.
        let (mut size, mut end): (i64, u64) = (-1, 0);
        while end <= into {
            let change: u64 = changes.read_uleb128().ok().filter(|&change| change != 0)?;
            size = size.wrapping_add((change >> 1) as i64 ^ -((change & 1) as i64));
            end = end.checked_add(changes.read_uleb128().ok()?.checked_mul(self.quantum.into())?)?;
        }
        Some(size)
    }

    /// Its first words: the entry, the name's place, two others, and the place of its changes to the stack pointer.
    fn description<const N: usize>(&self, file: &File, place: u32) -> Option<[u32; N]> {
        read_one(file, self.descriptions.checked_add(place.into())?)
    }
}

/// `None` if it is in doubt, since every function would then be misplaced, and a breakpoint could split an instruction.
fn start_of_code(elf: &Elf) -> Option<u64> {
    let of_module = || read_one::<u64>(&elf.file, elf.section(".go.module")?.offset.checked_add(MODULE_TEXT)?);
    // The C linker, which cgo needs, adds `.init` and puts its own code before Go's.
    let of_section = || elf.section(".text").filter(|_| elf.section(".init").is_none()).map(|text| text.address);
    of_module().filter(|&text| text != 0).or_else(of_section)
}
