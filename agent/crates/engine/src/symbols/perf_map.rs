//! The names that a runtime gives to the code that it has compiled, in `/tmp/perf-<pid>.map`.

use std::fs::File;
use std::io::{BufRead as _, BufReader, Read as _, Seek as _, SeekFrom};
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;

use tracelet_records::stack::Image;

use super::demangle::MAX_BYTES;
use super::elf::{read_bytes, read_text};
use super::{files, process};

/// How much of a file is read at one time, and in all.
const BYTES_PER_LOOK: u64 = 8 << 20;
const FILE_BYTES: u64 = 1 << 30;
/// Code is freed and its room used again, so this many entries before an address may still cover it.
const OVERLAPS: usize = 16;
/// What an open file is charged, which bounds their number too.
const OPEN_FILE_BYTES: usize = 32 << 10;
const TAIL_BYTES: u64 = 64;
/// V8 begins a function's name with one of these, and a mark for the compiler that made the code.
const V8_KINDS: [&str; 6] = ["JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"];

/// By a part of the name of a file that it maps: each runtime, and how it is made to write the map.
const RUNTIMES: [(&[&str], &str); 3] = [
    (&["node", "nodejs", "libnode.so"], "start Node with --perf-basic-prof --interpreted-frames-native-stack"),
    (&["libjvm.so"], "start Java with -XX:+PreserveFramePointer, and run `jcmd PID Compiler.perfmap` once it is warm"),
    (&["libcoreclr.so"], "start .NET with DOTNET_PerfMapEnabled=1"),
];

/// What to do about a missing map, if this is a runtime's file.
pub fn advice_for(file_name: &str) -> Option<&'static str> {
    let is_it = |name: &&str| file_name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    RUNTIMES.iter().find(|(names, _)| names.iter().any(is_it)).map(|(_, advice)| *advice)
}

#[derive(Clone, Copy)]
struct Entry {
    start: u64,
    size: u32,
    /// Its offset in the file, which also tells the later of two entries.
    name: u32,
}

pub struct PerfMap {
    file: File,
    /// In order of `start`.
    entries: Vec<Entry>,
    /// Where the next line begins, and what came before it.
    position: u64,
    tail: Vec<u8>,
}

impl PerfMap {
    pub fn open(image: &Image) -> Option<Self> {
        let path: String = format!("/tmp/perf-{}.map", process::own_id(image.local_pid)?);
        let file: File = files::through_links(Path::new(&format!("/proc/{}/root", image.local_pid)), Path::new(&path))?;
        // Otherwise the id may be another container's by now.
        process::is_current(image).then(|| Self::of(file))
    }

    pub fn of(file: File) -> Self {
        Self { file, entries: Vec::new(), position: 0, tail: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        self.entries.capacity() * size_of::<Entry>() + OPEN_FILE_BYTES
    }

    pub fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// Reads the lines that have been added. Beyond `max_bytes` the oldest give way.
    pub fn refresh(&mut self, max_bytes: usize) {
        // The JVM writes the whole file anew.
        if self.tail_now() != self.tail {
            (self.entries, self.position) = (Vec::new(), 0);
        }
        let (before, most): (u64, usize) =
            (self.position, max_bytes.saturating_sub(OPEN_FILE_BYTES) / size_of::<Entry>());
        let (mut file, mut line): (&File, Vec<u8>) = (&self.file, Vec::new());
        if before >= FILE_BYTES || file.seek(SeekFrom::Start(before)).is_err() {
            return;
        }
        let mut lines = BufReader::new(file.take(BYTES_PER_LOOK));
        while lines.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            self.entries.extend(entry(&line, self.position));
            self.position += line.len() as u64;
            line.clear();
        }
        self.tail = self.tail_now();
        if self.position == before {
            return;
        }
        if self.entries.len() > most {
            self.entries.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.name));
            self.entries.truncate(most);
        }
        self.entries.sort_by_key(|entry| (entry.start, entry.name));
        self.entries.shrink_to_fit();
    }

    fn tail_now(&self) -> Vec<u8> {
        let len: u64 = self.position.min(TAIL_BYTES);
        read_bytes(&self.file, self.position - len, len).unwrap_or_default()
    }

    pub fn name(&self, address: u64) -> Option<String> {
        let before: &[Entry] = &self.entries[..self.entries.partition_point(|entry| entry.start <= address)];
        let covering = before.iter().rev().take(OVERLAPS).filter(|entry| address - entry.start < entry.size.into());
        let text: String = read_text(&self.file, covering.map(|entry| entry.name).max()?.into())?;
        let name: &str = text.lines().next()?;
        // Without V8's prefix, a function's samples add up across its compilers.
        let plain = V8_KINDS.iter().find_map(|kind| name.strip_prefix(kind));
        let name: &str = plain.map_or(name, |name| name.trim_start_matches(['*', '~', '^', '+', '\''])).trim();
        name.get(..name.floor_char_boundary(MAX_BYTES)).filter(|name| !name.is_empty()).map(String::from)
    }
}

/// `7f10 1a0 name`, with `0x` before the numbers or not.
fn entry(line: &[u8], position: u64) -> Option<Entry> {
    let mut words = line.splitn(3, |&byte| byte == b' ');
    let mut number = || u64::from_str_radix(str::from_utf8(words.next()?).ok()?.trim_start_matches("0x"), 16).ok();
    let (start, size) = (number()?, number()?.try_into().ok()?);
    Some(Entry { start, size, name: (position + (line.len() - words.next()?.len()) as u64).try_into().ok()? })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt as _;

    use super::*;
    use crate::symbols::samples::file_with;

    fn names<const N: usize>(map: &mut PerfMap, addresses: [u64; N]) -> [String; N] {
        map.refresh(OPEN_FILE_BYTES + 999);
        addresses.map(|address| map.name(address).unwrap_or_default())
    }

    #[test]
    fn each_runtimes_lines_are_read_and_the_latest_for_an_address_counts() {
        let lines = "100 80 LazyCompile:~old a.js:1\nnonsense\n0x0200 0x010 int A.b(int)\r\nf0 20 JS:*fib /a.js:3:9\n";
        let mut map = PerfMap::of(file_with(lines.as_bytes()));
        let expected = ["fib /a.js:3:9", "old a.js:1", "", "int A.b(int)", ""];
        assert_eq!(names(&mut map, [0x105, 0x110, 0x180, 0x20f, 0x210]), expected);
    }

    #[test]
    fn a_file_may_grow_in_mid_line_or_be_written_anew() {
        let file = file_with(b"10 8 first\n20 8 sec");
        let mut map = PerfMap::of(file.try_clone().unwrap());
        assert_eq!(names(&mut map, [0x10, 0x20]), ["first", ""]);
        file.write_all_at(b"ond\n", 19).unwrap();
        assert_eq!(names(&mut map, [0x10, 0x20]), ["first", "second"]);
        file.write_all_at(b"20 8 a longer one that is new\n", 0).unwrap();
        assert_eq!(names(&mut map, [0x10, 0x20]), ["", "a longer one that is new"]);
    }

    #[test]
    fn the_oldest_entries_give_way() {
        let lines: String = (1..=100).map(|index| format!("{index:x}0 8 f{index}\n")).collect();
        let mut map = PerfMap::of(file_with(lines.as_bytes()));
        assert_eq!(names(&mut map, [0x10, 0x640]), ["", "f100"]);
        assert!(map.bytes() <= OPEN_FILE_BYTES + 999);
    }

    #[test]
    fn a_runtime_is_known_by_its_file() {
        let is_known = ["node", "libnode.so.108", "libjvm.so", "node_exporter"].map(|name| advice_for(name).is_some());
        assert_eq!(is_known, [true, true, true, false]);
    }
}
