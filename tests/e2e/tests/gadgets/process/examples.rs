use std::fs;

use tracelet_e2e::{TEMPORARY_LABEL, Trace, Value, any_node, checkout, json, kubectl, merge, unique};

#[test]
fn every_gadget_has_an_example_and_every_example_is_valid() {
    let folder = checkout().join("deploy/examples");
    let reference = fs::read_to_string(checkout().join("docs/reference/gadgets.md")).unwrap();
    let gadgets: Vec<&str> = reference.lines().filter_map(|line| line.strip_prefix("## ")).collect();
    assert!(gadgets.contains(&"execsnoop"));
    for gadget in gadgets {
        assert!(folder.join(format!("{gadget}.yaml")).exists(), "{gadget} has no example");
    }
    kubectl(&["apply", "--dry-run=server", "--validate=strict", "-f", folder.to_str().unwrap()]);

    for file in fs::read_dir(folder).unwrap() {
        let documents: Vec<Value> =
            serde_saphyr::from_multiple(&fs::read_to_string(file.unwrap().path()).unwrap()).unwrap();
        for mut example in documents.into_iter().filter(|document| document["kind"] == "Trace") {
            // The agent judges each, but none starts: they would trace the other tests' pods.
            merge(
                &mut example["metadata"],
                json!({"name": unique("example"), "annotations": null, "labels": {TEMPORARY_LABEL: "true"}}),
            );
            merge(&mut example["spec"], json!({"runMode": "Manual"}));
            if example["spec"]["node"].is_string() {
                example["spec"]["node"] = json!(any_node().name);
            }
            let gadget = example["spec"]["gadget"].as_str().unwrap();
            let trace = Trace::of(gadget).metadata(example["metadata"].clone()).spec(example["spec"].clone()).create();
            let validity =
                |status: &Value| status["conditions"].as_array()?.iter().find(|c| c["type"] == "Valid").cloned();
            let status = trace.wait_for("a verdict", |status| validity(status).is_some());
            assert_eq!(validity(&status).unwrap()["status"], "True", "{gadget}: {status:#}");
            assert!(!status["operationWarning"].to_string().contains("Unknown parameter"), "{gadget}: {status:#}");
        }
    }
}
