//! A container's memory and throttling over its life: densely of late, and sparsely long ago.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::gadgets::summary::cpu_limit::{CpuLimit, Totals};

const SAMPLES: usize = 12;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sample {
    pub time: u64,
    /// The working set, as the kubelet reckons it.
    pub memory: u64,
    /// `None` without a CPU limit.
    throttling: Option<Totals>,
}

impl Sample {
    /// `None` for a cgroup that is gone, or has no memory controller.
    pub fn of(cgroup_folder: &Path, time: u64) -> Option<Self> {
        let read = |name: &str| fs::read_to_string(cgroup_folder.join(name)).ok();
        let all: u64 = read("memory.current")?.trim().parse().ok()?;
        let idle: u64 =
            read("memory.stat")?.lines().find_map(|line| line.strip_prefix("inactive_file ")?.parse().ok())?;
        let throttling: Option<Totals> = CpuLimit::of(cgroup_folder).and_then(|limit| limit.totals());
        Some(Self { time, memory: all.saturating_sub(idle), throttling })
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Usage(Vec<Sample>);

impl Usage {
    pub fn add(&mut self, sample: Sample) {
        self.0.push(sample);
        // The one goes that leaves the smallest gap for its age. The first and the last always stay.
        let gap = |three: &[Sample]| {
            three[2].time.saturating_sub(three[0].time) as f64 / sample.time.saturating_sub(three[1].time).max(1) as f64
        };
        if self.0.len() > SAMPLES
            && let Some((before, _)) = self.0.windows(3).map(gap).enumerate().min_by(|a, b| a.1.total_cmp(&b.1))
        {
            self.0.remove(before + 1);
        }
    }

    /// Each with the percent of the periods since the one before in which the container was throttled.
    pub fn samples(&self) -> impl Iterator<Item = (Sample, Option<u64>)> {
        let earlier = [None].into_iter().chain(self.0.iter().map(|sample| sample.throttling));
        let percent = |sample: &Sample, earlier: Option<Totals>| Some(sample.throttling?.since(earlier).percent());
        self.0.iter().zip(earlier).map(move |(sample, earlier)| (*sample, percent(sample, earlier)))
    }
}
