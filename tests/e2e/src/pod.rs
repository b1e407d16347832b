use serde_json::{Value, json};

use crate::{IMAGE, Node, Outcome, any_node, api, eventually, merge, try_kubectl};

/// Describes a pod with one container, `main`, that sleeps. It is never restarted, and ends at once when deleted.
#[must_use]
pub struct PodBuilder {
    object: Value,
}

impl PodBuilder {
    pub fn new(namespace: &str, name: &str) -> Self {
        let object = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"namespace": namespace, "name": name, "labels": {}},
            "spec": {
                "nodeName": any_node().name,
                "containers": [{"name": "main", "image": IMAGE}],
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": 0,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
            },
        });
        Self { object }
    }

    pub fn on(self, node: &Node) -> Self {
        self.spec(json!({"nodeName": node.name}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.metadata(json!({"labels": {key: value}}))
    }

    pub fn command(self, command: &[&str]) -> Self {
        self.container(json!({"command": command}))
    }

    pub fn script(self, script: &str) -> Self {
        self.command(&["/bin/sh", "-c", script])
    }

    /// Puts the disk of real programs in the place of its folders. Only the suites that ask for it have it.
    pub fn with_programs(self) -> Self {
        let folders = ["usr", "lib", "lib64", "etc", "opt"];
        let volumes = folders.map(|it| json!({"name": it, "hostPath": {"path": format!("/opt/programs/{it}")}}));
        let mounts = folders.map(|it| json!({"name": it, "mountPath": format!("/{it}")}));
        let path = "/usr/bin:/usr/sbin:/usr/lib/jvm/java-17-openjdk-amd64/bin:/usr/lib/postgresql/15/bin:/bin";
        self.spec(json!({"volumes": volumes}))
            .container(json!({"volumeMounts": mounts, "env": [{"name": "PATH", "value": path}]}))
    }

    pub fn privileged(self) -> Self {
        self.container(json!({"securityContext": {"privileged": true}}))
    }

    /// Runs under crun, which also starts and execs much faster than runc under emulation.
    pub fn crun(self) -> Self {
        self.spec(json!({"runtimeClassName": "crun"}))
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

    /// Merges into the first container.
    pub fn container(mut self, patch: Value) -> Self {
        merge(&mut self.object["spec"]["containers"][0], patch);
        self
    }

    /// The manifest, for a static pod or a workload's template.
    pub fn into_json(self) -> Value {
        self.object
    }

    /// Creates the pod and returns at once.
    #[track_caller]
    pub fn create(self) -> Pod {
        let namespace = self.object["metadata"]["namespace"].as_str().unwrap();
        let created = api::create(&api::pods(namespace), &self.object);
        Pod::named(namespace, created["metadata"]["name"].as_str().unwrap())
    }

    /// Creates the pod and waits until it runs.
    #[track_caller]
    pub fn start(self) -> Pod {
        let pod = self.create();
        pod.wait_running();
        pod
    }
}

/// Names a pod, which lasts until it or its namespace is deleted.
#[derive(Clone, Debug)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
}

impl Pod {
    pub fn named(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn path(&self) -> String {
        format!("{}/{}", api::pods(&self.namespace), self.name)
    }

    #[track_caller]
    pub fn get(&self) -> Value {
        api::get(&self.path())
    }

    #[track_caller]
    pub fn patch(&self, merge_patch: Value) {
        api::patch(&self.path(), &merge_patch);
    }

    /// Waits until the pod object is gone. Its containers may outlast it by a moment.
    #[track_caller]
    pub fn delete(&self) {
        api::delete(&self.path());
    }

    #[track_caller]
    pub fn wait_running(&self) -> Value {
        self.wait_for_phase(&["Running"])
    }

    /// Waits until the pod has succeeded or failed.
    #[track_caller]
    pub fn wait_ended(&self) -> Value {
        self.wait_for_phase(&["Succeeded", "Failed"])
    }

    #[track_caller]
    fn wait_for_phase(&self, phases: &[&str]) -> Value {
        // Pods that start together on an emulated node queue behind each other.
        crate::eventually_within(400, &format!("pod {} to be {phases:?}", self.name), || {
            let pod = self.get();
            let phase = pod["status"]["phase"].as_str().unwrap_or_default();
            if phases.contains(&phase) {
                return Ok(pod);
            }
            assert!(!matches!(phase, "Succeeded" | "Failed"), "pod {} ended: {:#}", self.name, pod["status"]);
            Err(format!("{:#}", pod["status"]))
        })
    }

    #[track_caller]
    pub fn ipv4(&self) -> String {
        self.address('.')
    }

    #[track_caller]
    pub fn ipv6(&self) -> String {
        self.address(':')
    }

    #[track_caller]
    fn address(&self, separator: char) -> String {
        let pod = self.get();
        let addresses = pod["status"]["podIPs"].as_array().into_iter().flatten();
        let mut addresses = addresses.filter_map(|address| address["ip"].as_str());
        addresses.find(|address| address.contains(separator)).expect("the pod has no such address").into()
    }

    /// The first container's id, without the runtime's prefix.
    #[track_caller]
    pub fn container_id(&self) -> String {
        let pod = self.get();
        let id = pod["status"]["containerStatuses"][0]["containerID"].as_str();
        id.and_then(|id| id.split_once("://")).expect("the pod has no container").1.into()
    }

    /// Gives the log once it has `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        self.wait_running();
        eventually(&format!("{text:?} in the log of {}", self.name), || {
            let log: String = self.logs();
            if log.contains(text) { Ok(log) } else { Err(log) }
        })
    }

    pub fn logs(&self) -> String {
        let log = api::admin().send_for_text("GET", &format!("{}/log", self.path()), None);
        log.unwrap_or_else(|error| panic!("the log of {}: {error}", self.name))
    }

    pub fn try_exec(&self, command: &[&str]) -> Outcome {
        try_kubectl(&[&["exec", "--quiet", "-n", &self.namespace, &self.name, "--"], command].concat(), "")
    }

    /// Runs a command in the first container with `kubectl exec`, and returns its output.
    #[track_caller]
    pub fn exec(&self, command: &[&str]) -> String {
        self.try_exec(command).expect_success(&format!("{command:?} in {}", self.name))
    }

    /// Busybox's shell runs its applets without an exec, so give `/bin/...` where the exec matters.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.exec(&["/bin/sh", "-c", script])
    }

    #[track_caller]
    pub fn workload(&self, arguments: &[&str]) -> String {
        self.exec(&[&["/bin/workload"], arguments].concat())
    }
}
