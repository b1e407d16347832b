//! Which container an event belongs to, and whether a Trace selects it.

mod identity;
mod selector;

pub use identity::{Container, Occupant, Owner, Pod};
pub use selector::{LabelExpression, LabelOperator, Selector, Verdict, Workload};
