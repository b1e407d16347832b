//! CustomGadgets in a cluster. Some of the tests restart an agent, so they run one at a time.

mod lifecycle;
mod programs;
mod users;

use tracelet_e2e::*;

/// A CustomGadget that is deleted when dropped.
struct Declared {
    name: String,
    object: api::Temporary,
}

impl Declared {
    fn create(prefix: &str, spec: Value) -> Self {
        let name = unique(prefix);
        let metadata = json!({"name": name, "labels": {TEMPORARY_LABEL: "true"}});
        let object = json!({"apiVersion": "gadget.kinvolk.io/v1alpha1", "kind": "CustomGadget", "metadata": metadata, "spec": spec});
        Self { object: api::temporary(api::CUSTOM_GADGETS, &object), name }
    }

    /// Waits until every node's kernel has its verdict, or the spec itself is refused.
    fn status(&self) -> Value {
        let is_judged = |object: &Value| {
            let status = &object["status"];
            status["observedGeneration"] == object["metadata"]["generation"]
                && status["kernels"].as_object().is_none_or(|kernels| kernels.len() == nodes().len())
        };
        api::wait_for(&self.object.0, "the agents' verdicts", is_judged)["status"].clone()
    }

    fn edit(&self, spec: Value) -> Value {
        api::patch(&self.object.0, &json!({"spec": spec}));
        self.status()
    }
}

fn deletes() -> Value {
    let fields = json!({"file": {"from": "dentry.d_name.name", "as": "string"}, "ret": {"from": "return", "as": "errno"}, "latency": {"from": "duration"}});
    json!({"summary": "Files as they are deleted.", "probes": [{"function": "vfs_unlink", "fields": fields}]})
}

/// A script that deletes a file of this name. An overlay would call the function twice.
fn deleting(name: &str) -> String {
    format!("touch /dev/shm/{name} && /bin/rm /dev/shm/{name}")
}
