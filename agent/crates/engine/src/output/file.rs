//! `outputMode: File`: JSON Lines on the node, rotated by size.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::Write as _;
use std::os::unix::fs::{DirBuilderExt as _, FileExt as _, MetadataExt as _, OpenOptionsExt as _};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Extent, LineSink, SinkError};

/// A file is rotated before it passes this size, and this many older ones are kept as `<name>.1` and up.
const FILE_BYTES: u64 = 128 << 20;
const OLDER_FILES: u32 = 3;

pub struct RotatingFile {
    path: PathBuf,
    file: File,
    size: u64,
    limit: u64,
}

impl RotatingFile {
    /// Appends to what is there, so that a restart or a new run loses nothing.
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let file = open_exclusively(&path)?;
        drop_unfinished_line(&file)?;
        Ok(Self { size: file.metadata()?.len(), path, file, limit: FILE_BYTES })
    }

    fn older(&self, age: u32) -> PathBuf {
        if age == 0 { self.path.clone() } else { self.path.with_added_extension(age.to_string()) }
    }

    fn rotate(&mut self) -> io::Result<()> {
        for age in (0..OLDER_FILES).rev() {
            match fs::rename(self.older(age), self.older(age + 1)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        self.reopen()
    }

    fn reopen(&mut self) -> io::Result<()> {
        *self = Self { limit: self.limit, ..Self::open(self.path.clone())? };
        Ok(())
    }

    fn make_room(&mut self, bytes: u64) -> io::Result<()> {
        // Someone may have deleted or emptied the file to free the disk, or a rotation failed halfway.
        if !self.path.try_exists()? {
            self.reopen()?;
        }
        self.size = self.file.metadata()?.len();
        if self.size > 0 && self.size + bytes > self.limit { self.rotate() } else { Ok(()) }
    }

    /// After a failed write, cuts the file back to its last whole line, and gives what stayed of `lines`.
    fn keep_whole_lines(&mut self, lines: &[u8]) -> io::Result<usize> {
        let arrived = self.file.metadata()?.len().saturating_sub(self.size);
        let arrived = lines.get(..usize::try_from(arrived).unwrap_or_default()).unwrap_or_default();
        let whole = arrived.iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| newline + 1);
        self.file.set_len(self.size + whole as u64)?;
        Ok(whole)
    }
}

/// An agent that is killed in a write leaves half a line, which would also spoil the next.
fn drop_unfinished_line(file: &File) -> io::Result<()> {
    let size = file.metadata()?.len();
    let (mut end, mut block) = (size, [0; 4096]);
    while end > 0 {
        let start = end.saturating_sub(block.len() as u64);
        let block = &mut block[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        if let Some(newline) = block.iter().rposition(|&byte| byte == b'\n') {
            end = start + newline as u64 + 1;
            break;
        }
        end = start;
    }
    if end < size { file.set_len(end) } else { Ok(()) }
}

/// The lock keeps two Traces from writing and rotating one file.
fn open_exclusively(path: &Path) -> io::Result<File> {
    // Command lines can hold secrets, so only root reads these files.
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).custom_flags(flags).open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(fs::TryLockError::WouldBlock) => Err(io::Error::other("another Trace is writing to it")),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

impl LineSink for RotatingFile {
    fn write(&mut self, lines: &[u8]) -> Result<(), SinkError> {
        let result = match self.make_room(lines.len() as u64) {
            Err(cause) => Err((0, cause)),
            Ok(()) => self.file.write_all(lines).map_err(|cause| (self.keep_whole_lines(lines).unwrap_or(0), cause)),
        };
        result.map_err(|(written, cause)| SinkError {
            written,
            cause: io::Error::new(cause.kind(), format!("{}: {cause}", self.path.display())),
        })
    }

    fn extent_of_next(&mut self, bytes: usize) -> Option<Extent> {
        // A failure comes again with the write, which reports it.
        self.make_room(bytes as u64).ok()?;
        Some(Extent { medium: self.file.metadata().ok()?.ino(), start: self.size, end: self.size + bytes as u64 })
    }

    fn settle(&mut self, write: Extent) -> bool {
        // In a file that was replaced or emptied meanwhile there is nothing to go by.
        let is_same: bool = self.file.metadata().is_ok_and(|file| file.ino() == write.medium);
        let broke_off: bool = is_same && (write.start..write.end).contains(&self.size);
        !(broke_off && (self.size == write.start || self.file.set_len(write.start).is_ok()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotation_keeps_the_newest_files_and_whole_lines() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = RotatingFile { limit: 4, ..RotatingFile::open(folder.path().join("t.jsonl")).unwrap() };
        for number in 0..10 {
            file.write(format!("{number}\n").as_bytes()).unwrap();
        }
        let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!(
            ["t.jsonl", "t.jsonl.1", "t.jsonl.2", "t.jsonl.3"].map(read),
            ["8\n9\n", "6\n7\n", "4\n5\n", "2\n3\n"]
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 4);
    }

    #[test]
    fn half_a_line_from_a_killed_agent_gives_way_and_whole_ones_stay() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t");
        for (whole, half) in [("{}\n{}\n", 0), ("{}\n", 3), ("{}\n", 10_000), ("", 3)] {
            fs::write(&path, [whole, &"[".repeat(half)].concat()).unwrap();
            RotatingFile::open(path.clone()).unwrap().write(b"1\n").unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), format!("{whole}1\n"));
        }
    }

    #[test]
    fn a_write_that_a_kill_broke_off_is_undone_and_a_whole_one_stays() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t");
        for (arrived, stays) in [("", ""), ("b\nc", ""), ("b\nc\n", "b\nc\n")] {
            fs::write(&path, "a\n").unwrap();
            let write = RotatingFile::open(path.clone()).unwrap().extent_of_next(4).unwrap();
            fs::write(&path, format!("a\n{arrived}")).unwrap();
            assert_eq!(RotatingFile::open(path.clone()).unwrap().settle(write), !stays.is_empty());
            assert_eq!(fs::read_to_string(&path).unwrap(), format!("a\n{stays}"));
        }
    }

    #[test]
    fn a_deleted_file_is_created_again_and_a_second_writer_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t");
        let mut file = RotatingFile::open(path.clone()).unwrap();
        assert_eq!(RotatingFile::open(path.clone()).err().unwrap().to_string(), "another Trace is writing to it");
        fs::remove_file(&path).unwrap();
        file.write(b"a\n").unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), "a\n");
    }
}
