//! The CustomResourceDefinitions, as they are kept in `crds/`.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::{CONFIG_NAME, CustomGadget, ENFORCED_PARAMETERS, Exporter, GadgetConfig, Trace};

/// Each definition's file name and YAML.
pub fn crd_manifests() -> Vec<(&'static str, String)> {
    let mut config = json!(GadgetConfig::crd());
    config["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] = json!([{
        "rule": format!("self.metadata.name == '{CONFIG_NAME}'"),
        "message": format!("the only GadgetConfig is the one named {CONFIG_NAME}"),
    }]);
    let fields = &mut config["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
    fields[ENFORCED_PARAMETERS] = fields["defaultParameters"].clone();
    fields[ENFORCED_PARAMETERS]["description"] =
        json!("For each gadget, or for \"*\", the parameters that no Trace can override.");
    vec![
        ("traces.yaml", yaml(json!(Trace::crd()))),
        ("gadgetconfigs.yaml", yaml(config)),
        ("customgadgets.yaml", yaml(json!(CustomGadget::crd()))),
        ("exporters.yaml", yaml(json!(Exporter::crd()))),
    ]
}

#[expect(clippy::expect_used, reason = "the input is fixed at build time")]
fn yaml(mut definition: Value) -> String {
    drop_integer_formats(&mut definition);
    let text = serde_saphyr::to_string(&definition).expect("JSON can be written as YAML");
    format!("# Generated from agent/crates/core/src/api by `tracelet generate`.\n{text}")
}

/// The API server answers `uint64` and its kin with a warning on every apply.
fn drop_integer_formats(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            if fields.get("type").is_some_and(|kind| kind == "integer") {
                fields.shift_remove("format");
            }
            fields.values_mut().for_each(drop_integer_formats);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_integer_formats),
        _ => {}
    }
}
