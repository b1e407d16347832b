//! The cluster-scoped objects that only admins write. Each is deleted when its handle is dropped.

use serde_json::{Value, json};

use crate::{Pod, TEMPORARY_LABEL, Trace, TraceBuilder, any_node, api, nodes, unique};

fn create(collection: &str, kind: &str, prefix: &str, spec: Value) -> (String, api::Temporary) {
    let name = unique(prefix);
    let metadata = json!({"name": name, "labels": {TEMPORARY_LABEL: "true"}});
    let object = json!({"apiVersion": "gadget.kinvolk.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec});
    (name, api::temporary(collection, &object))
}

/// A CustomGadget.
pub struct Declared {
    pub name: String,
    pub object: api::Temporary,
}

impl Declared {
    pub fn create(prefix: &str, spec: Value) -> Self {
        let (name, object) = create(api::CUSTOM_GADGETS, "CustomGadget", prefix, spec);
        Self { name, object }
    }

    /// Waits until every node's kernel has its verdict, or the spec itself is refused.
    pub fn status(&self) -> Value {
        let is_judged = |object: &Value| {
            let status = &object["status"];
            status["observedGeneration"] == object["metadata"]["generation"]
                && status["kernels"].as_object().is_none_or(|kernels| kernels.len() == nodes().len())
        };
        api::wait_for(&self.object.0, "the agents' verdicts", is_judged)["status"].clone()
    }

    pub fn edit(&self, spec: Value) -> Value {
        api::patch(&self.object.0, &json!({"spec": spec}));
        self.status()
    }
}

pub struct Exporter {
    pub name: String,
    pub object: api::Temporary,
}

impl Exporter {
    pub fn create(spec: Value) -> Self {
        let (name, object) = create(api::EXPORTERS, "Exporter", "exporter", spec);
        Self { name, object }
    }

    pub fn trace(&self, gadget: &str, pod: &Pod) -> TraceBuilder {
        Trace::of(gadget).on(any_node()).pod(pod).param("export", &self.name)
    }
}
