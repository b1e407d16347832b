//! A copy of a stream's newest records that outlives the agent, so that a reader's cursor stays good across a restart.

use std::io;
use std::path::Path;

use crate::kernel::Region;
use crate::output::Extent;

/// A reader that is further behind when the agent dies is told how many records it has missed.
pub const MIRROR_BYTES: usize = 2 << 20;

// The region's words.
/// The log's epoch plus one. It is written last when the mirror is made.
const EPOCH: usize = 0;
const RUN_START: usize = 1;
/// The first record that no reader has taken, plus one; or 0 if there has been no reader lately.
const UNTAKEN: usize = 2;
/// How far an append may have overwritten the oldest bytes.
const REACHED: usize = 3;
/// Where the current totals are: the bytes that were ever appended, and then the number of the next record. An append
/// writes the other pair, and takes effect when this word changes.
const TOTALS: usize = 4;
const PAIRS: [usize; 2] = [5, 7];

/// The records' bytes, in a circle.
pub struct Mirror(Region);

/// What a mirror held when its agent ended.
pub struct Remains {
    pub epoch: u32,
    pub run_start: u64,
    /// The first record that no reader has taken, if it had any.
    pub untaken: Option<u64>,
    /// The number of the record after the last.
    pub end: u64,
    pub bytes: Vec<u8>,
    /// False if `bytes` may begin in the middle of a record.
    pub is_whole: bool,
}

impl Mirror {
    /// For a run whose first record will have the number `run_start`.
    pub fn create(path: &Path, epoch: u32, run_start: u64) -> io::Result<Self> {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let mut region = Region::create(path, MIRROR_BYTES)?;
        region.set_word(RUN_START, run_start);
        region.set_word(PAIRS[0] + 1, run_start);
        region.set_word(TOTALS, PAIRS[0] as u64);
        region.set_word(EPOCH, u64::from(epoch) + 1);
        Ok(Self(region))
    }

    pub fn open(path: &Path) -> Option<(Self, Remains)> {
        let mirror = Self(Region::open(path).ok().filter(|region| region.data().len() >= MIRROR_BYTES)?);
        let (region, (appended, end)): (&Region, (u64, u64)) = (&mirror.0, mirror.totals());
        let oldest: u64 = region.word(REACHED).saturating_sub(MIRROR_BYTES as u64).min(appended);
        let (newer, older): (&[u8], &[u8]) = region.data()[..MIRROR_BYTES].split_at(offset(oldest));
        let remains = Remains {
            epoch: region.word(EPOCH).checked_sub(1)?.try_into().ok()?,
            run_start: region.word(RUN_START),
            untaken: region.word(UNTAKEN).checked_sub(1),
            end,
            bytes: older.iter().chain(newer).take((appended - oldest) as usize).copied().collect(),
            is_whole: oldest == 0,
        };
        Some((mirror, remains))
    }

    /// `end` is the number of the record after these.
    pub fn append(&mut self, records: &[u8], end: u64) {
        let appended: u64 = self.totals().0 + records.len() as u64;
        self.0.set_word(REACHED, appended.max(self.0.word(REACHED)));
        let newest: &[u8] = &records[records.len().saturating_sub(MIRROR_BYTES)..];
        let start: usize = offset(appended - newest.len() as u64);
        let (first, wrapped) = newest.split_at(newest.len().min(MIRROR_BYTES - start));
        self.0.data_mut()[start..start + first.len()].copy_from_slice(first);
        self.0.data_mut()[..wrapped.len()].copy_from_slice(wrapped);
        let pair: usize = PAIRS[usize::from(self.0.word(TOTALS) == PAIRS[0] as u64)];
        self.0.set_word(pair, appended);
        self.0.set_word(pair + 1, end);
        self.0.set_word(TOTALS, pair as u64);
    }

    pub fn set_untaken(&mut self, untaken: Option<u64>) {
        self.0.set_word(UNTAKEN, untaken.map_or(0, |next| next + 1));
    }

    pub fn extent_of_next(&self, bytes: usize) -> Extent {
        let start: u64 = self.totals().0;
        Extent { medium: self.0.word(EPOCH), start, end: start + bytes as u64 }
    }

    fn totals(&self) -> (u64, u64) {
        let pair = self.0.word(TOTALS) as usize;
        (self.0.word(pair), self.0.word(pair + 1))
    }
}

fn offset(position: u64) -> usize {
    (position % MIRROR_BYTES as u64) as usize
}
