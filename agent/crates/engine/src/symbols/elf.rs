//! The functions of an ELF file, by file offset. Every size in the file is a claim by its author, so
//! none decides how much is allocated: tables are read piece by piece, and names only when asked for.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt as _;

use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader as _, SectionHeader as _, Sym as _};
use object::{NativeEndian, Pod, elf};
use tracelet_core::text::until_nul;

use super::go;

const MAX_SEGMENTS: u64 = 64;
const MAX_SECTIONS: u64 = 1024;
/// How many entries of a table are looked at.
const MAX_ENTRIES: u64 = 2 << 20;
const ENTRIES_PER_READ: u64 = 4096;
const NAME_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub struct Function {
    /// A file offset.
    pub start: u32,
    pub size: u32,
    /// Leads to the name; see [`Names`].
    pub name: u32,
}

/// Where a file keeps its functions' names.
pub enum Names {
    /// A string table at this offset.
    Strings(u64),
    Go(go::Names),
}

/// The executable segments: their addresses, and the file offset of the first.
pub struct Code(Vec<(Range<u64>, u64)>);

impl Code {
    pub fn offset_of(&self, address: u64) -> Option<u32> {
        let (addresses, offset) = self.0.iter().find(|(addresses, _)| addresses.contains(&address))?;
        u32::try_from(offset.checked_add(address - addresses.start)?).ok()
    }
}

pub struct Symbols {
    file: File,
    /// In order of `start`.
    functions: Vec<Function>,
    names: Names,
    /// The file offset of what the kernel calls the start of the code.
    pub code_offset: u64,
}

pub fn read_one<T: Pod>(file: &File, offset: u64) -> Option<T> {
    read_table(file, offset, 1).next()
}

/// Ends early where the file does.
pub fn read_table<T: Pod>(file: &File, offset: u64, count: u64) -> impl Iterator<Item = T> {
    let (count, size) = (count.min(MAX_ENTRIES), size_of::<T>() as u64);
    let read = move |first: u64| {
        let mut bytes = vec![0; ((count - first).min(ENTRIES_PER_READ) * size) as usize];
        file.read_exact_at(&mut bytes, offset.checked_add(first * size)?).ok()?;
        object::pod::slice_from_all_bytes::<T>(&bytes).ok().map(<[T]>::to_vec)
    };
    (0..count).step_by(ENTRIES_PER_READ as usize).map_while(read).flatten()
}

fn read_text(file: &File, offset: u64) -> Option<String> {
    let mut bytes = [0; NAME_BYTES];
    let len = file.read_at(&mut bytes, offset).ok()?;
    Some(String::from_utf8_lossy(until_nul(bytes.get(..len)?)).into_owned()).filter(|text| !text.is_empty())
}

impl Symbols {
    /// `None` for a file that is not ELF of this machine's byte order, or has no table of functions.
    /// Functions beyond `max_bytes` of memory are left out.
    pub fn read(file: File, max_bytes: usize) -> Option<Self> {
        let max_functions = max_bytes / size_of::<Function>();
        let header: FileHeader32<NativeEndian> = read_one(&file, 0)?;
        let mut symbols = if header.is_class_64() {
            Self::read_class::<FileHeader64<NativeEndian>>(file, max_functions)?
        } else {
            Self::read_class::<FileHeader32<NativeEndian>>(file, max_functions)?
        };
        // Of several names for one function the last is kept, because global symbols follow local ones.
        symbols.functions.reverse();
        symbols.functions.sort_by_key(|function| function.start);
        symbols.functions.dedup_by_key(|function| function.start);
        symbols.functions.shrink_to_fit();
        Some(symbols)
    }

    fn read_class<H: FileHeader<Endian = NativeEndian>>(file: File, max_functions: usize) -> Option<Self> {
        let header = read_one::<H>(&file, 0).filter(H::is_supported)?;
        let endian = header.endian().ok()?;
        let segments = u64::from(header.e_phnum(endian)).min(MAX_SEGMENTS);
        let segments = read_table::<H::ProgramHeader>(&file, header.e_phoff(endian).into(), segments)
            .filter(|segment| segment.p_type(endian) == elf::PT_LOAD && segment.p_flags(endian) & elf::PF_X != 0)
            .map(|segment| {
                let start: u64 = segment.p_vaddr(endian).into();
                (start..start.saturating_add(segment.p_filesz(endian).into()), segment.p_offset(endian).into())
            });
        let code = Code(segments.collect());
        let code_offset = code.0.iter().min_by_key(|(addresses, _)| addresses.start)?.1;

        let sections = u64::from(header.e_shnum(endian)).min(MAX_SECTIONS);
        let sections: Vec<H::SectionHeader> = read_table(&file, header.e_shoff(endian).into(), sections).collect();
        let place = |section: &H::SectionHeader| -> u64 { section.sh_offset(endian).into() };
        let symbol_table = |kind| {
            let table = sections.iter().find(|section| section.sh_type(endian) == kind)?;
            let strings = place(sections.get(table.sh_link(endian) as usize)?);
            let count = table.sh_size(endian).into() / size_of::<H::Sym>() as u64;
            let functions = read_table::<H::Sym>(&file, place(table), count)
                .filter(|symbol| matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC))
                .filter(|symbol| !symbol.is_undefined(endian))
                .filter_map(|symbol| {
                    let size = u32::try_from(symbol.st_size(endian).into()).ok().filter(|&size| size > 0)?;
                    let start = code.offset_of(symbol.st_value(endian).into())?;
                    Some(Function { start, size, name: symbol.st_name(endian) })
                });
            Some((functions.take(max_functions).collect(), Names::Strings(strings)))
        };
        let go_table = || {
            let titles = place(sections.get(usize::from(header.e_shstrndx(endian)))?);
            let title =
                |section: &H::SectionHeader| read_text(&file, titles.checked_add(section.sh_name(endian).into())?);
            let titled = |end: &str| sections.iter().find(|section| title(section).is_some_and(|it| it.ends_with(end)));
            let (table, text) = (place(titled(".gopclntab")?), titled(".text")?.sh_addr(endian).into());
            go::functions(&file, table, text, &code, max_functions)
        };
        let (functions, names) =
            symbol_table(elf::SHT_SYMTAB).or_else(go_table).or_else(|| symbol_table(elf::SHT_DYNSYM))?;
        Some(Self { file, functions, names, code_offset })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.functions)
    }

    pub fn function_at(&self, offset: u64) -> Option<Function> {
        let offset = u32::try_from(offset).ok()?;
        let after = self.functions.partition_point(|function| function.start <= offset);
        self.functions.get(after.checked_sub(1)?).copied().filter(|function| offset - function.start < function.size)
    }

    /// A function's name as the file has it, which may be mangled.
    pub fn name(&self, function: Function) -> Option<String> {
        let offset = match &self.names {
            Names::Strings(strings) => strings.checked_add(function.name.into())?,
            Names::Go(names) => names.offset(&self.file, function.name)?,
        };
        read_text(&self.file, offset)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::symbols::samples::{file_with, stripped_go, with_symbols};

    pub fn name_at(symbols: &Symbols, offset: u64) -> String {
        symbols.function_at(offset).and_then(|function| symbols.name(function)).unwrap_or_default()
    }

    #[test]
    fn only_offsets_within_a_function_have_its_name() {
        let symbols = Symbols::read(file_with(&with_symbols()), 999).unwrap();
        let names = [0x10ff, 0x1100, 0x110f, 0x1110, 0x1200, 0x1300].map(|offset| name_at(&symbols, offset));
        assert_eq!((names, symbols.code_offset), (["", "first", "first", "", "second", ""].map(String::from), 0x1000));
    }

    #[test]
    fn functions_beyond_the_memory_limit_are_left_out() {
        assert_eq!(Symbols::read(file_with(&with_symbols()), 20).unwrap().bytes(), size_of::<Function>());
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn a_damaged_file_is_read_or_refused(damage in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![Just(255), any::<u8>()]), 1..24), is_go: bool) {
            let mut bytes = if is_go { stripped_go() } else { with_symbols() };
            for (place, byte) in damage {
                *place.get_mut(&mut bytes) = byte;
            }
            if let Some(symbols) = Symbols::read(file_with(&bytes), 999) {
                prop_assert!(symbols.bytes() <= 999 && name_at(&symbols, 0x1100).len() <= 3 * NAME_BYTES);
            }
        }
    }
}
