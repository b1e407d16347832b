//! The Trace, GadgetConfig, CustomGadget and Exporter resources. `crds/` is generated from these types.
//!
//! The types take whatever the schema lets through, so that a mistake can be named in the object's
//! status. [`crate::spec::ValidSpec`] and [`crate::config::Config`] are the checked forms.

mod counts;
mod custom_gadget;
mod exporter;
mod filter;
mod gadget_config;
pub mod labels;
mod manifests;
mod nodes;
mod operation;
mod patch;
mod scalar;
mod status;
mod stored;
/// On a child: its parent's UID.
pub const PARENT_LABEL: &str = "gadget.kinvolk.io/parent-uid";

#[cfg(test)]
mod tests;
mod trace;

pub use counts::{Counts, total};
pub use custom_gadget::{CustomGadget, CustomGadgetSpec, CustomGadgetStatus, ProbeSpec, SUITS_KERNEL};
pub use exporter::{Exporter, ExporterSpec, ExporterStatus, OtlpSpec, PrometheusSpec};
pub use filter::{Filter, LabelExpression, Workload};
pub use gadget_config::{CONFIG_NAME, ENFORCED_PARAMETERS, GadgetConfig, GadgetConfigSpec, GadgetConfigStatus, Limits};
pub use manifests::crd_manifests;
pub use nodes::can_have_agent;
pub use operation::Accepted;
pub use patch::{merge_diff, status_patch};
pub use scalar::{Parameters, Scalar};
pub use status::{
    COMPLETE, Conditions, FailedNode, LastOperation, NodeSummary, RUNNING, RunRecord, State, TraceStatus, VALID,
};
pub(crate) use stored::NULL_FILTER_MARK;
pub use stored::Stored;
pub use trace::{Trace, TraceSpec};

/// Keeps a deleted Trace until its node's agent has detached the probes.
pub const FINALIZER: &str = "gadget.kinvolk.io/finalizer";
/// Asks for an operation.
pub const OPERATION_ANNOTATION: &str = "gadget.kinvolk.io/operation";
/// Followed by a key, gives a parameter to the operation.
pub const PARAMETER_ANNOTATION_PREFIX: &str = "gadget.kinvolk.io/operation-";
/// Holds the newest [`Accepted`] operation.
pub const ACCEPTED_ANNOTATION: &str = "gadget.kinvolk.io/accepted";
/// Lowers the cap on `status.output`: a child's share of its cluster-wide Trace's budget.
pub const OUTPUT_BYTES_ANNOTATION: &str = "gadget.kinvolk.io/output-bytes";
/// The manifest as `kubectl apply` last read it.
pub const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";
