//! Memory that outlives the agent: a pinned array, mapped into the process.
//!
//! It lasts exactly as long as the probes that are pinned beside it, costs no syscall to write, and never reaches a disk.

use std::io;
use std::os::fd::{AsRawFd as _, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering, compiler_fence};

use memmap2::{MmapMut, MmapOptions};

const BLOCK_BYTES: u32 = 4096;
/// A region begins with this many words, which say what its data holds.
const WORDS: usize = 16;
const WORD_BYTES: usize = size_of::<u64>();

pub(crate) struct Region(MmapMut);

impl Region {
    /// Zeroes, with room for at least `bytes` of data. It takes the place of any other at `path`.
    pub fn create(path: &Path, bytes: usize) -> io::Result<Self> {
        let blocks: usize = (WORDS * WORD_BYTES + bytes).div_ceil(BLOCK_BYTES as usize);
        let _ = std::fs::remove_file(path);
        let blocks: u32 = blocks.try_into().map_err(io::Error::other)?;
        Self::map(&backing::create(path, blocks)?, blocks)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let (descriptor, blocks): (OwnedFd, u32) = backing::open(path)?;
        Self::map(&descriptor, blocks)
    }

    fn map(descriptor: &OwnedFd, blocks: u32) -> io::Result<Self> {
        let bytes: usize = blocks as usize * BLOCK_BYTES as usize;
        // SAFETY: only the agent that holds the lock on the pins maps them, and it maps each once.
        unsafe { MmapOptions::new().len(bytes).map_mut(descriptor.as_raw_fd()) }.map(Self)
    }

    pub fn word(&self, index: usize) -> u64 {
        self.0.as_chunks::<WORD_BYTES>().0[..WORDS].get(index).map_or(0, |word| u64::from_ne_bytes(*word))
    }

    /// Takes effect in one instruction, after all earlier writes and before all later ones. Whenever the agent is killed,
    /// the next one therefore finds a prefix of them.
    pub fn set_word(&mut self, index: usize, value: u64) {
        compiler_fence(Ordering::SeqCst);
        // SAFETY: within the mapping, which is aligned.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().cast::<u64>().add(index % WORDS)) }
            .store(value, Ordering::Relaxed);
        compiler_fence(Ordering::SeqCst);
    }

    pub fn data(&self) -> &[u8] {
        &self.0[WORDS * WORD_BYTES..]
    }

    pub fn data_mut(&mut self) -> &mut [u8] {
        &mut self.0[WORDS * WORD_BYTES..]
    }
}

#[cfg(not(test))]
mod backing {
    use std::os::fd::AsFd as _;

    use aya::maps::MapInfo;

    use super::{BLOCK_BYTES, OwnedFd, Path, io};
    use crate::kernel::maps::Definition;
    use crate::kernel::sys;

    pub fn create(path: &Path, blocks: u32) -> io::Result<OwnedFd> {
        let map: OwnedFd = sys::create_map(Definition::of_blocks(BLOCK_BYTES, blocks), "SAVED", None)?;
        sys::pin(map.as_fd(), path).map(|()| map)
    }

    pub fn open(path: &Path) -> io::Result<(OwnedFd, u32)> {
        Ok((sys::open_pinned(path)?, MapInfo::from_pin(path).map_err(io::Error::other)?.max_entries()))
    }
}

/// Unit tests may not use BPF, and a mapped file behaves the same.
#[cfg(test)]
mod backing {
    use std::fs::File;

    use super::{BLOCK_BYTES, OwnedFd, Path, io};

    pub fn create(path: &Path, blocks: u32) -> io::Result<OwnedFd> {
        let file = File::create_new(path)?;
        file.set_len((blocks * BLOCK_BYTES).into()).map(|()| file.into())
    }

    pub fn open(path: &Path) -> io::Result<(OwnedFd, u32)> {
        let file = File::options().read(true).write(true).open(path)?;
        let blocks = file.metadata()?.len() as u32 / BLOCK_BYTES;
        Ok((file.into(), blocks))
    }
}
