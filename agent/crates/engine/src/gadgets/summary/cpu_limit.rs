//! A container's CPU limit, and how often it has stopped the container.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub struct CpuLimit {
    pub millicores: u64,
    folder: PathBuf,
    /// The pod's, if its limit is no higher, as in a pod of one container. Whichever limit runs out first then stops the
    /// container, and only that cgroup counts it.
    pod_folder: Option<PathBuf>,
}

/// Since the cgroups were made.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Totals {
    own: Throttling,
    pod: Option<Throttling>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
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
        let mut limits = folders.filter_map(|folder| Some((millicores_of(&folder)?, folder)));
        let (millicores, folder): (u64, PathBuf) = limits.next()?;
        let pod_folder: Option<PathBuf> =
            limits.last().filter(|(outer, _)| *outer <= millicores).map(|(_, folder)| folder);
        Some(Self { millicores, folder, pod_folder })
    }

    pub fn totals(&self) -> Option<Totals> {
        Some(Totals { own: Throttling::of(&self.folder)?, pod: self.pod_folder.as_deref().and_then(Throttling::of) })
    }
}

fn millicores_of(folder: &Path) -> Option<u64> {
    let text: String = fs::read_to_string(folder.join("cpu.max")).ok()?;
    let (quota, period) = text.trim().split_once(' ')?;
    quota.parse::<u64>().ok()?.checked_mul(1000)?.checked_div(period.parse().ok()?)
}

impl Totals {
    /// By the limit that stopped it for longer. A pod's totals count only from `earlier`, as they cover restarts too.
    pub fn since(self, earlier: Option<Self>) -> Throttling {
        let own: Throttling = self.own.since(earlier.map(|earlier| earlier.own).unwrap_or_default());
        let pod: Option<Throttling> = self.pod.zip(earlier.and_then(|it| it.pod)).map(|(now, then)| now.since(then));
        pod.filter(|pod| pod.microseconds > own.microseconds).unwrap_or(own)
    }
}

impl Throttling {
    fn of(folder: &Path) -> Option<Self> {
        let text: String = fs::read_to_string(folder.join("cpu.stat")).ok()?;
        let value = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok());
        Some(Self {
            periods: value("nr_periods")?,
            throttled_periods: value("nr_throttled")?,
            microseconds: value("throttled_usec")?,
        })
    }

    /// The share of the periods in which the limit stopped the container.
    pub fn percent(self) -> u64 {
        self.throttled_periods.saturating_mul(100) / self.periods.max(self.throttled_periods).max(1)
    }

    fn since(self, earlier: Self) -> Self {
        Self {
            periods: self.periods.saturating_sub(earlier.periods),
            throttled_periods: self.throttled_periods.saturating_sub(earlier.throttled_periods),
            microseconds: self.microseconds.saturating_sub(earlier.microseconds),
        }
    }
}
