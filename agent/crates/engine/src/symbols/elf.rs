//! The parts of an ELF file. Every size in the file is a claim by its author, so none decides how much is allocated:
//! tables are read piece by piece, and names only when asked for.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt as _;

use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader as _, SectionHeader as _, Sym};
use object::{NativeEndian, Pod, elf};
use rustc_hash::FxHashMap;
use tracelet_core::text::{nearest, until_nul};

/// Bounds the time that comparing a name takes.
pub const LONGEST_SUGGESTION: usize = 128;
const MAX_SEGMENTS: u64 = 64;
const MAX_SECTIONS: u64 = 1024;
/// How many entries of a table are looked at.
const MAX_ENTRIES: u64 = 2 << 20;
const BYTES_PER_READ: u64 = 64 << 10;
const NAME_BYTES: usize = 1024;
const NOTES_BYTES: u64 = 1024;
const TITLES_BYTES: u64 = 64 << 10;
const BUILD_ID_BYTES: usize = 32;

/// A segment or a section.
#[derive(Clone, Copy)]
pub struct Part {
    pub kind: u32,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    /// A segment's flags, or the number of the section that a section refers to.
    detail: u32,
}

impl Part {
    fn is_code(&self) -> bool {
        self.kind == elf::PT_LOAD && self.detail & elf::PF_X != 0
    }
}

pub struct Symbol {
    pub address: u64,
    pub size: u64,
    /// Its place in the table's strings.
    pub name: u32,
    pub is_function: bool,
    /// Its code only returns the address of the function that suits the processor.
    pub is_indirect: bool,
}

pub struct Elf {
    pub file: File,
    pub is_64_bit: bool,
    machine: u16,
    segments: Vec<Part>,
    /// Each with the place of its title.
    sections: Vec<(Part, u32)>,
    titles: Vec<u8>,
}

pub fn read_one<T: Pod>(file: &File, offset: u64) -> Option<T> {
    read_table(file, offset, 1).next()
}

/// Ends early where the file does.
pub fn read_table<T: Pod>(file: &File, offset: u64, count: u64) -> impl Iterator<Item = T> {
    let (count, size) = (count.min(MAX_ENTRIES), size_of::<T>() as u64);
    let per_read: u64 = BYTES_PER_READ / size;
    let read = move |first: u64| {
        let bytes: Vec<u8> = read_bytes(file, offset.checked_add(first * size)?, (count - first).min(per_read) * size)?;
        object::pod::slice_from_all_bytes::<T>(&bytes).ok().map(<[T]>::to_vec)
    };
    (0..count).step_by(per_read as usize).map_while(read).flatten()
}

/// The caller bounds `len`.
pub fn read_bytes(file: &File, offset: u64, len: u64) -> Option<Vec<u8>> {
    let mut bytes: Vec<u8> = vec![0; usize::try_from(len).ok()?];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}

/// A C string that is not empty.
pub fn read_text(file: &File, offset: u64) -> Option<String> {
    let mut bytes = [0; NAME_BYTES];
    let len = file.read_at(&mut bytes, offset).ok()?;
    Some(String::from_utf8_lossy(until_nul(bytes.get(..len)?)).into_owned()).filter(|text| !text.is_empty())
}

impl Elf {
    /// `None` for a file that is not ELF of this machine's byte order.
    pub fn read(file: File) -> Option<Self> {
        if read_one::<FileHeader32<NativeEndian>>(&file, 0)?.is_class_64() {
            Self::read_class::<FileHeader64<NativeEndian>>(file)
        } else {
            Self::read_class::<FileHeader32<NativeEndian>>(file)
        }
    }

    fn read_class<H: FileHeader<Endian = NativeEndian>>(file: File) -> Option<Self> {
        let header = read_one::<H>(&file, 0).filter(H::is_supported)?;
        let endian = header.endian().ok()?;
        let segment = |it: H::ProgramHeader| Part {
            kind: it.p_type(endian),
            address: it.p_vaddr(endian).into(),
            offset: it.p_offset(endian).into(),
            size: it.p_filesz(endian).into(),
            detail: it.p_flags(endian),
        };
        let section = |it: H::SectionHeader| {
            let (address, offset, size) = (it.sh_addr(endian).into(), it.sh_offset(endian).into(), it.sh_size(endian));
            let part =
                Part { kind: it.sh_type(endian), address, offset, size: size.into(), detail: it.sh_link(endian) };
            (part, it.sh_name(endian))
        };
        let count: u64 = u64::from(header.e_phnum(endian)).min(MAX_SEGMENTS);
        let segments: Vec<Part> = read_table(&file, header.e_phoff(endian).into(), count).map(segment).collect();
        let count: u64 = u64::from(header.e_shnum(endian)).min(MAX_SECTIONS);
        let sections: Vec<(Part, u32)> = read_table(&file, header.e_shoff(endian).into(), count).map(section).collect();
        let titles: Option<Vec<u8>> = sections
            .get(usize::from(header.e_shstrndx(endian)))
            .and_then(|(titles, _)| read_bytes(&file, titles.offset, titles.size.min(TITLES_BYTES)));
        Some(Self {
            file,
            is_64_bit: header.is_class_64(),
            machine: header.e_machine(endian),
            segments,
            sections,
            titles: titles.unwrap_or_default(),
        })
    }

    /// Whether it has 64-bit code for this machine, rather than for an emulator.
    pub fn is_native(&self) -> bool {
        self.is_64_bit && self.machine == if cfg!(target_arch = "aarch64") { elf::EM_AARCH64 } else { elf::EM_X86_64 }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.segments) + size_of_val(&*self.sections) + self.titles.len()
    }

    pub fn segment(&self, kind: u32) -> Option<Part> {
        self.segments.iter().copied().find(|segment| segment.kind == kind)
    }

    /// The first section whose title ends so, and that has content.
    pub fn section(&self, ending: &str) -> Option<Part> {
        let title = |at: u32| until_nul(self.titles.get(at as usize..).unwrap_or_default());
        let is_it = |(part, at): &&(Part, u32)| part.kind != elf::SHT_NOBITS && title(*at).ends_with(ending.as_bytes());
        self.sections.iter().find(is_it).map(|(part, _)| *part)
    }

    /// What the kernel calls the start of the code.
    pub fn code(&self) -> Option<Part> {
        self.segments.iter().copied().filter(Part::is_code).min_by_key(|segment| segment.address)
    }

    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let mut loaded = self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD);
        let segment: &Part = loaded.find(|it| address.checked_sub(it.address).is_some_and(|into| into < it.size))?;
        segment.offset.checked_add(address - segment.address)
    }

    /// The address of the code at this offset of the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let mut code = self.segments.iter().filter(|segment| segment.is_code());
        let segment: &Part = code.find(|it| offset.checked_sub(it.offset).is_some_and(|into| into < it.size))?;
        segment.address.checked_add(offset - segment.offset)
    }

    /// How far a process has moved the file's addresses, if it maps the code at `offset` to `addresses`.
    pub fn bias(&self, addresses: &Range<u64>, offset: u64) -> Option<u64> {
        let end: u64 = offset.checked_add(addresses.end.checked_sub(addresses.start)?)?;
        let overlaps = |it: &&Part| it.is_code() && it.offset < end && offset < it.offset.saturating_add(it.size);
        let segment: &Part = self.segments.iter().find(overlaps)?;
        Some(addresses.start.wrapping_sub(offset).wrapping_add(segment.offset).wrapping_sub(segment.address))
    }

    /// In hexadecimal.
    pub fn build_id(&self) -> Option<String> {
        let of_notes = |notes: &Part| {
            let bytes: Vec<u8> = read_bytes(&self.file, notes.offset, notes.size.min(NOTES_BYTES))?;
            let notes = NoteIterator::<FileHeader64<NativeEndian>>::new(NativeEndian, 4, &bytes).ok()?;
            let is_id = |note: &object::read::elf::Note<'_, _>| {
                note.name() == elf::ELF_NOTE_GNU && note.n_type(NativeEndian) == elf::NT_GNU_BUILD_ID
            };
            let id: &[u8] = notes.map_while(Result::ok).find(is_id)?.desc();
            (2..=BUILD_ID_BYTES).contains(&id.len()).then(|| id.iter().map(|byte| format!("{byte:02x}")).collect())
        };
        let of_segments = self.segments.iter().copied().filter(|segment| segment.kind == elf::PT_NOTE);
        self.section(".note.gnu.build-id").into_iter().chain(of_segments).find_map(|notes| of_notes(&notes))
    }

    /// What the table of this kind defines, and its strings.
    pub fn symbols(&self, kind: u32) -> Option<(Box<dyn Iterator<Item = Symbol> + '_>, Part)> {
        let (table, _) = self.sections.iter().find(|(section, _)| section.kind == kind)?;
        let (strings, _) = self.sections.get(table.detail as usize)?;
        let symbols: Box<dyn Iterator<Item = Symbol>> = if self.is_64_bit {
            Box::new(self.defined::<elf::Sym64<NativeEndian>>(*table))
        } else {
            Box::new(self.defined::<elf::Sym32<NativeEndian>>(*table))
        };
        Some((symbols, *strings))
    }

    fn defined<S: Sym<Endian = NativeEndian>>(&self, table: Part) -> impl Iterator<Item = Symbol> {
        let all = read_table::<S>(&self.file, table.offset, table.size / size_of::<S>() as u64);
        all.filter(|symbol| !symbol.is_undefined(NativeEndian)).map(|symbol| Symbol {
            address: symbol.st_value(NativeEndian).into(),
            size: symbol.st_size(NativeEndian).into(),
            name: symbol.st_name(NativeEndian),
            is_function: matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC),
            is_indirect: symbol.st_type() == elf::STT_GNU_IFUNC,
        })
    }

    /// The addresses of these symbols.
    pub fn find_all(&self, names: &[&str]) -> Vec<Option<u64>> {
        self.extents(names).into_iter().map(|extent| Some(extent?.start)).collect()
    }

    /// The same with their ends. Only the first 8 MiB of a table's strings are searched.
    pub fn extents(&self, names: &[&str]) -> Vec<Option<Range<u64>>> {
        let places: FxHashMap<&[u8], usize> = names.iter().map(|name| name.as_bytes()).zip(0..).collect();
        let longest: usize = names.iter().map(|name| name.len()).max().unwrap_or(0);
        let mut found: Vec<Option<Range<u64>>> = vec![None; names.len()];
        for (symbols, strings) in self.tables() {
            for symbol in symbols {
                let rest: &[u8] = strings.get(symbol.name as usize..).unwrap_or_default();
                if let Some(&place) = places.get(until_nul(rest.get(..=longest).unwrap_or(rest))) {
                    found[place] = Some(symbol.address..symbol.address.saturating_add(symbol.size));
                }
            }
        }
        found
    }

    /// Both tables of symbols, each with the start of its strings.
    fn tables(&self) -> impl Iterator<Item = (impl Iterator<Item = Symbol>, Vec<u8>)> {
        let tables = [elf::SHT_SYMTAB, elf::SHT_DYNSYM].into_iter().filter_map(|kind| self.symbols(kind));
        tables
            .map(|(symbols, it)| (symbols, read_bytes(&self.file, it.offset, it.size.min(8 << 20)).unwrap_or_default()))
    }

    /// The name of the function that is most like `typed`.
    pub fn nearest_function(&self, typed: &str) -> Option<String> {
        self.tables().find_map(|(symbols, strings)| {
            let name = |symbol: Symbol| {
                let rest: &[u8] = strings.get(symbol.name as usize..)?;
                str::from_utf8(until_nul(rest.get(..LONGEST_SUGGESTION).unwrap_or(rest))).ok()
            };
            nearest(typed, symbols.filter(|symbol| symbol.is_function).filter_map(name)).map(String::from)
        })
    }

    pub fn is_indirect(&self, address: u64) -> bool {
        let mut exported = self.symbols(elf::SHT_DYNSYM).into_iter().flat_map(|(symbols, _)| symbols);
        exported.any(|symbol| symbol.is_indirect && symbol.address == address)
    }
}
