//! The names of users and groups, by a container's own files.

use std::fs::File;
use std::io::{BufRead, BufReader, Read as _};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::symbols::{Helper, files};

/// How much of each file is read, and kept.
const FILE_BYTES: u64 = 1 << 20;
const MAX_NAMES: usize = 1024;
const NAME_BYTES: usize = 64;
/// The names of all containers together. Beyond it, all are read anew.
const MAX_CACHED: usize = 16_384;
/// An entrypoint often adds its user to the files.
const REREAD_PERIOD: Duration = Duration::from_secs(5);

/// By the id that the node sees.
type Names = FxHashMap<u32, Box<str>>;

#[derive(Default)]
pub struct Book {
    pub users: Names,
    pub groups: Names,
}

/// Where a book is found.
pub enum Shelf {
    /// In the root of any process of the cgroup with this folder.
    Cgroup(PathBuf),
    /// In the root of this process.
    Process(u32),
}

#[derive(Default)]
pub struct Accounts {
    /// By container id and mount namespace.
    books: FxHashMap<(String, u32), (Book, Instant)>,
    cached: usize,
}

impl Accounts {
    /// A book that can no longer be read stays as it was.
    pub fn book(&mut self, key: (String, u32), helper: &mut Helper<()>, shelf: impl FnOnce() -> Shelf) -> &Book {
        if self.cached > MAX_CACHED {
            (self.books, self.cached) = Default::default();
        }
        let is_due: bool = self.books.get(&key).is_none_or(|(_, read_at)| read_at.elapsed() >= REREAD_PERIOD);
        let (book, read_at) = self.books.entry(key).or_insert_with(|| {
            self.cached += 1;
            (Book::default(), Instant::now())
        });
        if is_due {
            let shelf: Shelf = shelf();
            if let Some(fresh) = helper.ask(move |()| shelf.read()).flatten() {
                self.cached = self.cached + fresh.len() - book.len();
                *book = fresh;
            }
            *read_at = Instant::now();
        }
        book
    }
}

impl Book {
    fn len(&self) -> usize {
        self.users.len() + self.groups.len()
    }

    fn of_process(process: &Path) -> Option<Self> {
        let read = |list: &str, map: &str| -> Option<Names> {
            let file: File = files::within(&process.join("root"), Path::new(list), None)?;
            Some(names(BufReader::new(file.take(FILE_BYTES)), &std::fs::read_to_string(process.join(map)).ok()?))
        };
        Some(Self { users: read("/etc/passwd", "uid_map")?, groups: read("/etc/group", "gid_map").unwrap_or_default() })
    }
}

impl Shelf {
    fn read(&self) -> Option<Book> {
        match self {
            Self::Cgroup(folder) => files::witnesses(folder).find_map(|process| Book::of_process(&process)),
            Self::Process(pid) => [*pid, 1].iter().find_map(|pid| Book::of_process(Path::new(&format!("/proc/{pid}")))),
        }
    }
}

/// `list` has lines such as `www:x:33:...`, and `id_map` is that of the container's user namespace.
fn names(list: impl BufRead, id_map: &str) -> Names {
    let numbers: Vec<u32> = id_map.split_whitespace().filter_map(|number| number.parse().ok()).collect();
    let on_node = |id: u32| {
        let mut ranges = numbers.as_chunks::<3>().0.iter();
        ranges.find_map(|&[inside, outside, len]| outside.checked_add(id.checked_sub(inside).filter(|it| *it < len)?))
    };
    let entry = |line: &[u8]| -> Option<(u32, Box<str>)> {
        let mut fields = str::from_utf8(line).ok()?.trim().split(':');
        let name: &str =
            fields.next().filter(|name| (1..=NAME_BYTES).contains(&name.len()) && !name.starts_with('#'))?;
        Some((on_node(fields.nth(1)?.trim().parse().ok()?)?, name.into()))
    };
    let entries: Vec<_> = list.split(b'\n').map_while(Result::ok).filter_map(|it| entry(&it)).take(MAX_NAMES).collect();
    // The first name of an id counts.
    entries.into_iter().rev().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_id_has_its_first_name_as_the_node_numbers_it() {
        let list = b"root:x:0:0\r\n#old:x:33:33\ntoor:x:0:0\n\xff:x:1\nbroken\nwww:x:33:33::/:\nfar:x:70000:1";
        let sorted = |id_map| {
            let mut all = Vec::from_iter(names(&list[..], id_map).into_iter().map(|(id, name)| format!("{id} {name}")));
            all.sort();
            all
        };
        assert_eq!(sorted("0 0 4294967295\n"), ["0 root", "33 www", "70000 far"]);
        assert_eq!(sorted("  0  200000  65536\n"), ["200000 root", "200033 www"]);
    }
}
