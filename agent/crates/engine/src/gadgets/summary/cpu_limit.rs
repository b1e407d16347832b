//! A container's CPU limit, and how often it has stopped the container.

use std::fs;
use std::path::{Path, PathBuf};

pub struct CpuLimit {
    pub millicores: u64,
    folder: PathBuf,
}

/// Since the cgroup was made.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Throttling {
    pub periods: u64,
    pub throttled_periods: u64,
    pub microseconds: u64,
}

impl CpuLimit {
    /// The container's own, which crun may set one level down, or else its pod's.
    pub fn of(cgroup_folder: &Path) -> Option<Self> {
        let folders =
            [cgroup_folder.join("container")].into_iter().chain(cgroup_folder.ancestors().take(2).map(PathBuf::from));
        folders.into_iter().find_map(|folder| {
            let text: String = fs::read_to_string(folder.join("cpu.max")).ok()?;
            let (quota, period) = text.trim().split_once(' ')?;
            let millicores: u64 = quota.parse::<u64>().ok()?.checked_mul(1000)?.checked_div(period.parse().ok()?)?;
            Some(Self { millicores, folder })
        })
    }

    pub fn throttling(&self) -> Option<Throttling> {
        let text: String = fs::read_to_string(self.folder.join("cpu.stat")).ok()?;
        let value = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok());
        Some(Throttling {
            periods: value("nr_periods")?,
            throttled_periods: value("nr_throttled")?,
            microseconds: value("throttled_usec")?,
        })
    }
}

impl Throttling {
    /// The share of the periods in which the limit stopped the container.
    pub fn percent(self) -> u64 {
        self.throttled_periods.saturating_mul(100) / self.periods.max(self.throttled_periods).max(1)
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            periods: self.periods.saturating_sub(earlier.periods),
            throttled_periods: self.throttled_periods.saturating_sub(earlier.throttled_periods),
            microseconds: self.microseconds.saturating_sub(earlier.microseconds),
        }
    }
}
