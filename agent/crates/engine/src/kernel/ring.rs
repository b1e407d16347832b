//! Reads a BPF ring buffer. Unlike aya's reader, it gives records back to the probe only when told to, so that an agent
//! which dies in between leaves them for the next.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use anyhow::{Context as _, bail};
use aya::maps::{Map, MapData};
use memmap2::{MmapOptions, MmapRaw};

const HEADER_BYTES: u64 = 8;
const BUSY: u32 = 1 << 31;
const DISCARDED: u32 = 1 << 30;

/// Positions count the bytes since the ring was made.
pub(crate) struct Ring {
    map: MapData,
    /// A page that begins with the position up to which the probe may reuse the ring.
    consumer: MmapRaw,
    /// A page that begins with the probe's position, and then the data twice over, so that no record wraps.
    producer: MmapRaw,
    data_offset: usize,
    bytes: u64,
    position: u64,
}

impl Ring {
    /// Reading begins with the oldest record that was not released.
    pub fn open(map: Map) -> anyhow::Result<Self> {
        let Map::RingBuf(map) = map else { bail!("the map is not a ring buffer") };
        let (page, bytes): (usize, u32) = (rustix::param::page_size(), map.info()?.max_entries());
        let descriptor: RawFd = map.fd().as_fd().as_raw_fd();
        let consumer = MmapOptions::new().len(page).map_raw(descriptor).context("mapping a ring buffer")?;
        let producer =
            MmapOptions::new().offset(page as u64).len(page + 2 * bytes as usize).map_raw_read_only(descriptor);
        let producer: MmapRaw = producer.context("mapping a ring buffer")?;
        let position: u64 = first_word(&consumer).load(Ordering::Acquire);
        Ok(Self { map, consumer, producer, data_offset: page, bytes: bytes.into(), position })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Where the probe will write next.
    pub fn end(&self) -> u64 {
        first_word(&self.producer).load(Ordering::Acquire)
    }

    /// Goes on from where an earlier reader had got to.
    pub fn skip_to(&mut self, position: u64) {
        self.position = position.min(self.end()).max(self.position);
    }

    /// The next record, unless it begins at or after `end` or is still being written.
    #[inline]
    pub fn next_before(&mut self, end: u64) -> Option<&[u8]> {
        while self.position < end {
            let offset: usize = self.data_offset + (self.position & (self.bytes - 1)) as usize;
            // SAFETY: within the mapping, and records begin at multiples of eight.
            let header: u32 =
                unsafe { (*self.producer.as_ptr().add(offset).cast::<AtomicU32>()).load(Ordering::Acquire) };
            if header & BUSY != 0 {
                break;
            }
            let len: u64 = u64::from(header & !DISCARDED).min(self.bytes - HEADER_BYTES);
            self.position += (HEADER_BYTES + len).next_multiple_of(8);
            if header & DISCARDED == 0 {
                // SAFETY: within the mapping. The probe leaves a record alone until `release`, which borrows the ring.
                return Some(unsafe {
                    std::slice::from_raw_parts(self.producer.as_ptr().add(offset + HEADER_BYTES as usize), len as usize)
                });
            }
        }
        None
    }

    /// Lets the probe reuse the room of all that was read.
    pub fn release(&mut self) {
        first_word(&self.consumer).store(self.position, Ordering::Release);
    }

    pub fn has_unreleased(&self) -> bool {
        first_word(&self.consumer).load(Ordering::Relaxed) != self.position
    }

    /// Where the reader should stop for a release, so that most of the ring is always the probe's.
    pub fn next_release(&self) -> u64 {
        first_word(&self.consumer).load(Ordering::Relaxed) + self.bytes / 8
    }

    /// Whether so much waits that the probe may have signalled it already.
    pub fn is_behind(&self) -> bool {
        self.end() - self.position >= self.bytes / 8
    }
}

fn first_word(page: &MmapRaw) -> &AtomicU64 {
    // SAFETY: a mapping is aligned, and the kernel too accesses this word atomically.
    unsafe { &*page.as_ptr().cast() }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.map.fd().as_fd()
    }
}

impl AsRawFd for Ring {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
