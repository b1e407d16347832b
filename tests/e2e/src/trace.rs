use serde_json::{Value, json};

use crate::api::{self, Temporary};
use crate::values::abridged;
use crate::{ADMIN_NAMESPACE, Node, Pod, TEMPORARY_LABEL, agent, includes, json_lines, kubectl, merge, nodes, unique};

const OPERATION: &str = "gadget.kinvolk.io/operation";

/// Describes a Trace. Without [`Self::on`] it is cluster-wide.
#[must_use]
pub struct TraceBuilder {
    object: Value,
}

impl TraceBuilder {
    pub fn on(self, node: &Node) -> Self {
        self.spec(json!({"node": node.name}))
    }

    /// Filters by the pod's namespace and name.
    pub fn pod(self, pod: &Pod) -> Self {
        self.filter(json!({"namespace": pod.namespace, "podname": pod.name}))
    }

    pub fn filter(self, patch: Value) -> Self {
        self.spec(json!({"filter": patch}))
    }

    pub fn param(self, key: &str, value: &str) -> Self {
        self.spec(json!({"parameters": {key: value}}))
    }

    /// Puts the Trace in a tenant's namespace instead of the admin namespace.
    pub fn in_namespace(self, namespace: &str) -> Self {
        self.metadata(json!({"namespace": namespace}))
    }

    pub fn named(self, name: &str) -> Self {
        self.metadata(json!({"name": name}))
    }

    /// Merges into the metadata; `null` removes a key.
    pub fn metadata(mut self, patch: Value) -> Self {
        merge(&mut self.object["metadata"], patch);
        self
    }

    /// Merges into the spec; `null` removes a key.
    pub fn spec(mut self, patch: Value) -> Self {
        merge(&mut self.object["spec"], patch);
        self
    }

    pub fn into_json(self) -> Value {
        self.object
    }

    /// Creates the Trace and returns at once.
    #[track_caller]
    pub fn create(self) -> Trace {
        let namespace = self.object["metadata"]["namespace"].as_str().unwrap();
        let created = api::create(&api::traces(namespace), &self.object);
        Trace::adopt(namespace, created["metadata"]["name"].as_str().unwrap())
    }

    /// Creates the Trace and starts it.
    #[track_caller]
    pub fn start(self) -> Trace {
        let trace = self.create();
        trace.start();
        trace
    }

    /// The same for a cluster-wide Trace, whose leader does not wait for a node that is busy loading other probes.
    #[track_caller]
    pub fn start_on_all_nodes(self) -> Trace {
        let trace = self.create();
        trace.try_operate("start", &[]);
        trace.wait_for("all nodes to record", |status| status["nodes"]["started"] == nodes().len());
        trace
    }
}

/// A Trace that is deleted when dropped.
pub struct Trace {
    pub namespace: String,
    pub name: String,
    object: Temporary,
}

impl Trace {
    pub fn of(gadget: &str) -> TraceBuilder {
        let name: String = gadget.chars().filter(char::is_ascii_lowercase).take(20).collect();
        let object = json!({
            "apiVersion": "gadget.kinvolk.io/v1alpha1",
            "kind": "Trace",
            "metadata": {
                "namespace": ADMIN_NAMESPACE,
                "name": unique(if name.is_empty() { "trace" } else { &name }),
                "labels": {TEMPORARY_LABEL: "true"},
            },
            "spec": {"gadget": gadget},
        });
        TraceBuilder { object }
    }

    /// Takes charge of a Trace that something else created.
    pub fn adopt(namespace: &str, name: &str) -> Self {
        let object = Temporary(format!("{}/{name}", api::traces(namespace)));
        Self { namespace: namespace.into(), name: name.into(), object }
    }

    pub fn path(&self) -> &str {
        &self.object.0
    }

    #[track_caller]
    pub fn get(&self) -> Value {
        api::get(self.path())
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.get()["status"].take()
    }

    /// Returns the patched object.
    #[track_caller]
    pub fn patch(&self, merge_patch: Value) -> Value {
        api::patch(self.path(), &merge_patch)
    }

    /// Merges into the parameters of a running Trace, and waits until they apply.
    #[track_caller]
    pub fn edit(&self, parameters: Value) -> Value {
        let edited: Value = self.patch(json!({"spec": {"parameters": parameters}}));
        self.wait_for_status(json!({"observedGeneration": edited["metadata"]["generation"], "state": "Started"}))
    }

    /// Deletes the Trace, and waits until it is gone.
    #[track_caller]
    pub fn delete(&self) {
        api::delete(self.path());
    }

    /// Asks for an operation as a user does, with kubectl, and does not wait.
    #[track_caller]
    pub fn annotate(&self, operation: &str) {
        let annotation = format!("{OPERATION}={operation}");
        kubectl(&["annotate", "--overwrite", "-n", &self.namespace, "trace", &self.name, &annotation]);
    }

    /// Asks for an operation, and returns the status that acknowledges it, failed or not.
    #[track_caller]
    pub fn try_operate(&self, operation: &str, parameters: &[(&str, &str)]) -> Value {
        let mut annotations = json!({OPERATION: operation});
        for (key, value) in parameters {
            annotations[format!("{OPERATION}-{key}")] = json!(value);
        }
        let count = |status: &Value| status["lastOperation"]["count"].as_u64();
        let before = count(&self.patch(json!({"metadata": {"annotations": annotations}}))["status"]);
        self.wait_for(&format!("the result of {operation}"), |status| {
            count(status) > before && status["lastOperation"]["name"] == operation
        })
    }

    /// Carries out an operation that must succeed, and returns the status.
    #[track_caller]
    pub fn operate(&self, operation: &str) -> Value {
        let status = self.try_operate(operation, &[]);
        let error = status["operationError"].as_str().unwrap_or_default();
        assert!(error.is_empty(), "{operation} failed: {error}");
        status
    }

    #[track_caller]
    pub fn start(&self) -> Value {
        self.operate("start")
    }

    #[track_caller]
    pub fn stop(&self) -> Value {
        self.operate("stop")
    }

    /// Waits until `wanted` holds for the status, and returns the status.
    #[track_caller]
    pub fn wait_for(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        api::wait_for(self.path(), what, |trace| wanted(&trace["status"]))["status"].take()
    }

    /// Waits until the status [`includes`] `expected`, and returns the status.
    #[track_caller]
    pub fn wait_for_status(&self, expected: Value) -> Value {
        self.wait_for(&expected.to_string(), |status| includes(status, &expected))
    }

    /// Waits for an `operationError`, and returns it.
    #[track_caller]
    pub fn wait_for_error(&self) -> String {
        let error = |status: &Value| status["operationError"].as_str().unwrap_or_default().to_owned();
        error(&self.wait_for("an error", |status| !error(status).is_empty()))
    }

    /// Waits for an event that [`includes`] `expected`, and returns the first.
    #[track_caller]
    pub fn wait_for_event(&self, expected: Value) -> Value {
        let find = |status: &Value| json_lines(output(status)).into_iter().find(|event| includes(event, &expected));
        find(&self.wait_for(&format!("the event {expected}"), |status| find(status).is_some())).unwrap()
    }

    #[track_caller]
    pub fn output(&self) -> String {
        output(&self.status()).into()
    }

    /// The output as JSON Lines.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        json_lines(&self.output())
    }

    /// The rows of all intervals of a top.
    #[track_caller]
    pub fn rows(&self) -> Vec<Value> {
        self.events().into_iter().flat_map(|line| line["stats"].as_array().cloned().unwrap_or_default()).collect()
    }

    /// The output as one JSON document.
    #[track_caller]
    pub fn document(&self) -> Value {
        let output = self.output();
        serde_json::from_str(&output).unwrap_or_else(|error| panic!("{error} in {output:?}"))
    }
}

fn output(status: &Value) -> &str {
    status["output"].as_str().unwrap_or_default()
}

impl Drop for Trace {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        let trace = api::admin().send("GET", self.path(), None).unwrap_or_default();
        eprintln!("--- Trace {} {}\n{}", self.name, trace["spec"], abridged(&trace["status"]));
        let node = trace["spec"]["node"].as_str().unwrap_or_default();
        for serving in nodes().iter().filter(|serving| node.is_empty() || serving.name == node) {
            eprintln!("{}", agent::log_tail(&serving.name));
        }
    }
}
