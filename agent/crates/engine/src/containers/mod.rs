//! Which cgroup belongs to which container, pod and workload.
//!
//! Four sources report on their own: the kernel's cgroup events, the runtime (`cri`), this node's `pods` and their
//! `owners`. One task (`index`) hands what they report to two synchronous structures: the `table` of cgroups, and
//! the `directory` that names them. It publishes the result as a [`Census`], from which each Trace selects its
//! cgroups.

mod census;
pub(crate) mod cgroup_path;
mod cgroup_tree;
pub(crate) mod commands;
mod cri;
mod details;
mod directory;
mod discovery;
mod index;
pub(crate) mod life;
mod owners;
mod pods;

mod table;
#[cfg(test)]
mod tests;

pub use census::{Census, CgroupId};
pub use cgroup_tree::{Scan, scan as scan_cgroups};
pub use details::Details;
pub(crate) use details::host_cgroup;
pub use discovery::{Catalog, Discovery, Kind};
pub use index::{Index, IndexError, KEPT_AS, Options};
