use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::config::Config;
use crate::spec::ValidSpec;

/// Objects as version 0.1 stored them. Never edit these: add new ones when the format grows.
const STORED_TRACES: &str = include_str!("fixtures/traces-0.1.json");
const STORED_CONFIG: &str = include_str!("fixtures/gadgetconfig-0.1.json");

fn read<K>(object: &Value) -> K
where
    Stored<K>: DeserializeOwned,
{
    serde_json::from_str::<Stored<K>>(&object.to_string()).unwrap().0
}

#[test]
fn traces_stored_by_an_earlier_version_load_whole() {
    let config = Config::defaults("gadget");
    for object in serde_json::from_str::<Vec<Value>>(STORED_TRACES).unwrap() {
        let trace: Trace = read(&object);
        assert_eq!(json!(trace), object);
        let status = trace.status.clone().unwrap();
        assert_eq!(trace.accepted_operation().unwrap().count, status.acknowledged());
        let run = status.run.unwrap();
        ValidSpec::of(&run.spec, &trace, &config).unwrap().params(&run.parameters).unwrap();
    }
}

#[test]
fn a_config_stored_by_an_earlier_version_loads_whole() {
    let object = serde_json::from_str(STORED_CONFIG).unwrap();
    let config: GadgetConfig = read(&object);
    assert_eq!(json!(config), object);
    Config::from_spec(&config.status.unwrap().applied.unwrap(), "gadget").unwrap();
}

#[test]
fn a_malformed_trace_keeps_what_can_be_read() {
    let trace: Trace = read(&json!({
        "metadata": {"name": "odd"},
        "spec": {"node": "a", "gadget": 7},
        "status": {"state": "Dancing", "containers": 2},
    }));
    assert_eq!((trace.spec.node.as_str(), &trace.spec.unknown["gadget"]), ("a", &json!(7)));
    assert_eq!(trace.status, Some(TraceStatus { containers: Some(2), ..TraceStatus::default() }));
}

#[test]
fn a_trace_nested_beyond_the_json_readers_limit_is_read() {
    let deep = format!("{}1{}", r#"{"a":"#.repeat(5000), "}".repeat(5000));
    let object =
        format!(r#"{{"metadata":{{"managedFields":[{{"fieldsV1":{deep}}}]}},"spec":{{"filter":{{"deep":{deep}}}}}}}"#);
    let Stored::<Trace>(trace) = serde_json::from_str(&object).unwrap();
    assert!(trace.spec.filter.unwrap().selector().unwrap_err().contains("deep"));
}

fn annotated(annotations: Value) -> Trace {
    read(&json!({"metadata": {"uid": "new", "annotations": annotations}, "spec": {}}))
}

#[test]
fn a_copy_of_a_trace_does_not_repeat_its_operation() {
    let record = |uid| json!({"count": 1, "name": "start", "uid": uid}).to_string();
    assert!(annotated(json!({ACCEPTED_ANNOTATION: record("new")})).pending_operation().is_some());
    assert!(annotated(json!({ACCEPTED_ANNOTATION: record("old")})).pending_operation().is_none());
}

#[test]
fn oversized_parameter_annotations_fail_the_operation_but_not_its_acceptance() {
    let key = format!("{PARAMETER_ANNOTATION_PREFIX}pid");
    let trace = annotated(json!({OPERATION_ANNOTATION: "start", key: "\n".repeat(200_000)}));
    let operation = trace.next_operation().unwrap();
    assert!(operation.refusal.as_ref().unwrap().contains("over the limit"));
    assert!(trace.metadata_patch(Some(&operation), true).to_string().len() < 1000);
}

#[test]
fn the_named_fields_are_those_of_the_schema() {
    let (_, manifest) = &crd_manifests()[0];
    let definition: Value = serde_saphyr::from_str(manifest).unwrap();
    let schema = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let mut in_schema: Vec<_> = schema["properties"]["spec"]["properties"].as_object().unwrap().keys().collect();
    let mut named = TraceSpec::FIELDS.to_vec();
    in_schema.sort();
    named.sort();
    assert_eq!(in_schema, named);
}
