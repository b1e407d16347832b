//! What a Trace asks for, and what its open run may still do, under the current GadgetConfig.

use kube::ResourceExt;
use tracelet_core::api::{OUTPUT_BYTES_ANNOTATION, PARENT_LABEL, Parameters, RunRecord, Trace, TraceSpec};
use tracelet_core::config::{Config, MIN_OUTPUT_BYTES};
use tracelet_core::gadgets::{Catalogue, OutputMode};
use tracelet_core::lifecycle::surviving_overrides;
use tracelet_core::parameters::Params;
use tracelet_core::spec::ValidSpec;

use super::local::LocalState;
use super::plan::Plan;

/// A valid spec, beside the form in which `status.run` would record it.
#[derive(Clone)]
pub struct Candidate {
    pub spec: ValidSpec,
    typed: TraceSpec,
}

impl Candidate {
    pub fn plan(&self, overrides: Parameters, trace: &Trace, config: &Config) -> Result<Plan, String> {
        let share = trace.annotations().get(OUTPUT_BYTES_ANNOTATION);
        let share = share.and_then(|bytes| bytes.trim().parse().ok()).unwrap_or(usize::MAX);
        let params: Params = self.spec.params(&overrides)?;
        // Nothing merges the files of a cluster-wide Trace.
        let is_part: bool = trace.labels().contains_key(PARENT_LABEL) && self.spec.output_mode != OutputMode::File;
        Ok(Plan {
            params: if is_part { params.for_part() } else { params },
            spec: self.spec.clone(),
            output_bytes: share.max(MIN_OUTPUT_BYTES).min(config.output_cap(self.spec.gadget.shape)),
            ring_bytes: config.ring_buffer_bytes,
            traces_per_node: config.traces_per_node,
            traces_per_namespace: config.traces_per_namespace,
            record: RunRecord { spec: self.typed.clone(), parameters: overrides, gaps: 0 },
        })
    }
}

/// Why a run that is open cannot go on.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// It was begun on the node of this name.
    Moved(String),
    /// The Trace now asks for something that needs a new run.
    Superseded,
    /// The GadgetConfig or its CustomGadget no longer allows it.
    Forbidden(String),
}

pub struct Assessment {
    /// The spec as it stands.
    pub wanted: Result<Candidate, String>,
    /// What is wrong with the spec, its parameters included.
    pub error: Option<String>,
    pub warnings: Vec<String>,
    /// While the status says `Started`: the settings that the run should have.
    pub run: Option<Result<Plan, Obstacle>>,
    /// A workload kind that discovery has not confirmed.
    pub unresolved_kind: Option<String>,
}

pub fn assess(trace: &Trace, config: &Config, catalogue: &Catalogue, local: &LocalState) -> Assessment {
    let mut unresolved_kind = None;
    let wanted = ValidSpec::among(trace, config, catalogue).and_then(|spec| {
        let mut candidate = Candidate { typed: spec.recorded(&trace.spec), spec };
        canonicalise_kind(&mut candidate, local).inspect_err(|_| {
            unresolved_kind = candidate.spec.selector.workload.as_ref().map(|workload| workload.kind.clone());
        })?;
        Ok(candidate)
    });
    let edited = wanted.as_ref().map_err(String::clone).and_then(|wanted| {
        let plan = wanted.plan(surviving_overrides(&local.desired.status, &trace.spec), trace, config)?;
        match &local.refused_edit {
            Some((refused, error)) if local.is_open() && refused.traces_like(&plan) => Err(error.clone()),
            _ => Ok(plan),
        }
    });
    let warnings = match (&edited, &wanted) {
        (Ok(plan), _) => [&plan.spec.warnings, plan.params.warnings()].concat(),
        (_, Ok(wanted)) => wanted.spec.warnings.clone(),
        _ => Vec::new(),
    };
    let error = edited.as_ref().err().cloned();
    let run = local.is_open().then(|| open_run(trace, config, catalogue, local, edited.ok()));
    Assessment { wanted, error, warnings, run, unresolved_kind }
}

fn canonicalise_kind(candidate: &mut Candidate, local: &LocalState) -> Result<(), String> {
    let typed = candidate.typed.filter.as_mut().and_then(|filter| filter.workload.as_mut());
    let (Some(selected), Some(typed)) = (&mut candidate.spec.selector.workload, typed) else {
        return Ok(());
    };
    selected.kind = match &local.kind {
        Some((asked, answer)) if *asked == selected.kind => answer.clone()?,
        _ => return Err("filter.workload.kind is being looked up".into()),
    };
    typed.kind.clone_from(&selected.kind);
    Ok(())
}

fn open_run(
    trace: &Trace,
    config: &Config,
    catalogue: &Catalogue,
    local: &LocalState,
    edited: Option<Plan>,
) -> Result<Plan, Obstacle> {
    let record = local.desired.status.run.clone().unwrap_or_default();
    if record.spec.node != trace.spec.node {
        return Err(Obstacle::Moved(record.spec.node));
    }
    let last_good = ValidSpec::of_run(&record.spec, trace, config, catalogue)
        .and_then(|spec| Candidate { spec, typed: record.spec.clone() }.plan(record.parameters.clone(), trace, config));
    // After a restart, only the record says what the run was begun as.
    let begun_as = match (&local.running, &last_good) {
        (Some(running), _) => running.plan.clone(),
        (None, Ok(plan)) => plan.clone(),
        (None, Err(error)) => return Err(Obstacle::Forbidden(error.clone())),
    };
    let mut plan = edited.map_or(last_good, Ok).map_err(Obstacle::Forbidden)?;
    if plan.spec.tenant != begun_as.spec.tenant {
        return Err(Obstacle::Forbidden("The GadgetConfig changed what this namespace may see".into()));
    }
    if !begun_as.spec.can_become(&plan.spec) || begun_as.shape() != plan.shape() {
        return Err(Obstacle::Superseded);
    }
    plan.record.gaps = record.gaps;
    Ok(plan)
}
