//! Checking a GadgetConfig's spec, and its defaults.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::api::{ENFORCED_PARAMETERS, GadgetConfigSpec, Limits, Parameters, Scalar};
use crate::gadgets::{self, Gadget, Shape, effective_parameters, enforce, find_gadget, normalised_parameters};
use crate::messages::{at_most, quoted, refuse_unknown};
use crate::units::{parse_bytes, parse_duration};

/// A kernel function takes 38 fentry or fexit programs, and other tools need some too.
pub const MAX_TRACES_PER_NODE: usize = 32;
/// Ring buffers count towards the agent's memory limit.
pub const MAX_RING_BYTES_PER_NODE: u64 = 256 << 20;
/// The lowest cap that `status.output` can be given.
pub const MIN_OUTPUT_BYTES: usize = 4 << 10;
/// Leaves room for the rest of the Trace within etcd's 1.5 MiB.
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const DEFAULT_OUTPUT_BYTES: usize = 256 << 10;
const MIN_RING_BYTES: u64 = 64 << 10;
const MAX_LIST_ITEMS: usize = 1024;
const EVERY_GADGET: &str = "*";

/// A GadgetConfig's spec once it has been checked, with the defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// Gadgets that may not run.
    pub disabled_gadgets: BTreeSet<&'static str>,
    /// Namespaces whose Traces see the whole node.
    pub admin_namespaces: BTreeSet<String>,
    /// By gadget, the parameters of Traces that do not set them. A released struct cannot gain a field, so one more
    /// entry holds what [`Self::enforced_parameters`] gives.
    pub default_parameters: BTreeMap<&'static str, BTreeMap<String, String>>,
    /// The cap on `status.output`.
    pub status_output_bytes: usize,
    /// How many Traces may run at once on a node.
    pub traces_per_node: usize,
    /// How many of those may belong to one tenant namespace.
    pub traces_per_namespace: usize,
    /// The longest that a run may last.
    pub max_duration: Option<Duration>,
    /// The size of each run's ring buffer.
    pub ring_buffer_bytes: u32,
    /// As typed, without surrounding spaces.
    pub excluded_kinds: Vec<String>,
}

impl Config {
    /// `home` is the agent's own namespace.
    pub fn defaults(home: &str) -> Self {
        Self {
            disabled_gadgets: BTreeSet::new(),
            admin_namespaces: [home.to_owned()].into(),
            default_parameters: BTreeMap::new(),
            status_output_bytes: DEFAULT_OUTPUT_BYTES,
            traces_per_node: MAX_TRACES_PER_NODE,
            traces_per_namespace: 8,
            max_duration: None,
            ring_buffer_bytes: DEFAULT_RING_BYTES,
            excluded_kinds: ["Secret", "Event", "Lease", "Trace"].map(String::from).into(),
        }
    }

    /// The defaults spelled out, for a new GadgetConfig to show.
    pub fn default_spec(home: &str) -> GadgetConfigSpec {
        let defaults = Self::defaults(home);
        GadgetConfigSpec {
            disabled_gadgets: Some(Vec::new()),
            admin_namespaces: Some(defaults.admin_namespaces.into_iter().collect()),
            limits: Some(Limits {
                status_output_bytes: Some(format!("{}Ki", defaults.status_output_bytes >> 10).into()),
                traces_per_node: Some(defaults.traces_per_node.to_string().into()),
                traces_per_namespace: Some(defaults.traces_per_namespace.to_string().into()),
                ring_buffer_bytes: Some(format!("{}Mi", defaults.ring_buffer_bytes >> 20).into()),
                ..Limits::default()
            }),
            excluded_kinds: Some(defaults.excluded_kinds),
            ..GadgetConfigSpec::default()
        }
    }

    /// Checks a spec. `home` is the agent's own namespace, and the error names the field at fault.
    pub fn from_spec(spec: &GadgetConfigSpec, home: &str) -> Result<Self, String> {
        const FIELDS: &[&str] = &[
            "disabledGadgets",
            "adminNamespaces",
            "defaultParameters",
            ENFORCED_PARAMETERS,
            "limits",
            "excludedKinds",
        ];
        let mut unknown = spec.unknown.clone();
        unknown.remove(ENFORCED_PARAMETERS);
        refuse_unknown("spec", &unknown, FIELDS)?;
        let mut config = Self::defaults(home);
        if let Some(names) = &spec.disabled_gadgets {
            config.disabled_gadgets =
                list("disabledGadgets", names, |name| find_gadget(name).map(|gadget| gadget.name))?;
        }
        if let Some(names) = &spec.admin_namespaces {
            config.admin_namespaces = list("adminNamespaces", names, namespace_name)?;
        }
        if let Some(kinds) = &spec.excluded_kinds {
            config.excluded_kinds = list("excludedKinds", kinds, kind_name)?;
        }
        for (name, given) in spec.default_parameters.iter().flatten() {
            let context = |cause| format!("defaultParameters of {}: {cause}", quoted(name));
            let gadget = find_gadget(name).map_err(context)?;
            let parameters = normalised_parameters(gadget, given).map_err(context)?;
            gadget.check_some_parameters(&parameters).map_err(context)?;
            config.default_parameters.entry(gadget.name).or_default().extend(parameters);
        }
        // `*` sorts before every name, so a gadget's own entry comes on top of it.
        for (name, given) in spec.enforced_parameters()? {
            let context = |cause| format!("{ENFORCED_PARAMETERS} of {}: {cause}", quoted(&name));
            match name.trim() {
                EVERY_GADGET => config.enforce_everywhere(&given),
                name => find_gadget(name).and_then(|gadget| config.enforce(gadget, &given)),
            }
            .map_err(context)?;
        }
        if let Some(limits) = &spec.limits {
            config.set_limits(limits)?;
        }
        Ok(config)
    }

    /// Each parameter holds for the gadgets that take it.
    fn enforce_everywhere(&mut self, given: &Parameters) -> Result<(), String> {
        if let Some(unknown) = given.keys().find(|key| !gadgets::all().any(|gadget| takes(gadget, key))) {
            let keys = gadgets::all().flat_map(Gadget::all_parameters).map(|parameter| parameter.key);
            let nearest: &str = crate::text::nearest(unknown, keys).unwrap_or_default();
            return Err(format!("Unknown parameter {}; did you mean {nearest:?}?", quoted(unknown)));
        }
        // CustomGadgets come and go, so theirs are chosen as each is run.
        for (key, value) in given {
            let enforced = self.default_parameters.entry(ENFORCED_PARAMETERS).or_default();
            enforced.insert(format!("{EVERY_GADGET}/{key}"), value.0.trim().into());
        }
        gadgets::all().try_for_each(|gadget| {
            let mut own: Parameters = given.clone();
            own.retain(|key, _| takes(gadget, key));
            self.enforce(gadget, &own).map_err(|cause| format!("for {}, {cause}", gadget.name))
        })
    }

    fn enforce(&mut self, gadget: &Gadget, given: &Parameters) -> Result<(), String> {
        let parameters: BTreeMap<String, String> = normalised_parameters(gadget, given)?;
        gadget.check_some_parameters(&parameters)?;
        for (key, value) in parameters {
            let enforced = self.default_parameters.entry(ENFORCED_PARAMETERS).or_default();
            enforced.insert(format!("{}/{key}", gadget.name), value);
        }
        Ok(())
    }

    /// The parameters of `gadget` that no Trace can override.
    pub fn enforced_parameters(&self, gadget: &Gadget) -> BTreeMap<String, String> {
        let name: &str = if gadget.declared.is_some() { EVERY_GADGET } else { gadget.name };
        let own = |(key, value): (&String, &String)| {
            let key: &str = key.strip_prefix(name)?.strip_prefix('/')?;
            (name != EVERY_GADGET || takes(gadget, key)).then(|| (gadget.parameter_key(key).to_owned(), value.clone()))
        };
        self.default_parameters.get(ENFORCED_PARAMETERS).into_iter().flatten().filter_map(own).collect()
    }

    /// What a run's parameters come to, for a reader that has not checked its spec.
    pub fn parameters_of(
        &self,
        gadget: &Gadget,
        spec: Option<&Parameters>,
        overrides: &Parameters,
    ) -> Result<Option<BTreeMap<String, String>>, String> {
        let mut effective = effective_parameters(gadget, self.default_parameters.get(gadget.name), spec, &[overrides])?;
        enforce(gadget, &self.enforced_parameters(gadget), &mut effective).map(|_| effective)
    }

    /// The cap on `status.output`. A flight recording is written once, and one container's needs twice the default.
    pub fn output_cap(&self, shape: Shape) -> usize {
        let is_lowered: bool = self.status_output_bytes < DEFAULT_OUTPUT_BYTES;
        if shape == Shape::Recorder && !is_lowered { MAX_OUTPUT_BYTES as usize } else { self.status_output_bytes }
    }

    fn set_limits(&mut self, limits: &Limits) -> Result<(), String> {
        const FIELDS: &[&str] =
            &["statusOutputBytes", "tracesPerNode", "tracesPerNamespace", "maxDuration", "ringBufferBytes"];
        refuse_unknown("limits", &limits.unknown, FIELDS)?;
        let traces = 0..=MAX_TRACES_PER_NODE as u64;
        if let Some(given) = &limits.status_output_bytes {
            let range = MIN_OUTPUT_BYTES as u64..=MAX_OUTPUT_BYTES;
            self.status_output_bytes = within("statusOutputBytes", given, parse_bytes, range)?;
        }
        if let Some(given) = &limits.traces_per_node {
            self.traces_per_node = within("tracesPerNode", given, count, traces.clone())?;
        }
        if let Some(given) = &limits.traces_per_namespace {
            self.traces_per_namespace = within("tracesPerNamespace", given, count, traces)?;
        }
        if let Some(given) = &limits.max_duration {
            let context = |cause| format!("limits.maxDuration: {cause}");
            self.max_duration = Some(parse_duration(&given.0).map_err(context)?);
        }
        if let Some(given) = &limits.ring_buffer_bytes {
            let range = MIN_RING_BYTES..=MAX_RING_BYTES_PER_NODE;
            self.ring_buffer_bytes = within("ringBufferBytes", given, parse_bytes, range)?;
        }
        let ring = u64::from(self.ring_buffer_bytes);
        if !ring.is_power_of_two() {
            return Err(format!("limits.ringBufferBytes: {ring} is not a power of two, such as 4Mi"));
        }
        if ring * self.traces_per_node as u64 > MAX_RING_BYTES_PER_NODE {
            return Err(format!(
                "limits.tracesPerNode x limits.ringBufferBytes: {} x {ring} is over the limit of {}Mi",
                self.traces_per_node,
                MAX_RING_BYTES_PER_NODE >> 20
            ));
        }
        Ok(())
    }

    /// Whether this namespace's Traces may see other namespaces.
    pub fn is_admin(&self, namespace: &str) -> bool {
        self.admin_namespaces.contains(namespace)
    }
}

/// A gadget's own parameter may have the key of a common one.
fn takes(gadget: &Gadget, key: &str) -> bool {
    match gadgets::COMMON_PARAMETERS.iter().find(|common| common.is_called(key)) {
        Some(common) => gadget.takes(common.key),
        None => gadget.all_parameters().any(|parameter| parameter.is_called(key)),
    }
}

fn list<T, C: FromIterator<T>>(
    field: &str,
    items: &[String],
    check: impl Fn(&str) -> Result<T, String>,
) -> Result<C, String> {
    at_most(field, items.len(), MAX_LIST_ITEMS)?;
    items.iter().map(|item| check(item.trim()).map_err(|cause| format!("{field}: {cause}"))).collect()
}

fn namespace_name(name: &str) -> Result<String, String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if !(1..=63).contains(&name.len()) || !name.chars().all(allowed) {
        return Err(format!("{} is not the name of a namespace (a-z, 0-9 and -)", quoted(name)));
    }
    Ok(name.to_owned())
}

fn kind_name(name: &str) -> Result<String, String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
    if !(1..=317).contains(&name.len()) || !name.chars().all(allowed) {
        return Err(format!("{} is not the name of a kind", quoted(name)));
    }
    Ok(name.to_owned())
}

fn count(text: &str) -> Result<u64, String> {
    text.trim().parse().map_err(|_| format!("{} is not a count", quoted(text)))
}

fn within<T: TryFrom<u64>>(
    field: &str,
    given: &Scalar,
    parse: fn(&str) -> Result<u64, String>,
    range: RangeInclusive<u64>,
) -> Result<T, String> {
    let number = parse(&given.0).map_err(|cause| format!("limits.{field}: {cause}"))?;
    T::try_from(number)
        .ok()
        .filter(|_| range.contains(&number))
        .ok_or_else(|| format!("limits.{field}: {number} is not between {} and {}", range.start(), range.end()))
}

/// The size of a run's ring buffer where nothing else is configured.
pub const DEFAULT_RING_BYTES: u32 = 4 << 20;

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn check(spec: Value) -> Result<Config, String> {
        Config::from_spec(&serde_json::from_value(spec).unwrap(), "home")
    }

    #[test]
    fn the_spelled_out_defaults_are_the_defaults() {
        assert_eq!(check(json!(Config::default_spec("home"))), Ok(Config::defaults("home")));
        assert_eq!(check(json!({"limits": null, "adminNamespaces": null})), Ok(Config::defaults("home")));
    }

    #[test]
    fn a_spec_is_read_as_people_type_it() {
        let config = check(json!({
            "disabledGadgets": [" ExecSnoop"],
            "adminNamespaces": [],
            "defaultParameters": {"Process-Collector": {"show-threads": true}},
            "limits": {"statusOutputBytes": "1Mi", "tracesPerNode": "4", "ringBufferBytes": "64 MiB", "maxDuration": 90},
        }))
        .unwrap();
        assert!(config.disabled_gadgets.contains("execsnoop") && !config.is_admin("home"));
        assert_eq!(config.default_parameters["process-collector"]["show-threads"], "true");
        assert_eq!((config.status_output_bytes, config.ring_buffer_bytes), (1 << 20, 64 << 20));
        assert_eq!(config.max_duration, Some(Duration::from_secs(90)));
    }

    #[test]
    fn a_mistake_is_named() {
        for (spec, cause) in [
            (json!({"disabledGadget": ["dns"]}), r#"did you mean "disabledGadgets"?"#),
            (json!({"disabledGadgets": ["exec"]}), r#"disabledGadgets: Unknown gadget "exec""#),
            (json!({"adminNamespaces": ["*"]}), "is not the name of a namespace"),
            (json!({"excludedKinds": ["Secret, Lease"]}), "is not the name of a kind"),
            (json!({"defaultParameters": {"process-collector": {"show-threads": 7}}}), "show-threads"),
            (json!({"enforcedParameter": {}}), r#"did you mean "enforcedParameters"?"#),
            (json!({"enforcedParameters": {"redact": true}}), "needs a gadget's name"),
            (json!({"enforcedParameters": {"*": {"redcat": true}}}), r#"did you mean "redact"?"#),
            (json!({"enforcedParameters": {"*": {"where": "path^=/"}}}), r#"for execsnoop, "path^=/" is not valid"#),
            (json!({"enforcedParameters": {"dns": {"redact": "("}}}), "not a regular expression"),
            (json!({"limits": {"tracesPerNodes": 1}}), r#"unknown field "tracesPerNodes""#),
            (json!({"limits": {"tracesPerNode": 33}}), "33 is not between 0 and 32"),
            (json!({"limits": {"statusOutputBytes": "2Mi"}}), "is not between 4096 and 1048576"),
            (json!({"limits": {"ringBufferBytes": "4M"}}), "is not a power of two"),
            (json!({"limits": {"ringBufferBytes": "16Mi"}}), "over the limit of 256Mi"),
            (json!({"limits": {"maxDuration": "soon"}}), "is not a duration"),
        ] {
            let error = check(spec).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
