//! Checking a Trace's spec against the gadget, the GadgetConfig and the Trace's namespace.
//!
//! The node's controller and the coordinator share it.

mod file;
mod naming;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

pub use file::file_path;
use kube::ResourceExt;
pub use naming::{MAX_STEM_BYTES, Naming};
use serde::Deserialize;

use crate::api::{Filter, LAST_APPLIED_ANNOTATION, NULL_FILTER_MARK, Parameters, Trace, TraceSpec};
use crate::config::Config;
use crate::containers::Selector;
use crate::declaration::Outline;
use crate::gadgets::{Catalogue, Gadget, HOST, Operation, OutputMode, Scope, effective_parameters, enforce};
use crate::messages::{at_most, quoted, refuse_unknown};
use crate::parameters::Params;
use crate::units::{format_duration, parse_duration};

/// File mode writes below this folder, which the agent's pod shares with the node.
pub const FILE_ROOT: &str = "/var/log/tracelet";
const MAX_NODE_LABELS: usize = 64;
const MAX_OUTPUT_NAME_BYTES: usize = 512;

/// A spec that can be served. Its parameters are checked apart, by [`ValidSpec::params`], because
/// an operation's annotations may add to them.
#[derive(Clone)]
pub struct ValidSpec {
    /// The gadget that it names.
    pub gadget: &'static Gadget,
    /// `runMode: Auto`.
    pub auto: bool,
    /// Where results go.
    pub output_mode: OutputMode,
    /// `spec.output`, which names the file or the object.
    pub output: Option<String>,
    /// For a tenant, confined to its namespace.
    pub selector: Selector,
    /// The Trace's namespace, unless that is an admin namespace.
    pub tenant: Option<String>,
    /// `spec.duration`, else the configured maximum.
    pub duration: Option<Duration>,
    /// Parts of the spec that have no effect, or can match nothing.
    pub warnings: Vec<String>,
    /// The GadgetConfig's parameters for this gadget.
    defaults: Option<BTreeMap<String, String>>,
    enforced: BTreeMap<String, String>,
    given: Option<Parameters>,
}

impl ValidSpec {
    /// The error is the text for `status.operationError`.
    pub fn new(trace: &Trace, config: &Config) -> Result<Self, String> {
        Self::among(trace, config, &Catalogue::default())
    }

    /// The same for a Trace that may name one of the `catalogue`'s gadgets.
    pub fn among(trace: &Trace, config: &Config, catalogue: &Catalogue) -> Result<Self, String> {
        let mut valid = Self::check(&trace.spec, trace, config, catalogue)?;
        // `kubectl apply` drops nulls before the API server sees them, but records them here.
        let applied: Option<Option<Filter>> = last_applied_filter(trace);
        if let Some(Some(applied)) = &applied {
            applied.refuse_nulls_missing_from(trace.spec.filter.as_ref())?;
        }
        if trace.spec.filter.is_none() && (applied == Some(None) || trace.annotations().contains_key(NULL_FILTER_MARK))
        {
            valid.warnings.push("filter has no value, so every container is traced; check the lines below it".into());
        }
        Ok(valid)
    }

    /// Checks `spec` as if it were the spec of `trace`.
    pub fn of(spec: &TraceSpec, trace: &Trace, config: &Config) -> Result<Self, String> {
        Self::check(spec, trace, config, &Catalogue::default())
    }

    /// Whether the run that `status.run.spec` describes may go on.
    pub fn of_run(recorded: &TraceSpec, trace: &Trace, config: &Config, catalogue: &Catalogue) -> Result<Self, String> {
        let mut spec: TraceSpec = recorded.clone();
        let Some(Outline { name, digest, .. }) = Outline::take_from(&mut spec) else {
            return Self::check(&spec, trace, config, catalogue);
        };
        if !catalogue.entries.contains_key(&name) {
            return Err(format!("CustomGadget {} was deleted", quoted(&name)));
        }
        let valid: Self = Self::check(&spec, trace, config, catalogue)?;
        let is_same: bool = valid.gadget.digest() == Some(&digest);
        is_same.then_some(valid).ok_or_else(|| format!("The probes of CustomGadget {} were edited", quoted(&name)))
    }

    /// That run as it was begun, whatever is allowed now.
    pub fn of_past_run(recorded: &TraceSpec, trace: &Trace) -> Result<Self, String> {
        let declared = Outline::take_from(&mut recorded.clone()).map(Gadget::outlined).transpose()?;
        let lenient = Config::defaults(&trace.namespace().unwrap_or_default());
        Self::of_run(recorded, trace, &lenient, &declared.map(Catalogue::with).unwrap_or_default())
    }

    /// `spec`, from which it was made, as `status.run` holds it.
    pub fn recorded(&self, spec: &TraceSpec) -> TraceSpec {
        let mut recorded: TraceSpec = spec.clone();
        self.gadget.declared.inspect(|declared| declared.outline.record_in(&mut recorded));
        recorded
    }

    fn check(spec: &TraceSpec, trace: &Trace, config: &Config, catalogue: &Catalogue) -> Result<Self, String> {
        refuse_unknown("spec", &spec.unknown, TraceSpec::FIELDS)?;
        let namespace = trace.namespace().unwrap_or_default();
        let gadget = catalogue.find(&spec.gadget, Some(namespace.as_str()).filter(|own| !config.is_admin(own)))?;
        let auto = is_auto(gadget, &spec.run_mode)?;
        let output_mode = output_mode(gadget, &spec.output_mode)?;
        if config.disabled_gadgets.contains(gadget.name) {
            return Err(format!("Gadget {:?} is disabled by the GadgetConfig", gadget.name));
        }
        at_most("nodeSelector", spec.node_selector.len(), MAX_NODE_LABELS)?;
        at_most("bytes in output", spec.output.len(), MAX_OUTPUT_NAME_BYTES)?;
        if spec.ttl_seconds_after_finished.is_some_and(i64::is_negative) {
            return Err("ttlSecondsAfterFinished is negative".into());
        }
        let selector = spec.filter.as_ref().map(Filter::selector).transpose()?.unwrap_or_default();
        let mut valid = Self {
            gadget,
            auto,
            output_mode,
            output: Some(spec.output.trim().to_owned()).filter(|name| !name.is_empty()),
            warnings: remarks(gadget, spec, &selector),
            selector,
            tenant: None,
            duration: duration(spec, config)?,
            defaults: config.default_parameters.get(gadget.name).cloned(),
            enforced: config.enforced_parameters(gadget),
            given: spec.parameters.clone(),
        };
        effective_parameters(gadget, None, valid.given.as_ref(), &[])?;
        if !config.is_admin(&namespace) {
            valid.confine_to(&namespace)?;
        }
        let output = valid.output.as_deref();
        match output_mode {
            OutputMode::File => drop(file_path(Path::new(FILE_ROOT), &namespace, &trace.name_any(), output)?),
            OutputMode::ExternalResource => {
                Naming::new(output, &namespace, valid.tenant.is_some())?;
            }
            OutputMode::Status | OutputMode::Stream => {}
        }
        Ok(valid)
    }

    /// The spec's parameters with those of an operation on top, as text.
    pub fn parameters(&self, overrides: &Parameters) -> Result<Option<BTreeMap<String, String>>, String> {
        let mut effective =
            effective_parameters(self.gadget, self.defaults.as_ref(), self.given.as_ref(), &[overrides])?;
        enforce(self.gadget, &self.enforced, &mut effective).map(|_| effective)
    }

    /// The gadget's reading of [`ValidSpec::parameters`].
    pub fn params(&self, overrides: &Parameters) -> Result<Params, String> {
        self.params_of_operation(overrides, &Parameters::new())
    }

    /// For an operation on a run that `start` gave `overrides` to.
    pub fn params_of_operation(&self, overrides: &Parameters, own: &Parameters) -> Result<Params, String> {
        let mut effective =
            effective_parameters(self.gadget, self.defaults.as_ref(), self.given.as_ref(), &[overrides, own])?;
        let overridden: Vec<String> = enforce(self.gadget, &self.enforced, &mut effective)?;
        let mut params: Params = self.gadget.parse_parameters(effective.as_ref())?;
        for key in overridden {
            params.warn(format!("The GadgetConfig enforces another value of parameter {key:?}"));
        }
        if let Some(namespace) = self.tenant.as_ref().filter(|_| self.gadget.takes(HOST) && params.flag(HOST)) {
            let typed = effective_parameters(self.gadget, None, self.given.as_ref(), &[overrides, own])?;
            if typed.is_some_and(|typed| typed.contains_key(HOST)) {
                return Err(format!("Parameter {HOST:?} sees the node, and {namespace:?} is not an admin namespace"));
            }
            // What the GadgetConfig sets for all Traces must not fail a tenant's.
            params.set(HOST, "false");
        }
        Ok(params)
    }

    /// The operation of this name, if the gadget has it.
    pub fn operation(&self, name: &str) -> Result<Operation, String> {
        name.parse()
            .ok()
            .filter(|operation| self.gadget.operations.contains(operation))
            .ok_or_else(|| format!("Unsupported operation {} for gadget {:?}", quoted(name), self.gadget.name))
    }

    /// What `runMode: Auto` does.
    pub fn first_operation(&self) -> Operation {
        self.gadget.first_operation()
    }

    /// Whether a run begun under `self` can go on under `edited`.
    pub fn can_become(&self, edited: &Self) -> bool {
        let named = matches!(self.output_mode, OutputMode::File);
        (self.gadget.name, self.gadget.digest()) == (edited.gadget.name, edited.gadget.digest())
            && self.output_mode == edited.output_mode
            && self.tenant == edited.tenant
            && (!named || self.output == edited.output)
    }

    fn confine_to(&mut self, namespace: &str) -> Result<(), String> {
        let refusal = |what: String| Err(format!("{what}, and {namespace:?} is not an admin namespace"));
        if matches!(self.gadget.scope, Scope::Node | Scope::Cluster) {
            return refusal(format!("Gadget {:?} sees beyond one namespace", self.gadget.name));
        }
        if self.output_mode == OutputMode::File {
            return refusal("OutputMode \"File\" writes to the node".into());
        }
        if let Some(other) = self.selector.namespaces.iter().find(|name| *name != namespace) {
            return refusal(format!("filter.namespace names another namespace, {}", quoted(other)));
        }
        self.selector.namespaces = vec![namespace.to_owned()];
        self.tenant = Some(namespace.to_owned());
        Ok(())
    }
}

fn is_auto(gadget: &Gadget, typed: &str) -> Result<bool, String> {
    match typed.trim().to_lowercase().as_str() {
        "" | "manual" => Ok(false),
        "auto" => Ok(true),
        _ => Err(format!("Unsupported RunMode {} for gadget {:?}", quoted(typed), gadget.name)),
    }
}

fn output_mode(gadget: &Gadget, typed: &str) -> Result<OutputMode, String> {
    let name = if typed.trim().is_empty() { "Status" } else { typed.trim() };
    let mut offered = gadget.output_modes.iter().copied();
    offered
        .find(|mode| mode.to_string().eq_ignore_ascii_case(name))
        .ok_or_else(|| format!("Unsupported OutputMode {} for gadget {:?}", quoted(typed), gadget.name))
}

fn duration(spec: &TraceSpec, config: &Config) -> Result<Option<Duration>, String> {
    let Some(typed) = &spec.duration else {
        return Ok(config.max_duration);
    };
    let duration = parse_duration(&typed.0).map_err(|cause| format!("duration {cause}"))?;
    match config.max_duration {
        Some(limit) if duration > limit => Err(format!(
            "duration {} is over the GadgetConfig's maxDuration of {}",
            quoted(&typed.0),
            format_duration(limit)
        )),
        _ => Ok(Some(duration)),
    }
}

fn remarks(gadget: &Gadget, spec: &TraceSpec, selector: &Selector) -> Vec<String> {
    let mut remarks = Vec::new();
    if matches!(gadget.scope, Scope::Node | Scope::Cluster) && *selector != Selector::default() {
        remarks.push(format!("Gadget {:?} ignores the filter", gadget.name));
    }
    if !spec.node.is_empty() && !spec.node_selector.is_empty() {
        remarks.push("nodeSelector has no effect beside node".into());
    }
    let in_a_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    let mut names = selector.namespaces.iter().chain(&selector.pod_name).chain(&selector.container_name);
    if let Some(name) = names.find(|name| !name.chars().all(in_a_name)) {
        remarks.push(format!(
            "{} in the filter can match nothing: names are exact, in lower case, without wildcards",
            quoted(name)
        ));
    }
    remarks
}

/// `Some(None)` for one that is null.
fn last_applied_filter(trace: &Trace) -> Option<Option<Filter>> {
    let manifest: serde_json::Value = serde_json::from_str(trace.annotations().get(LAST_APPLIED_ANNOTATION)?).ok()?;
    Option::deserialize(manifest.pointer("/spec/filter")?).ok()
}
