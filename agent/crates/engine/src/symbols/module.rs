//! All that is known of one file with code: what each address is called, and how to unwind from it.

use std::fs::File;
use std::path::Path;

use object::elf::{SHT_DYNSYM, SHT_SYMTAB};
use tracelet_records::stack::Rule;

use super::cfi::{AT_ENTRY, Description, Index};
use super::debug_file;
use super::demangle::demangle;
use super::elf::Elf;
use super::functions::Functions;

pub struct Module {
    pub elf: Elf,
    pub build_id: Option<String>,
    /// In the order in which they are asked.
    tables: Vec<Functions>,
    frames: Option<Index>,
    bytes: usize,
}

/// What is known of one address.
pub struct Place {
    /// Without one, the address of its function if that is known, so that the function's samples add up.
    pub name: Result<String, u64>,
    /// `None` where only its [`Description`] can tell.
    pub rule: Option<Rule>,
}

impl Module {
    /// `home` is the container's root and the file's path in it. What would take more than `max_bytes` is left out.
    pub fn read(file: File, home: Option<(&Path, &Path)>, max_bytes: usize) -> Option<Self> {
        let elf = Elf::read(file)?;
        let (build_id, frames) = (elf.build_id(), Index::read(&elf, max_bytes / 4));
        let bytes: usize = elf.bytes() + frames.as_ref().map_or(0, Index::bytes);
        let mut module = Self { elf, build_id, tables: Vec::new(), frames, bytes };
        let room = |module: &Self| max_bytes.saturating_sub(module.bytes);
        let of_debug_file =
            |debug: Elf, room: usize| Some(Functions::of_symbols(&debug, SHT_SYMTAB, room)?.in_file(debug.file));

        module.add(Functions::of_go(&module.elf, room(&module)));
        let whole: Option<Functions> = Functions::of_symbols(&module.elf, SHT_SYMTAB, room(&module)).or_else(|| {
            let (root, path) = home?;
            of_debug_file(debug_file::separate(&module.elf, module.build_id.as_deref(), root, path)?, room(&module))
        });
        if whole.is_some() {
            module.add(whole);
            return Some(module);
        }
        module.add(Functions::of_symbols(&module.elf, SHT_DYNSYM, room(&module)));
        // It has only the functions that the program does not export.
        if let Some((debug, bytes)) = debug_file::packed(&module.elf, room(&module)) {
            module.bytes += bytes;
            module.add(of_debug_file(debug, room(&module)));
        }
        Some(module)
    }

    fn add(&mut self, table: Option<Functions>) {
        self.bytes += table.as_ref().map_or(0, Functions::bytes);
        self.tables.extend(table);
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn describe(&self, address: u64) -> Option<Description> {
        self.frames.as_ref()?.describe(&self.elf, address)
    }

    pub fn place(&self, address: u64) -> Place {
        let description: Option<Description> = self.describe(address);
        let name: Option<String> = self.tables.iter().find_map(|table| table.name(&self.elf, address));
        // A symbol may end in its version, such as `@GLIBC_2.34`. Go's names may hold the version of a module.
        let plain = |name: &str| demangle(name.split_once('@').filter(|_| !name.contains('/')).map_or(name, |it| it.0));
        let name = name.as_deref().map(plain).ok_or(description.as_ref().map_or(address, |it| it.code.start));
        let rule: Option<Rule> = match description {
            Some(description) => description.rule(address),
            // Go keeps frame pointers, but not in a function that has no frame.
            None if self.tables.iter().any(|table| table.is_frameless(&self.elf, address) == Some(true)) => {
                Some(AT_ENTRY)
            }
            None => Some(Rule::FRAME_POINTER),
        };
        Place { name, rule }
    }
}

#[cfg(test)]
mod tests;
