//! A stream's newest records, numbered from the first that it ever had.

use std::collections::VecDeque;
use std::path::Path;
use std::time::{Duration, Instant};

use tracelet_core::stream::{Cursor, Start};

use super::mirror::{MIRROR_BYTES, Mirror};

/// How many records a new reader gets first.
pub const REPLAY: u64 = 100;
/// How far a connected reader may fall behind.
pub const BACKLOG_BYTES: usize = 4 << 20;
/// How long a reader may take to come after a start, or back after a restart.
const READERS_GRACE: Duration = Duration::from_secs(30);
/// Ends a record that is a YAML document.
const DOCUMENT_END: &[u8] = b"---\n";

pub struct Log {
    /// Tells this log's numbers from those of an earlier agent, or an earlier Trace of the same name.
    epoch: u32,
    bytes: VecDeque<u8>,
    /// Where each record ends, counted like `dropped_bytes`.
    ends: VecDeque<u64>,
    dropped_bytes: u64,
    dropped_records: u64,
    run_start: u64,
    runs: usize,
    readers: usize,
    idle_bytes: usize,
    pub closed: bool,
    /// Set while a run writes that outlives the agent.
    pub mirror: Option<Mirror>,
    /// The first record that no reader has taken.
    untaken: u64,
    /// When a reader was last there. One may be cut off a little before its agent ends.
    read_at: Option<Instant>,
    /// Until when the readers whom a restart has cut off are waited for. What arose meanwhile may be more than the log
    /// holds, so it must come at their pace.
    awaited_until: Option<Instant>,
    /// Until when a new run keeps as much as if it had its first reader, who can only come once it has started.
    expected_until: Option<Instant>,
}

impl Default for Log {
    fn default() -> Self {
        Self {
            epoch: fastrand::u32(..),
            bytes: VecDeque::new(),
            ends: VecDeque::new(),
            dropped_bytes: 0,
            dropped_records: 0,
            run_start: 0,
            runs: 0,
            readers: 0,
            idle_bytes: 0,
            closed: false,
            mirror: None,
            untaken: 0,
            read_at: None,
            awaited_until: None,
            expected_until: None,
        }
    }
}

impl Log {
    /// The log that an earlier agent mirrored at `path`.
    pub fn restore(path: &Path) -> Option<Self> {
        let (mirror, remains) = Mirror::open(path)?;
        let mut records: &[u8] = &remains.bytes;
        if !remains.is_whole {
            // The first line is cut, and the lines after it may be the rest of a document.
            std::io::BufRead::skip_until(&mut records, b'\n').ok()?;
            records = &records[record_length(records)..];
        }
        let mut log =
            Self { epoch: remains.epoch, run_start: remains.run_start, idle_bytes: BACKLOG_BYTES, ..Self::default() };
        log.append(records);
        log.dropped_records = remains.end.checked_sub(log.ends.len() as u64)?;
        let read_at: Option<Instant> = remains.untaken.map(|_| Instant::now());
        let (untaken, awaited_until) = (remains.untaken.unwrap_or_default(), read_at.map(|now| now + READERS_GRACE));
        Some(Self { mirror: Some(mirror), untaken, read_at, awaited_until, ..log })
    }

    /// Mirrors the run that has just begun.
    pub fn mirror_at(&mut self, path: &Path) -> std::io::Result<()> {
        self.mirror = None;
        self.mirror = Some(Mirror::create(path, self.epoch, self.end())?);
        self.mirror_readers();
        Ok(())
    }

    fn mirror_readers(&mut self) {
        if self.readers > 0 {
            self.read_at = Some(Instant::now());
        }
        let untaken: Option<u64> = self.read_at.filter(|at| at.elapsed() < READERS_GRACE).map(|_| self.untaken);
        self.mirror.iter_mut().for_each(|mirror| mirror.set_untaken(untaken));
    }

    /// False while awaited readers are so far behind that another restart would cost them records.
    pub fn has_room(&self) -> bool {
        let last_taken =
            self.untaken.checked_sub(self.dropped_records + 1).and_then(|last| self.ends.get(last as usize));
        let taken_bytes: u64 = last_taken.map_or(0, |end| end - self.dropped_bytes);
        self.awaited_until.is_none_or(|until| Instant::now() >= until)
            || self.bytes.len() - (taken_bytes as usize) < MIRROR_BYTES / 4
    }

    /// A reader has taken the records before `next`.
    pub fn note_taken(&mut self, next: u64) {
        self.untaken = self.untaken.max(next);
        self.mirror_readers();
    }

    /// The number of the oldest record that is still here.
    pub fn first(&self) -> u64 {
        self.dropped_records
    }

    /// The number that the next record will get.
    pub fn end(&self) -> u64 {
        self.dropped_records + self.ends.len() as u64
    }

    pub fn cursor(&self, next: u64) -> Cursor {
        Cursor { epoch: self.epoch, next }
    }

    /// The first record that a reader should get. It may have been dropped already.
    pub fn position(&self, start: Start) -> u64 {
        match start {
            Start::Recent => self.end().saturating_sub(REPLAY).max(self.run_start).max(self.first()),
            Start::After(cursor) if cursor.epoch == self.epoch => cursor.next.min(self.end()),
            Start::Run | Start::After(_) => self.run_start,
        }
    }

    pub fn begin_run(&mut self) {
        self.run_start = self.end();
        self.runs += 1;
    }

    pub fn expect_reader(&mut self) {
        self.expected_until = Some(Instant::now() + READERS_GRACE).filter(|_| self.readers == 0);
    }

    /// Goes on with the run that was restored.
    pub fn resume_run(&mut self) {
        self.runs += 1;
    }

    pub fn end_run(&mut self) {
        self.runs = self.runs.saturating_sub(1);
        self.mirror.take_if(|_| self.runs == 0);
        if self.expected_until.take_if(|_| self.runs == 0).is_some() {
            self.make_room(0);
        }
    }

    pub fn is_running(&self) -> bool {
        self.runs > 0
    }

    pub fn readers(&self) -> usize {
        self.readers
    }

    pub fn set_readers(&mut self, readers: usize) {
        self.mirror_readers();
        (self.readers, self.expected_until) = (readers, None);
        self.mirror_readers();
        self.make_room(0);
    }

    pub fn keep_while_idle(&mut self, bytes: usize) {
        self.idle_bytes = bytes;
        self.make_room(0);
    }

    /// A record is a line of JSON, or else the lines of a YAML document.
    pub fn append(&mut self, records: &[u8]) {
        self.awaited_until.take_if(|until| Instant::now() >= *until);
        if self.expected_until.take_if(|until| Instant::now() >= *until).is_some() {
            self.make_room(0);
        }
        self.mirror_readers();
        let mut lines: &[u8] = records;
        while let Some((record, rest)) = lines.split_at_checked(record_length(lines)).filter(|_| !lines.is_empty()) {
            self.make_room(record.len());
            // Growing by doubling would pass the limit, and a ring buffer ends up using all of its capacity.
            let needed = self.bytes.len() + record.len();
            if needed > self.bytes.capacity() {
                self.bytes.reserve_exact((2 * needed).min(BACKLOG_BYTES).max(needed) - self.bytes.len());
            }
            self.bytes.extend(record);
            self.ends.push_back(self.dropped_bytes + self.bytes.len() as u64);
            lines = rest;
        }
        let end: u64 = self.end();
        self.mirror.iter_mut().for_each(|mirror| mirror.append(records, end));
    }

    /// The newest record stays whatever its size, so that a large result can be read at all.
    fn make_room(&mut self, incoming: usize) {
        let is_read: bool = self.readers > 0 || self.awaited_until.or(self.expected_until).is_some();
        let limit: usize = if is_read { BACKLOG_BYTES } else { self.idle_bytes };
        while self.bytes.len() + incoming > limit
            && (incoming > 0 || self.ends.len() > 1)
            && let Some(end) = self.ends.pop_front()
        {
            self.bytes.drain(..(end - self.dropped_bytes) as usize);
            self.dropped_bytes = end;
            self.dropped_records += 1;
        }
        if incoming == 0 {
            self.bytes.shrink_to(limit);
            self.ends.shrink_to_fit();
        }
    }

    /// Appends the record of that number, if it is here.
    pub fn copy(&self, number: u64, into: &mut Vec<u8>) -> Option<()> {
        let index = usize::try_from(number.checked_sub(self.dropped_records)?).ok()?;
        let offset = |index: usize| self.ends.get(index).map(|end| (end - self.dropped_bytes) as usize);
        let (start, end) = (index.checked_sub(1).map_or(Some(0), offset)?, offset(index)?);
        let (front, back) = self.bytes.as_slices();
        into.extend(front.get(start.min(front.len())..end.min(front.len()))?);
        into.extend(back.get(start.saturating_sub(front.len())..end.saturating_sub(front.len()))?);
        Some(())
    }
}

fn record_length(lines: &[u8]) -> usize {
    if matches!(lines.first(), Some(b'{' | b'[')) {
        // This search for the newline is the standard library's fast one.
        return std::io::BufRead::skip_until(&mut &*lines, b'\n').unwrap_or(lines.len());
    }
    let mut length = 0;
    for line in lines.split_inclusive(|&byte| byte == b'\n') {
        length += line.len();
        if line == DOCUMENT_END {
            break;
        }
    }
    length
}
