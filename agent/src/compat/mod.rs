//! The paths of the first release, as re-exports and thin adapters. Nothing else in the project uses them.
//!
//! `agent/tests/released` holds them to their signatures. When a re-exported type must change, its released shape
//! moves here.

#![allow(deprecated, reason = "the adapters are built from one another")]

pub mod controller;
pub mod gadgets;
pub mod output;
mod retry;
pub mod tracer;

#[cfg(feature = "fuzzing")]
pub use tracelet_engine::fuzzing;
pub use tracelet_engine::{probe_object, syscall_wrappers};

/// The Trace and GadgetConfig resources.
pub mod api {
    pub use tracelet_core::api::{
        ACCEPTED_ANNOTATION, Accepted, COMPLETE, CONFIG_NAME, Conditions, FINALIZER, FailedNode, Filter, GadgetConfig,
        GadgetConfigSpec, GadgetConfigStatus, LAST_APPLIED_ANNOTATION, LabelExpression, LastOperation, Limits,
        NodeSummary, OPERATION_ANNOTATION, OUTPUT_BYTES_ANNOTATION, PARAMETER_ANNOTATION_PREFIX, Parameters, RUNNING,
        RunRecord, Scalar, State, Stored, Trace, TraceSpec, TraceStatus, VALID, Workload, crd_manifests,
    };

    /// Durations and sizes as people type them.
    pub mod units {
        pub use tracelet_core::units::{MAX_DURATION, format_duration, parse_bytes, parse_duration};
    }
}

/// The command line.
pub mod cli {
    pub use crate::commands::main;
}

/// The GadgetConfig in force.
pub mod config {
    pub use tracelet_core::config::{Config, MAX_RING_BYTES_PER_NODE, MAX_TRACES_PER_NODE, MIN_OUTPUT_BYTES};

    pub use crate::manager::config::follow;
}

/// Which cgroup belongs to which container, pod and workload.
pub mod containers {
    pub use tracelet_core::containers::{
        Container, LabelExpression, LabelOperator, Occupant, Owner, Pod, Selector, Verdict, Workload,
    };
    pub use tracelet_engine::containers::{
        Catalog, Census, CgroupId, Discovery, Index, IndexError, Kind, Options, Scan, scan_cgroups,
    };

    pub use super::retry::Retry;
}

/// Cluster-wide Traces.
pub mod coordinator {
    pub use tracelet_core::api::PARENT_LABEL;

    pub use crate::manager::coordinator::{Options, run};
    pub use crate::manager::objects::ObjectWatcher;
}

/// `tracelet agent`.
pub mod daemon {
    pub use crate::manager::{Args, run};
}

/// The running kernel.
pub mod kernel {
    pub use tracelet_engine::kernel::{
        CgroupEvent, CgroupEvents, Hook, Kernel, KernelError, NoTrampolines, Plain, Probe, btf, clock, own_pid_level,
        release_free_memory, use_one_heap,
    };
}

/// Names the pod or Service behind an address.
pub mod peers {
    pub use crate::manager::peers::start;
}

/// Wording that many messages share.
pub mod text {
    pub use tracelet_core::text::{nearest, quoted, until_nul};
}
