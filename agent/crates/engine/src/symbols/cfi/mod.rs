//! A file's call frame information (`.eh_frame`), which says how to unwind code that has no frame pointers.
//!
//! Only an index stays in memory. A function's description is read when it is needed.

mod machine;
mod step;

use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, EhFrame, EhFrameOffset, EndianSlice, FrameDescriptionEntry, NativeEndian,
    UnwindSection as _,
};
pub use machine::{AT_ENTRY, PLACES, Registers};
use object::elf::PT_GNU_EH_FRAME;

use super::elf::{Elf, Part, read_bytes, read_one, read_table};

/// The version and encodings of the index that every linker writes: offsets of four bytes, from its own start.
const USUAL_INDEX: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
/// The largest section that is searched for want of an index, and the largest description.
const SECTION_BYTES: u64 = 8 << 20;
const DESCRIPTION_BYTES: u32 = 256 << 10;

type Bytes<'a> = EndianSlice<'a, NativeEndian>;

pub struct Index {
    base: u64,
    /// From `base`: where each function begins, and its description. In the order of the former.
    entries: Vec<[i32; 2]>,
}

/// One function's entry, behind a copy of the common entry that it builds on.
pub struct Description {
    bytes: Vec<u8>,
    own_offset: usize,
    /// Of its own entry in the file.
    address: u64,
    /// The code that it describes.
    pub code: Range<u64>,
}

impl Index {
    /// Functions beyond `max_bytes` of memory are left out.
    pub fn read(elf: &Elf, max_bytes: usize) -> Option<Self> {
        let most: usize = max_bytes / size_of::<[i32; 2]>();
        let mut index: Self =
            elf.is_64_bit.then(|| Self::of_linker(elf, most).or_else(|| Self::by_search(elf, most)))??;
        index.entries.shrink_to_fit();
        Some(index)
    }

    fn of_linker(elf: &Elf, most: usize) -> Option<Self> {
        let Part { address, offset, .. } = elf.segment(PT_GNU_EH_FRAME)?;
        let [encodings, _, count]: [u32; 3] = read_one(&elf.file, offset)?;
        let entries = read_table::<[u32; 2]>(&elf.file, offset.checked_add(12)?, count.into());
        let entries = entries.take(most).map(|entry| entry.map(u32::cast_signed));
        (encodings.to_ne_bytes() == USUAL_INDEX).then(|| Self { base: address, entries: entries.collect() })
    }

    /// Some static programs have no index.
    fn by_search(elf: &Elf, most: usize) -> Option<Self> {
        let Part { address: base, offset, size, .. } = elf.section(".eh_frame")?;
        let bytes: Vec<u8> = read_bytes(&elf.file, offset, size.min(SECTION_BYTES))?;
        let (section, bases) = (EhFrame::new(&bytes, NativeEndian), BaseAddresses::default().set_eh_frame(base));
        let mut all = section.entries(&bases);
        let entry = |entry: CieOrFde<'_, _, _>| {
            let CieOrFde::Fde(partial) = entry else { return None };
            let own: FrameDescriptionEntry<Bytes<'_>> = partial.parse(EhFrame::cie_from_offset).ok()?;
            let start: i32 = own.initial_address().wrapping_sub(base).cast_signed().try_into().ok()?;
            Some([start, own.offset().try_into().ok()?])
        };
        let mut entries: Vec<[i32; 2]> = std::iter::from_fn(|| all.next().ok()?).filter_map(entry).take(most).collect();
        entries.sort_unstable();
        Some(Self { base, entries })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.entries)
    }

    pub fn describe(&self, elf: &Elf, address: u64) -> Option<Description> {
        let place: i32 = address.wrapping_sub(self.base).cast_signed().try_into().ok()?;
        let after: usize = self.entries.partition_point(|[start, _]| *start <= place);
        let [_, description] = *self.entries.get(after.checked_sub(1)?)?;
        Description::read(elf, self.base.wrapping_add_signed(description.into()))
            .filter(|it| it.code.contains(&address))
    }
}

impl Description {
    fn read(elf: &Elf, address: u64) -> Option<Self> {
        let entry = |address: u64| {
            let offset: u64 = elf.offset_of(address)?;
            let len: u32 = read_one(&elf.file, offset).filter(|len| (4..DESCRIPTION_BYTES).contains(len))?;
            read_bytes(&elf.file, offset, u64::from(len) + 4)
        };
        // Its second word says how far back the common entry lies.
        let mut own: Vec<u8> = entry(address)?;
        let distance: &mut [u8; 4] = own.get_mut(4..)?.first_chunk_mut()?;
        let common: Vec<u8> = entry(address.checked_add(4)?.checked_sub(u32::from_ne_bytes(*distance).into())?)?;
        *distance = (common.len() as u32 + 4).to_ne_bytes();
        let found = Self { own_offset: common.len(), bytes: [common, own].concat(), address, code: 0..0 };
        let code: Range<u64> = found.parse().map(|(.., own)| own.initial_address()..own.end_address())?;
        Some(Self { code, ..found })
    }

    fn parse(&self) -> Option<(EhFrame<Bytes<'_>>, BaseAddresses, FrameDescriptionEntry<Bytes<'_>>)> {
        let mut section = EhFrame::new(&self.bytes, NativeEndian);
        section.set_vendor(machine::VENDOR);
        let bases = BaseAddresses::default().set_eh_frame(self.address.wrapping_sub(self.own_offset as u64));
        let own = section.fde_from_offset(&bases, EhFrameOffset(self.own_offset), EhFrame::cie_from_offset).ok()?;
        Some((section, bases, own))
    }

    /// The code that GCC has moved out of the function because it seldom runs. Its description is the next one, and
    /// begins with a frame that is already set up.
    pub fn cold_part(&self, elf: &Elf) -> Option<Range<u64>> {
        let next = Self::read(elf, self.address.checked_add((self.bytes.len() - self.own_offset) as u64)?)?;
        (next.rule(next.code.start) != Some(AT_ENTRY)).then_some(next.code)
    }
}
