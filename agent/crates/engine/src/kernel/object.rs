//! What `probe_object!` embeds: two builds of one probe, and which of them suits this kernel.

use std::mem::offset_of;
use std::ops::Range;

use anyhow::Context as _;
use object::elf::{STT_NOTYPE, Sym64};
use object::read::elf::ElfFile64;
use object::{NativeEndian, Object as _, ObjectSection as _, ObjectSymbol as _, RelocationTarget, SymbolKind};

const ELF_MAGIC: &[u8] = b"\x7fELF";
/// Holds the functions that are not inlined, which any program may call.
const SHARED_CODE: &str = ".text";
/// Where an instruction has its constant.
const IMMEDIATE_OFFSET: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Build {
    /// Trampolines and plain loads, which cost the least.
    Direct,
    /// Kprobes and reads through a helper, which every supported kernel has, and which none preempts.
    Portable,
}

impl Build {
    pub(super) fn other(self) -> Self {
        match self {
            Self::Direct => Self::Portable,
            Self::Portable => Self::Direct,
        }
    }

    /// This build's ELF file. The format is in `build.rs`. A plain ELF file is a direct build and no more.
    pub(super) fn within(self, object: &[u8]) -> Option<&[u8]> {
        let halves = object.split_last_chunk().and_then(|(both, length)| {
            let (direct, portable) = both.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
            (!direct.is_empty() && portable.starts_with(ELF_MAGIC)).then_some((direct, portable))
        });
        match self {
            Self::Direct => Some(halves.map_or(object, |(direct, _)| direct)),
            Self::Portable => halves.map(|(_, portable)| portable),
        }
    }
}

pub(super) struct Function {
    pub name: String,
    pub section: String,
    /// The places in the file of the data that it refers to.
    pub references: Vec<usize>,
}

impl Function {
    pub fn is_shared(&self) -> bool {
        self.section == SHARED_CODE
    }
}

/// `elf` is aligned, as a copy on the heap is.
pub(super) fn parse(elf: &[u8]) -> anyhow::Result<ElfFile64<'_, NativeEndian>> {
    ElfFile64::parse(elf).ok().context("the probe is not an ELF file")
}

/// The programs of an aligned ELF file, and the functions that they call.
pub(super) fn functions(elf: &[u8]) -> anyhow::Result<Vec<Function>> {
    let file = parse(elf)?;
    let place = |symbol| -> Option<u64> {
        let symbol = file.symbol_by_index(symbol).ok()?;
        Some(file.section_by_index(symbol.section_index()?).ok()?.file_range()?.0 + symbol.address())
    };
    let function = |symbol: object::read::elf::ElfSymbol64<'_, '_, NativeEndian>| -> Option<Function> {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let (code, own): (&[u8], Range<u64>) =
            (section.data().ok()?, symbol.address()..symbol.address() + symbol.size());
        let references = section.relocations().filter(|(at, _)| own.contains(at)).filter_map(|(at, relocation)| {
            let RelocationTarget::Symbol(target) = relocation.target() else { return None };
            let addend = u32::from_ne_bytes(*code.get(usize::try_from(at).ok()? + IMMEDIATE_OFFSET..)?.first_chunk()?);
            usize::try_from(place(target)? + u64::from(addend)).ok()
        });
        let (name, section) = (symbol.name().ok()?.into(), section.name().ok()?.into());
        Some(Function { name, section, references: references.collect() })
    };
    Ok(file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text).filter_map(function).collect())
}

/// Hides the programs that are not `wanted` from aya, which gives each its own copy of all that it calls. One stays in
/// each section, since aya refuses a section without any.
pub(super) fn keep_programs(elf: &mut [u8], wanted: &[&str]) -> anyhow::Result<()> {
    let file = parse(elf)?;
    let (table, _) =
        file.section_by_name(".symtab").and_then(|it| it.file_range()).context("the probe has no symbols")?;
    let shared = file.section_by_name(SHARED_CODE).map(|section| section.index());
    let programs =
        file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.section_index() != shared);
    let unwanted =
        programs.filter(|symbol| symbol.address() != 0 && !symbol.name().is_ok_and(|name| wanted.contains(&name)));
    let kind_of = |index: usize| {
        table as usize + index * size_of::<Sym64<NativeEndian>>() + offset_of!(Sym64<NativeEndian>, st_info)
    };
    for place in Vec::from_iter(unwanted.map(|symbol| kind_of(symbol.index().0))) {
        *elf.get_mut(place).context("the probe's symbols are cut short")? = STT_NOTYPE;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sections(build: Build, object: &[u8], name: &str) -> Vec<String> {
        let aligned = build.within(object).unwrap().to_vec();
        let functions = functions(&aligned).unwrap();
        let mut found: Vec<_> = functions.into_iter().filter(|one| one.name.starts_with(name)).collect();
        found.sort_by(|one, other| one.name.cmp(&other.name));
        found.into_iter().map(|one| one.section).collect()
    }

    /// Without one, a uprobe can crash a preemptible kernel. `keep_own_stack` in the probes says why.
    #[test]
    fn every_uprobe_has_a_tail_call() {
        const TAIL_CALL: [u8; 8] = [0x85, 0, 0, 0, 12, 0, 0, 0];
        let mut uprobes: usize = 0;
        for entry in std::fs::read_dir(env!("OUT_DIR")).unwrap() {
            let object = std::fs::read(entry.unwrap().path()).unwrap();
            for elf in [Build::Direct, Build::Portable].map(|build| build.within(&object).unwrap().to_vec()) {
                let file = parse(&elf).unwrap();
                for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
                    let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
                    if ["uprobe", "uretprobe"].iter().any(|kind| section.name().unwrap().starts_with(kind)) {
                        let code = section.data_range(symbol.address(), symbol.size()).unwrap().unwrap();
                        assert!(code.chunks(8).any(|instruction| instruction == TAIL_CALL), "{:?}", symbol.name());
                        uprobes += 1;
                    }
                }
            }
        }
        assert!(uprobes > 40, "{uprobes}");
    }

    #[test]
    fn an_exit_probe_is_one_program_in_the_direct_build_and_two_in_the_portable_one() {
        let object = crate::probe_object!("opensnoop");
        assert_eq!(sections(Build::Direct, object, "open_returned"), ["fexit"]);
        assert_eq!(sections(Build::Portable, object, "open_returned"), ["kretprobe", "kprobe"]);
    }

    #[test]
    fn a_plain_elf_file_is_a_direct_build_and_no_more() {
        let plain = Build::Direct.within(crate::probe_object!("opensnoop")).unwrap();
        assert_eq!([Build::Direct, Build::Portable].map(|build| build.within(plain)), [Some(plain), None]);
    }
}
