//! The probe's loops, one for each cgroup, read while it goes on writing to them.

use anyhow::Context as _;
use aya::maps::{HashMap, MapData, MapError};
use tracelet_records::syscall::{CHUNKS_PER_LOOP, Call, Chunk, ChunkKey, LOOPS, LoopHead, SLOTS_PER_LOOP};

use crate::containers::CgroupId;
use crate::kernel::{Plain, Probe, without_preemption};

pub struct Loops {
    heads: HashMap<MapData, CgroupId, Plain<LoopHead>>,
    chunks: HashMap<MapData, Plain<ChunkKey>, Plain<Chunk>>,
    /// Loops that are hidden, and freed once their calls are in a checkpoint.
    pub retired: Vec<CgroupId>,
}

fn if_present<T>(result: Result<Plain<T>, MapError>) -> anyhow::Result<Option<T>> {
    match result {
        Ok(Plain(value)) => Ok(Some(value)),
        Err(MapError::KeyNotFound) => Ok(None),
        Err(error) => Err(error).context("Failed to read perf buffer"),
    }
}

impl Loops {
    pub fn take_from(probe: &mut Probe) -> anyhow::Result<Self> {
        Ok(Self { heads: probe.take_map("HEADS")?, chunks: probe.take_map("CHUNKS")?, retired: Vec::new() })
    }

    pub fn cgroups(&self) -> Vec<CgroupId> {
        self.heads
            .keys()
            .take(LOOPS as usize)
            .filter_map(Result::ok)
            .filter(|cgroup| !self.retired.contains(cgroup))
            .collect()
    }

    fn head(&self, cgroup: CgroupId) -> anyhow::Result<LoopHead> {
        Ok(if_present(without_preemption(|| self.heads.get(&cgroup, 0)))?.unwrap_or_default())
    }

    /// How many calls the loop has taken in all.
    pub fn recorded(&self, cgroup: CgroupId) -> anyhow::Result<u64> {
        self.head(cgroup).map(|head| head.sequence().saturating_sub(head.lost))
    }

    /// The loop's calls, newest first. Reading goes backwards and ends where it meets the writer, so a busy
    /// container gives fewer calls, but none that was being overwritten.
    pub fn read(&self, cgroup: CgroupId) -> anyhow::Result<Vec<Call>> {
        let mut calls = Vec::new();
        let mut end = self.head(cgroup)?.sequence();
        while let Some(last) = end.checked_sub(1) {
            let (key, place) = ChunkKey::of(cgroup, last);
            let chunk = if_present(without_preemption(|| self.chunks.get(&Plain(key), 0)))?;
            let oldest_intact = self.head(cgroup)?.sequence().saturating_sub(SLOTS_PER_LOOP);
            let first = last - place as u64;
            let slots = chunk.iter().flatten().take(place + 1).zip(first..);
            let intact: Vec<&Call> = slots
                .filter(|&(call, sequence)| sequence >= oldest_intact && call.stamp == sequence + 1)
                .map(|(call, _)| call)
                .collect();
            calls.extend(intact.into_iter().rev());
            end = if first > oldest_intact { first } else { 0 };
        }
        Ok(calls)
    }

    /// Gives the loop's memory back, and says how many calls it had taken. A later call begins a new loop.
    pub fn free(&mut self, cgroup: CgroupId) -> anyhow::Result<u64> {
        let recorded = self.recorded(cgroup)?;
        // Here and below, removing fails only for what is not there.
        let _ = without_preemption(|| self.heads.remove(&cgroup));
        self.free_chunks(cgroup);
        Ok(recorded)
    }

    /// Like [`Self::free`], but the memory is given back only by [`Self::release`].
    pub fn retire(&mut self, cgroup: CgroupId) -> anyhow::Result<u64> {
        self.retired.push(cgroup);
        self.recorded(cgroup)
    }

    pub fn release(&mut self) -> anyhow::Result<()> {
        std::mem::take(&mut self.retired).into_iter().try_for_each(|cgroup| self.free(cgroup).map(drop))
    }

    /// Like [`Self::free`], but later calls are not recorded.
    pub fn close(&mut self, cgroup: CgroupId) -> anyhow::Result<u64> {
        let head = self.head(cgroup)?;
        if head.closed == 0 {
            let closed = Plain(LoopHead { closed: 1, ..LoopHead::default() });
            without_preemption(|| self.heads.insert(cgroup, closed, 0)).context("Failed to delete perf buffer")?;
            self.free_chunks(cgroup);
        }
        Ok(head.sequence().saturating_sub(head.lost))
    }

    fn free_chunks(&mut self, cgroup: CgroupId) {
        for index in 0..CHUNKS_PER_LOOP {
            let _ = without_preemption(|| self.chunks.remove(&Plain(ChunkKey { cgroup, index })));
        }
    }
}
