//! The way from a run to its Exporter. What lies beyond it is the agent's.

use std::sync::Arc;

use tracelet_core::containers::Container;
use tracelet_core::event::Value;
use tracelet_core::gadgets::Query;
use tracelet_core::output::Document;

/// Opens an outlet whenever a run starts with `export`, or an edit changes that or its groups.
pub trait Exports: Send + Sync {
    /// `exporter` is the name that the query has.
    fn open(&self, exporter: &str, query: &Query) -> Box<dyn Outlet>;
}

/// Takes a run's results once they are masked and tested. It is called on the run's thread, and must not block.
/// Dropping it ends the export.
pub trait Outlet: Send {
    /// An event's own fields. `time` is since the Unix epoch.
    fn event(&mut self, container: &Arc<Container>, time: i64, fields: &Value);

    /// With `by` or `histogram`: the fields of an event that the grouping reads.
    fn grouped(&mut self, container: &Container, fields: &Value);

    /// An interval of a top, a snapshot, or any other whole result.
    fn document(&mut self, document: &Document);

    /// The run no longer follows the container.
    fn container_left(&mut self, container: &Container);

    /// What the Trace's status should say of the export.
    fn warning(&self) -> Option<String>;
}
