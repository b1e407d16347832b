//! Whose an event is, and whether a Trace wants it.

mod identity;
mod selector;

pub use identity::{Container, Occupant, Owner, Pod};
pub use selector::{LabelExpression, LabelOperator, Selector, Verdict, Workload};
