//! The symbols that were stripped from a program: in a file of their own in the container, or packed into the program
//! as MiniDebugInfo.

use std::fs::File;
use std::io::{self, BufReader, Read as _, Seek as _, SeekFrom};
use std::path::{Path, PathBuf};

use lzma_rust2::XzReader;

use super::elf::{Elf, Part, read_text};
use super::files;

const DEBUG_ROOT: &str = "/usr/lib/debug";
/// xz's default setting needs 9 MiB.
const UNPACKING_KIB: u32 = 10 << 10;

/// Looks where GDB does. `path` is the program's within `root`.
pub fn separate(program: &Elf, build_id: Option<&str>, root: &Path, path: &Path) -> Option<Elf> {
    let by_id = build_id.and_then(|id| id.split_at_checked(2));
    let by_id = by_id.map(|(first, rest)| PathBuf::from(format!("{DEBUG_ROOT}/.build-id/{first}/{rest}.debug")));
    let link: Option<String> = program.section(".gnu_debuglink").and_then(|link| read_text(&program.file, link.offset));
    let by_link = link.zip(path.parent()).into_iter().flat_map(|(name, folder)| {
        let mirrored: PathBuf = Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").unwrap_or(folder));
        [folder.into(), folder.join(".debug"), mirrored].map(|folder: PathBuf| folder.join(&name))
    });
    let start = |elf: &Elf| elf.code().map(|code| code.address);
    let belongs = |debug: &Elf| debug.build_id().as_deref() == build_id && start(debug) == start(program);
    by_id.into_iter().chain(by_link).filter_map(|path| Elf::read(files::through_links(root, &path)?)).find(belongs)
}

/// Unpacks it into memory, and gives how much it takes there.
pub fn packed(program: &Elf, max_bytes: usize) -> Option<(Elf, usize)> {
    let (Part { offset, size, .. }, mut file): (Part, &File) = (program.section(".gnu_debugdata")?, &program.file);
    file.seek(SeekFrom::Start(offset)).ok()?;
    let packed = BufReader::new(file.take(size.min(max_bytes as u64)));
    let mut unpacked: File = files::in_memory().ok()?;
    let mut content = XzReader::new_mem_limit(packed, false, UNPACKING_KIB).take(max_bytes as u64);
    let bytes: u64 = io::copy(&mut content, &mut unpacked).ok()?;
    Some((Elf::read(unpacked)?, bytes as usize))
}
