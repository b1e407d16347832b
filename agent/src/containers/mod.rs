//! Which cgroup belongs to which container, pod and workload.

mod census;
mod identity;
mod selector;

pub use census::{Census, CgroupId, Occupant};
pub use identity::{Container, Owner, Pod};
pub use selector::{LabelExpression, LabelOperator, Selector, Verdict, Workload};
