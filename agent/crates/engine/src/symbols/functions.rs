//! One table of a file's functions, by address.

use std::fs::File;

use super::elf::{Elf, read_text};
use super::go;

#[derive(Clone, Copy)]
pub struct Function {
    /// From the table's base.
    start: u32,
    size: u32,
    /// Leads to the name; see [`Names`].
    name: u32,
}

/// Where a file keeps its functions' names.
enum Names {
    /// A string table at this offset.
    Strings(u64),
    Go(go::Table),
}

pub struct Functions {
    /// Set if the names are in another file than the code.
    own_file: Option<File>,
    base: u64,
    /// In order of `start`.
    all: Vec<Function>,
    names: Names,
}

impl Functions {
    /// From the symbol table of this kind. Functions beyond `max_bytes` of memory are left out.
    pub fn of_symbols(elf: &Elf, kind: u32, max_bytes: usize) -> Option<Self> {
        let (symbols, strings) = elf.symbols(kind)?;
        let functions = symbols.filter(|symbol| symbol.is_function).map(|it| (it.address, it.size, it.name));
        Some(Self::of(elf.code()?.address, functions, Names::Strings(strings.offset), max_bytes))
    }

    pub fn of_go(elf: &Elf, max_bytes: usize) -> Option<Self> {
        let table = go::Table::read(elf)?;
        Some(Self::of(elf.code()?.address, table.functions(&elf.file)?, Names::Go(table), max_bytes))
    }

    /// For a table that was read from a debug file.
    pub fn in_file(self, file: File) -> Self {
        Self { own_file: Some(file), ..self }
    }

    fn of(base: u64, functions: impl Iterator<Item = (u64, u64, u32)>, names: Names, max_bytes: usize) -> Self {
        let compact = |(address, size, name): (u64, u64, u32)| {
            let (start, size) = (address.checked_sub(base)?.try_into().ok()?, size.try_into().ok()?);
            (size > 0).then_some(Function { start, size, name })
        };
        let mut all: Vec<Function> = functions.filter_map(compact).take(max_bytes / size_of::<Function>()).collect();
        // Of several names for one function the last is kept, because global symbols follow local ones.
        all.reverse();
        all.sort_by_key(|function| function.start);
        all.dedup_by_key(|function| function.start);
        all.shrink_to_fit();
        Self { own_file: None, base, all, names }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.all)
    }

    /// The name, as the file has it, of the function that holds `address`.
    pub fn name(&self, elf: &Elf, address: u64) -> Option<String> {
        let (file, function) = (self.own_file.as_ref().unwrap_or(&elf.file), self.at(address)?);
        let offset: u64 = match &self.names {
            Names::Strings(strings) => strings.checked_add(function.name.into())?,
            Names::Go(table) => table.name_offset(file, function.name)?,
        };
        read_text(file, offset)
    }

    /// For Go code: whether the function has yet to move the stack pointer at `address`, or has moved it back.
    pub fn is_frameless(&self, elf: &Elf, address: u64) -> Option<bool> {
        let (Names::Go(table), Some(function)) = (&self.names, self.at(address)) else { return None };
        Some(table.frame_size(&elf.file, function.name, address - self.base - u64::from(function.start))? == 0)
    }

    fn at(&self, address: u64) -> Option<Function> {
        let place: u32 = address.checked_sub(self.base)?.try_into().ok()?;
        let after: usize = self.all.partition_point(|function| function.start <= place);
        self.all.get(after.checked_sub(1)?).copied().filter(|function| place - function.start < function.size)
    }
}

#[cfg(test)]
mod tests {
    use object::elf::SHT_SYMTAB;

    use super::*;
    use crate::symbols::samples::{file_with, stripped_go, with_symbols};

    #[test]
    fn only_addresses_within_a_function_have_its_name() {
        let elf = Elf::read(file_with(&with_symbols())).unwrap();
        let functions = Functions::of_symbols(&elf, SHT_SYMTAB, 999).unwrap();
        let names =
            [0x50ff, 0x5100, 0x510f, 0x5110, 0x5200, 0x5300].map(|at| functions.name(&elf, at).unwrap_or_default());
        assert_eq!(names, ["", "first", "first", "", "second", ""]);
    }

    #[test]
    fn functions_beyond_the_memory_limit_are_left_out() {
        let elf = Elf::read(file_with(&with_symbols())).unwrap();
        assert_eq!(Functions::of_symbols(&elf, SHT_SYMTAB, 20).unwrap().bytes(), size_of::<Function>());
    }

    #[test]
    fn a_stripped_go_program_has_names_and_the_sizes_of_frames() {
        let elf = Elf::read(file_with(&stripped_go())).unwrap();
        let functions = Functions::of_go(&elf, 999).unwrap();
        let names = [0x50ff, 0x517f, 0x5180, 0x5200].map(|at| functions.name(&elf, at).unwrap_or_default());
        assert_eq!(names, ["", "main.main", "main.work", ""]);
        let frameless = [0x5180, 0x5183, 0x5184, 0x51fe, 0x51ff].map(|at| functions.is_frameless(&elf, at).unwrap());
        assert_eq!(frameless, [true, true, false, false, true]);
    }
}
