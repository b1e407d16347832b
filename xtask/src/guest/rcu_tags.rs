//! Makes a kernel built with gcc describe itself as one built with clang does, such as that of GKE or Talos.
//!
//! clang keeps `__rcu` as a type tag in the BTF, and the verifier then takes such a pointer as possibly null. The
//! BTF cannot grow inside the kernel's image, so each new type takes over the record of an ACPI function.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use object::{Object as _, ObjectSection as _};

use crate::shell::Run;

/// The members that the kernel's source marks, in the structs that probes walk.
const MARKED: [(&str, &[&str]); 6] = [
    ("task_struct", &["real_parent", "parent", "ptracer_cred", "real_cred", "cred", "sighand", "cgroups"]),
    ("mm_struct", &["exe_file", "owner"]),
    ("files_struct", &["fdt"]),
    ("fdtable", &["fd"]),
    ("possible_net_t", &["net"]),
    ("sock", &["sk_dst_cache", "sk_rx_dst", "sk_filter", "sk_wq"]),
];
const EXPENDABLE_FUNCTIONS: &str = "acpi_ns_";

const POINTER: u32 = 2;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const TYPEDEF: u32 = 8;
const FUNCTION: u32 = 12;
const TYPE_TAG: u32 = 18;

/// Writes an ELF file, which QEMU boots like the compressed `image`.
pub fn write_tagged(image: &Path, target: &Path) -> Result<()> {
    let mut elf: Vec<u8> = decompress(&fs::read(image)?, target)?;
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*elf)?;
    let (start, bytes) = file.section_by_name(".BTF").and_then(|section| section.file_range()).context("no BTF")?;
    let mut btf = Btf::index(&mut elf[usize::try_from(start)?..][..usize::try_from(bytes)?])?;
    btf.tag()?;
    Ok(fs::write(target, elf)?)
}

/// By x86's boot protocol. The payload ends with its size when unpacked, which no decompressor expects.
fn decompress(image: &[u8], scratch: &Path) -> Result<Vec<u8>> {
    let start: usize = (usize::from(image[0x1f1]) + 1) * 512 + word(image, 0x248) as usize;
    let payload: &[u8] = &image[start..][..word(image, 0x24c) as usize - 4];
    let tool: &str = match payload {
        [0x28, 0xb5, ..] => "zstd",
        [0xfd, b'7', ..] => "xz",
        _ => bail!("the kernel is compressed with neither zstd nor xz"),
    };
    let packed = tempfile::NamedTempFile::new()?;
    fs::write(&packed, payload)?;
    Command::new(tool)
        .args(["--decompress", "--stdout"])
        .stdin(packed.reopen()?)
        .stdout(File::create(scratch)?)
        .run()?;
    Ok(fs::read(scratch)?)
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

struct Btf<'a> {
    bytes: &'a mut [u8],
    strings: usize,
    /// Where each type's record is, by id. A record starts with its name, its kind and count, and a type or size.
    records: Vec<usize>,
}

impl<'a> Btf<'a> {
    fn index(bytes: &'a mut [u8]) -> Result<Self> {
        let [header, types, type_bytes, strings] = [4, 8, 12, 16].map(|at| word(bytes, at) as usize);
        let (mut at, mut records): (usize, Vec<usize>) = (header + types, vec![0]);
        while at < header + types + type_bytes {
            records.push(at);
            let info: u32 = word(bytes, at + 4);
            let count = usize::from(info as u16);
            at += 12
                + match info >> 24 & 31 {
                    1 | 14 | 17 => 4,
                    3 => 12,
                    STRUCT | UNION | 15 | 19 => 12 * count,
                    6 | 13 => 8 * count,
                    0 | 20.. => bail!("the BTF has a kind of type that is not known"),
                    _ => 0,
                };
        }
        Ok(Self { bytes, strings: header + strings, records })
    }

    fn name_at(&self, at: usize) -> &str {
        let text: &[u8] = &self.bytes[self.strings + word(self.bytes, at) as usize..];
        std::ffi::CStr::from_bytes_until_nul(text).ok().and_then(|name| name.to_str().ok()).unwrap_or_default()
    }

    fn kind(&self, id: u32) -> u32 {
        word(self.bytes, self.records[id as usize] + 4) >> 24 & 31
    }

    fn target(&self, id: u32) -> u32 {
        word(self.bytes, self.records[id as usize] + 8)
    }

    fn ids(&self, is_wanted: impl Fn(u32, &str) -> bool) -> Vec<u32> {
        let all = (1..).zip(&self.records[1..]);
        all.filter(|&(id, &at)| is_wanted(self.kind(id), self.name_at(at))).map(|(id, _)| id).collect()
    }

    /// Where a member's type is stored, also within members that have no name.
    fn find_member(&self, id: u32, name: &str) -> Option<usize> {
        let at: usize = self.records[id as usize];
        match self.kind(id) {
            TYPEDEF => self.find_member(self.target(id), name),
            STRUCT | UNION => {
                let mut members = (1..=usize::from(word(self.bytes, at + 4) as u16)).map(|index| at + 12 * index);
                members.find_map(|member| match self.name_at(member) {
                    "" => self.find_member(word(self.bytes, member + 4), name),
                    own => (own == name).then_some(member + 4),
                })
            }
            _ => None,
        }
    }

    fn write(&mut self, at: usize, words: &[u32]) {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.bytes[at..][..bytes.len()].copy_from_slice(&bytes);
    }

    fn tag(&mut self) -> Result<()> {
        let rcu = self.bytes[self.strings..].windows(4).position(|text| text == b"rcu\0").context("no name rcu")?;
        let mut spare: Vec<u32> = self.ids(|kind, name| kind == FUNCTION && name.starts_with(EXPENDABLE_FUNCTIONS));
        for (owner, members) in MARKED {
            let owners: Vec<u32> = self.ids(|kind, name| matches!(kind, STRUCT | TYPEDEF) && name == owner);
            for member in members {
                let place = owners.iter().find_map(|&id| self.find_member(id, member));
                let place: usize = place.with_context(|| format!("the kernel has no {owner}.{member}"))?;
                let plain: u32 = word(self.bytes, place);
                ensure!(self.kind(plain) == POINTER, "{owner}.{member} is no pointer");
                let (tag, pointer) = spare.pop().zip(spare.pop()).context("too few records to take over")?;
                self.write(self.records[tag as usize], &[rcu.try_into()?, TYPE_TAG << 24, self.target(plain)]);
                self.write(self.records[pointer as usize], &[0, POINTER << 24, tag]);
                self.write(place, &[pointer]);
            }
        }
        Ok(())
    }
}
