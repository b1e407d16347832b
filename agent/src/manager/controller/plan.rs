//! The settings of one run.

use std::time::Duration;

use tracelet_core::api::RunRecord;
use tracelet_core::gadgets::Shape;
use tracelet_core::parameters::Params;
use tracelet_core::spec::ValidSpec;

/// All that is needed to begin a run, or to bring one up to date.
#[derive(Clone)]
pub struct Plan {
    pub spec: ValidSpec,
    pub params: Params,
    pub output_bytes: usize,
    pub ring_bytes: u32,
    pub traces_per_node: usize,
    pub traces_per_namespace: usize,
    /// What `status.run` says while the plan is in force.
    pub record: RunRecord,
}

impl Plan {
    /// `by` changes it, and one output cannot hold both kinds of line.
    pub fn shape(&self) -> Shape {
        self.spec.gadget.shape_with(&self.params)
    }

    /// Whether the Trace itself gives this parameter, and not only the GadgetConfig.
    pub fn sets(&self, key: &str) -> bool {
        let mut typed = self.record.spec.parameters.iter().flatten().chain(&self.record.parameters);
        typed.any(|(typed, _)| self.spec.gadget.parameter_key(typed) == key)
    }

    /// Whether the tracer would be given the same settings.
    pub fn traces_like(&self, other: &Self) -> bool {
        self.spec.selector == other.spec.selector
            && self.params == other.params
            && self.output_bytes == other.output_bytes
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.traces_like(other) && self.record == other.record && self.spec.duration == other.spec.duration
    }

    /// The run's length, if it is the GadgetConfig that sets it.
    pub fn imposed_duration(&self) -> Option<Duration> {
        self.spec.duration.filter(|_| self.record.spec.duration.is_none())
    }
}
