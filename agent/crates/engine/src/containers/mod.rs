//! Which cgroup belongs to which container, pod and workload.
//!
//! Four feeds run on their own: the kernel's cgroup events, the runtime ([`cri`]), this node's pods
//! ([`pods`]) and their [`owners`]. One task ([`index`]) hands what they report to two synchronous
//! structures: the [`table`] of cgroups, and the [`directory`] that names them. It publishes the
//! outcome as a [`Census`], on which each Trace's selector passes its verdicts.

mod census;
pub(crate) mod cgroup_path;
mod cgroup_tree;
mod cri;
mod directory;
mod discovery;
mod index;
mod owners;
mod pods;
mod retry;
mod table;
#[cfg(test)]
mod tests;

pub use census::{Census, CgroupId};
pub use cgroup_tree::{Scan, scan as scan_cgroups};
pub use discovery::{Catalog, Discovery, Kind};
pub use index::{Index, IndexError, Options};
pub use retry::Retry;
