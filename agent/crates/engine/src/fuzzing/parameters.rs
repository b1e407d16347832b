//! A manifest with any values is served as far as it asks and no further, or refused in one plain line.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tracelet_core::api::{GadgetConfig, Stored, Trace, TraceSpec, labels};
use tracelet_core::config::Config;
use tracelet_core::gadgets;
use tracelet_core::gadgets::{Gadget, OutputMode};
use tracelet_core::spec::{ValidSpec, file_path};
use tracelet_core::units::{format_duration, parse_duration};

use super::{assert_plain, input, pick, spelled};

const ADMIN: &str = "gadget";
const TENANT: &str = "shop";

/// Where a value goes: in a Trace's spec, and in a GadgetConfig's. A `*` is a key that the input chooses.
const PLACES: &[(&str, &str)] = &[
    ("*", "*"),
    ("parameters.*", "defaultParameters.*"),
    ("filter.*", "limits.*"),
    ("filter.labels.*", "defaultParameters.filetop.*"),
    ("filter.workload.*", "limits.ringBufferBytes"),
    ("filter.labelExpressions", "adminNamespaces"),
    ("outputMode", "limits.maxDuration"),
    ("output", "limits.statusOutputBytes"),
    ("duration", "disabledGadgets"),
];

static GADGETS: LazyLock<Vec<&Gadget>> = LazyLock::new(|| gadgets::all().collect());

/// The place, the form of the value, a key, and the value's text.
type Edit<'a> = (u8, u8, u8, &'a [u8]);

fn words(gadget: &Gadget) -> Vec<&'static str> {
    let common = "namespace podname podName containerName labels workload kind name tracesPerNode excludedKinds \
        File Stream ExternalResource Auto NotIn Exists true shop ../ Mi 1.5m 65536 openat SIGTERM execsnoop \
        == != >= ^= !~ | , 10.0.0.0/8 ENOENT --password enforcedParameters";
    let own = gadget.all_parameters().map(|parameter| parameter.key).chain(gadget.fields.iter().map(|field| field.key));
    own.chain(TraceSpec::FIELDS.iter().copied()).chain(common.split_whitespace()).collect()
}

/// Reads `data` as edits to a Trace and a GadgetConfig.
pub fn check(data: &[u8]) {
    let Some((choice, is_admin, edits)) = input::<(u8, bool, Vec<Edit<'_>>)>(data) else { return };
    let gadget = pick(&GADGETS, choice);
    let words = words(gadget);
    let (mut trace, mut config) = (json!({"gadget": gadget.name}), json!({}));
    for (place, form, key, text) in edits {
        let (key, text, (in_trace, in_config)) = (spelled(&[key], &words), spelled(text, &words), pick(PLACES, place));
        check_text(gadget, &text);
        let value = match form % 8 {
            0 => Value::Null,
            1 => serde_json::from_str(&text).unwrap_or(json!({})),
            2 => json!([text]),
            3 => json!([{"key": key, "operator": text, "values": [key]}]),
            _ => json!(text),
        };
        set(&mut trace, in_trace, &key, value.clone());
        set(&mut config, in_config, &key, value);
    }
    check_trace(&trace, if is_admin { ADMIN } else { TENANT });
    let Stored::<GadgetConfig>(config) = serde_json::from_value(json!({"metadata": {}, "spec": config})).unwrap();
    Config::from_spec(&config.spec, ADMIN).err().iter().for_each(|refusal| assert_plain(refusal));
}

fn set(mut object: &mut Value, place: &str, chosen_key: &str, value: Value) {
    for key in place.split('.') {
        if !object.is_object() {
            *object = json!({});
        }
        object = &mut object[if key == "*" { chosen_key } else { key }];
    }
    *object = value;
}

/// What is accepted has a normal form, which means the same when it is read again.
fn check_text(gadget: &Gadget, text: &str) {
    for parameter in gadget.parameters {
        match parameter.accept(text) {
            Ok(normal) => assert_eq!(parameter.accept(&normal), Ok(normal)),
            Err(refusal) => assert_plain(&refusal),
        }
    }
    if let Ok(duration) = parse_duration(text) {
        assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
    }
    assert_ne!(labels::parse(text), Ok(labels::Labels::default()));
}

fn check_trace(spec: &Value, namespace: &str) {
    let object = json!({"metadata": {"name": "t", "namespace": namespace}, "spec": spec});
    let Stored::<Trace>(trace) = serde_json::from_value(object).unwrap();
    let valid = match ValidSpec::new(&trace, &Config::defaults(ADMIN)) {
        Ok(valid) => valid,
        Err(refusal) => return assert_plain(&refusal),
    };
    match valid.params(&Default::default()) {
        Ok(params) => valid.warnings.iter().chain(params.warnings()).for_each(|warning| assert_plain(warning)),
        Err(refusal) => assert_plain(&refusal),
    }
    let selector = &valid.selector;
    for (key, value) in spec["filter"].as_object().into_iter().flatten() {
        let narrows = match key.as_str() {
            "namespace" => !selector.namespaces.is_empty(),
            "podname" | "podName" => selector.pod_name.is_some(),
            "containerName" => selector.container_name.is_some(),
            "labels" => Some(selector.labels.len()) == value.as_object().map(|labels| labels.len()),
            "labelExpressions" => Some(selector.label_expressions.len()) == value.as_array().map(Vec::len),
            "workload" => selector.workload.is_some(),
            _ => false,
        };
        assert!(narrows || value == "", "filter.{key} is ignored in {spec}");
    }
    if namespace == TENANT {
        assert!(selector.namespaces == [TENANT] && valid.output_mode != OutputMode::File);
    }
    if let Ok(path) = file_path(Path::new("/logs"), namespace, "t", valid.output.as_deref()) {
        assert!(path.starts_with(format!("/logs/{namespace}")) && path.iter().all(|part| part != ".."));
    }
}
