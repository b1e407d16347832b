//! Nodes that exist only in the API server.

use crate::api::{self, Temporary};
use crate::*;

/// Deleted when dropped. It lacks the label that the DaemonSet selects.
pub struct SimulatedNode {
    pub name: String,
    uid: Value,
    objects: Vec<Temporary>,
}

impl SimulatedNode {
    pub fn new(pool: &str) -> Self {
        let name = unique(pool);
        let metadata = json!({"name": name, "labels": {TEMPORARY_LABEL: "true", "pool": pool}});
        let node = api::create("/api/v1/nodes", &json!({"metadata": metadata, "spec": {"unschedulable": true}}));
        Self { uid: node["metadata"]["uid"].clone(), objects: vec![Temporary(format!("/api/v1/nodes/{name}"))], name }
    }

    /// Adds a ready agent pod with nothing behind it. Having an owner, it is left alone by the DaemonSet.
    pub fn add_agent_pod(&mut self) {
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": self.name, "uid": self.uid, "controller": true});
        let pod = PodBuilder::new(ADMIN_NAMESPACE, &self.name).label("k8s-app", "gadget");
        let pod = pod.metadata(json!({"ownerReferences": [owner]})).spec(json!({"nodeName": self.name})).create();
        self.objects.insert(0, Temporary(pod.path()));
        let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        api::patch(&format!("{}/status", pod.path()), &ready);
    }
}

pub fn children(parent: &Trace) -> Vec<Value> {
    let uid = parent.get()["metadata"]["uid"].as_str().unwrap().to_owned();
    api::list(&format!("{}?labelSelector=gadget.kinvolk.io/parent-uid%3D{uid}", api::traces(&parent.namespace)))
}
