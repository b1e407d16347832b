//! Specs as people type them.

use std::time::Duration;

use serde_json::{Value, json};
use tracelet_core::api::{LAST_APPLIED_ANNOTATION, Stored, Trace};
use tracelet_core::config::Config;
use tracelet_core::gadgets::OutputMode;
use tracelet_core::spec::ValidSpec;

use super::world::merge;

fn trace(namespace: &str, spec: Value) -> Value {
    let mut object = json!({"metadata": {"namespace": namespace, "name": "web"}, "spec": spec});
    object["spec"].as_object_mut().unwrap().entry("gadget").or_insert("execsnoop".into());
    object
}

fn check(object: Value) -> Result<ValidSpec, String> {
    let Stored::<Trace>(trace) = serde_json::from_value(object).unwrap();
    ValidSpec::new(&trace, &Config::defaults("gadget"))
}

#[track_caller]
fn assert_refused(namespace: &str, spec: Value, cause: &str) {
    let error = check(trace(namespace, spec)).err().expect("the spec was accepted");
    assert!(error.contains(cause), "{error}");
}

#[test]
fn letter_case_and_spaces_give_the_clean_result() {
    let valid = check(trace(
        "gadget",
        json!({
            "gadget": " Process-Collector ",
            "runMode": "auto",
            "duration": 90,
            "parameters": {" Show-Threads": true},
            "filter": {
                "namespace": " shop, bank ,",
                "podName": "web ",
                "labels": {" app": "Web "},
                "labelExpressions": [{"key": "tier", "operator": "notin", "values": ["db"]}],
            },
        }),
    ))
    .unwrap();
    assert_eq!((valid.gadget.name, valid.auto, valid.output_mode), ("process-collector", true, OutputMode::Status));
    assert_eq!(valid.duration, Some(Duration::from_secs(90)));
    assert_eq!(json!(valid.parameters(&Default::default()).unwrap()), json!({"show-threads": "true"}));
    assert_eq!(valid.selector.namespaces, ["shop", "bank"]);
    assert_eq!(valid.selector.pod_name.as_deref(), Some("web"));
    assert_eq!(json!(valid.selector.labels), json!({"app": "Web"}));
    assert_eq!(valid.warnings, [""; 0]);
}

#[test]
fn empty_strings_and_maps_mean_any() {
    let spec = json!({"parameters": {}, "filter": {"namespace": "", "podname": "", "labels": {}}});
    assert_eq!(check(trace("gadget", spec)).unwrap().selector, Default::default());
}

#[test]
fn a_filter_never_widens_by_losing_a_part() {
    for (filter, cause) in [
        (json!({"Podname": "web"}), r#"unknown field "Podname" in filter; did you mean "podname"?"#),
        (json!({"podname": null}), "filter.podname has no value"),
        (json!({"labels": null}), "filter.labels has no value"),
        (json!({"labels": {"app": null}}), r#"label "app" in filter.labels has no value"#),
        (json!({"containerName": " "}), "filter.containerName has no value"),
        (json!({"namespace": " , "}), "filter.namespace has no value"),
        (json!({"podname": "a", "podName": "b"}), "differ"),
        (json!({"workload": {"kind": "Job"}}), "filter.workload.name has no value"),
        (json!({"workload": {"kind": "Job", "name": "a", "namespace": "b"}}), "unknown field \"namespace\""),
        (json!({"labelExpressions": [{"key": "a", "operator": "NotIn"}]}), "needs values"),
        (json!({"labelExpressions": [{"key": "a", "operator": "Exists", "values": ["b"]}]}), "takes no values"),
        (json!({"labelExpressions": [{"key": "a", "operator": "="}]}), "is not In, NotIn"),
        (json!({"labels": ["app=web"]}), "spec.filter has the wrong type"),
        (json!("app=web"), "spec.filter has the wrong type"),
    ] {
        assert_refused("gadget", json!({"filter": filter}), cause);
    }
    assert_refused("gadget", json!({"filters": {"podname": "web"}}), r#"did you mean "filter"?"#);
}

#[test]
fn a_null_that_kubectl_apply_dropped_is_refused_until_it_has_a_value() {
    let applied = json!({"spec": {"filter": {"podname": null}}}).to_string();
    let mut object = trace("gadget", json!({"filter": {}}));
    object["metadata"]["annotations"] = json!({LAST_APPLIED_ANNOTATION: applied});
    assert!(check(object.clone()).err().unwrap().starts_with("filter.podname has no value"));
    merge(&mut object, json!({"spec": {"filter": {"podname": "web"}}}));
    assert!(check(object).is_ok());
}

#[test]
fn a_name_that_no_pod_can_have_is_pointed_out() {
    let valid = check(trace("gadget", json!({"filter": {"podname": "web-*"}}))).unwrap();
    assert!(valid.warnings[0].starts_with(r#""web-*" in the filter can match nothing"#));
}

#[test]
fn each_input_has_a_limit() {
    let map = |count| (0..count).map(|n| (format!("k{n}"), json!("v"))).collect::<Value>();
    for spec in [
        json!({"filter": {"labels": map(65)}}),
        json!({"filter": {"namespace": "a,".repeat(257)}}),
        json!({"filter": {"podname": "a".repeat(318)}}),
        json!({"parameters": map(33)}),
        json!({"parameters": {"key": "v".repeat(9000)}}),
        json!({"nodeSelector": map(65)}),
        json!({"output": "a".repeat(513)}),
    ] {
        assert_refused("gadget", spec, "is over the limit of");
    }
    assert!(check(trace("gadget", json!({"gadget": "x".repeat(1 << 20)}))).err().unwrap().len() < 300);
}

#[test]
fn modes_that_the_gadget_lacks_have_the_documented_messages() {
    assert_refused("gadget", json!({"runMode": "Often"}), r#"Unsupported RunMode "Often" for gadget "execsnoop""#);
    let message = r#"Unsupported OutputMode "ExternalResource" for gadget "execsnoop""#;
    assert_refused("gadget", json!({"outputMode": "ExternalResource"}), message);
}

#[test]
fn every_gadget_is_confined_to_a_tenants_namespace_or_refused() {
    for gadget in tracelet_core::gadgets::all() {
        for mode in gadget.output_modes {
            let spec = json!({"gadget": gadget.name, "outputMode": mode.to_string()});
            match check(trace("shop", spec.clone())) {
                Ok(valid) => {
                    assert_eq!(valid.selector.namespaces, ["shop"]);
                    assert!(*mode != OutputMode::File && valid.tenant.is_some());
                }
                Err(error) => assert!(error.ends_with("is not an admin namespace"), "{error}"),
            }
            let mut prying = spec;
            prying["filter"] = json!({"namespace": "shop,bank"});
            assert_refused("shop", prying, "is not an admin namespace");
        }
    }
}

#[test]
fn the_broken_samples_that_were_once_published_each_name_their_fault() {
    let params = |spec| check(trace("gadget", spec)).and_then(|valid| valid.params(&Default::default()));
    let sockets = params(json!({"gadget": "socket-collector", "parameters": {"proto": "tcp"}})).unwrap();
    assert!(sockets.warnings()[0].ends_with(r#"did you mean "protocol"?"#));
    for (spec, error) in [
        (json!({"gadget": "ebpftop", "parameters": {"sort_by": "all"}}), r#""all" are not valid for "sort_by""#),
        (json!({"gadget": "fsslower"}), "missing parameters"),
        (
            json!({"gadget": "traceloop", "outputMode": "ExternalResource"}),
            r#"Unsupported OutputMode "ExternalResource" for gadget "traceloop""#,
        ),
    ] {
        assert_eq!(params(spec).unwrap_err(), error);
    }
}
