use std::collections::BTreeSet;

use serde_json::Value;

use crate::{ADMIN_NAMESPACE, Node, PINS, Pod, api, eventually, eventually_within, kubectl, nodes};

/// The DaemonSet's pod on one node, whichever it is at the moment.
pub struct Agent<'a> {
    pub(crate) node: &'a Node,
}

impl<'a> Agent<'a> {
    #[track_caller]
    pub fn pod(&self) -> Pod {
        pod_of(&eventually("an agent pod", || current(&self.node.name)))
    }

    #[track_caller]
    pub fn pid(&self) -> u32 {
        eventually("the agent's process", || {
            let pod = current(&self.node.name)?;
            let id = container(&pod)["containerID"].as_str().and_then(|id| id.split_once("://"));
            id.and_then(|(_, id)| self.node.try_container_pid(id)).ok_or(container(&pod).to_string())
        })
    }

    /// Sends a signal, named as for `kill -s`.
    #[track_caller]
    pub fn signal(&self, signal: &str) {
        self.node.sh(&format!("kill -s {signal} {}", self.pid()));
    }

    /// Ends the agent with a signal such as `KILL` or `TERM`, and waits until the next is ready.
    #[track_caller]
    pub fn restart_with(&self, signal: &str) {
        let old = container(&self.wait_ready())["containerID"].clone();
        self.signal(signal);
        self.wait_ready_other_than(&old);
    }

    #[track_caller]
    pub fn wait_for_no_traces(&self) {
        eventually("earlier Traces to go", || match self.metric("tracelet_traces") {
            Some(0.0) => Ok(()),
            traces => Err(format!("{traces:?}")),
        });
    }

    /// Has the kernel kill the agent for lack of memory, and waits until the next is ready.
    #[track_caller]
    pub fn run_out_of_memory(&self) {
        let old = container(&self.wait_ready())["containerID"].clone();
        let cgroup = self.cgroup();
        let (pod, container) = cgroup.rsplit_once('/').unwrap();
        // The kubelet forgets how a container has ended once it has removed it, but the pod's cgroup keeps count.
        let kills = || self.node.sh(&format!("grep '^oom_kill ' {pod}/memory.events"));
        let before = kills();
        self.node.sh(&format!("echo 1M >{pod}/{container}/memory.max"));
        self.wait_ready_other_than(&old);
        assert_ne!(kills(), before);
    }

    /// Ends the agent with a signal, and holds the next one back from its pins until the handle is dropped.
    #[track_caller]
    pub fn keep_away(&self, signal: &str) -> Frozen<'a> {
        self.wait_ready();
        let old = self.pid();
        let holder = self.node.sh(&format!(
            "setsid flock --no-fork {PINS} sleep 600 </dev/null >/dev/null 2>&1 &
             until grep -q -e \"-> FLOCK .* $! \" /proc/locks; do sleep 0.1; done
             kill -s {signal} {old}; echo $!"
        ));
        eventually("the next agent", || if self.pid() == old { Err("the old one".into()) } else { Ok(()) });
        let frozen = self.freeze();
        self.node.sh(&format!("kill {holder}"));
        frozen
    }

    /// Stops the agent's process until the handle is dropped. The kubelet restarts it after two minutes.
    #[track_caller]
    pub fn freeze(&self) -> Frozen<'a> {
        let pid = self.pid();
        self.node.sh(&format!("kill -s STOP {pid}"));
        Frozen { node: self.node, pid }
    }

    /// Returns the pod object.
    #[track_caller]
    pub fn wait_ready(&self) -> Value {
        self.wait_ready_other_than(&Value::Null)
    }

    #[track_caller]
    fn wait_ready_other_than(&self, container_id: &Value) -> Value {
        eventually_within(240, "a ready agent", || {
            let pod = current(&self.node.name)?;
            let status = container(&pod);
            if status["ready"] == true && status["containerID"] != *container_id {
                return Ok(pod);
            }
            Err(format!("{status:#}"))
        })
    }

    pub fn logs(&self) -> String {
        self.pod().logs()
    }

    /// The body of a successful answer from the agent's HTTP port.
    #[track_caller]
    pub fn http(&self, path: &str) -> String {
        self.node.sh(&format!(
            "exec 3<>/dev/tcp/{}/9464
             printf 'GET %s HTTP/1.0\\r\\n\\r\\n' '{path}' >&3
             read -r _ code _ <&3
             sed '1,/^\\r$/d' <&3
             [ \"$code\" = 200 ]",
            self.pod().ipv4()
        ))
    }

    /// The value of the series written exactly as `series`, labels included.
    #[track_caller]
    pub fn metric(&self, series: &str) -> Option<f64> {
        let metrics = self.http("/metrics");
        metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    /// A size from `/proc/<pid>/status`, such as `VmRSS` or `RssAnon`.
    #[track_caller]
    pub fn memory_kib(&self, field: &str) -> u64 {
        let line = self.node.sh(&format!("grep ^{field}: /proc/{}/status", self.pid()));
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    /// Has `VmHWM` start again from the present RSS.
    #[track_caller]
    pub fn reset_peak_rss(&self) {
        self.node.sh(&format!("echo 5 >/proc/{}/clear_refs", self.pid()));
    }

    /// The folder of its container's cgroup, on the node.
    #[track_caller]
    pub fn cgroup(&self) -> String {
        self.node.cgroup_of(self.pid())
    }

    /// A command for the node that prints how many bytes of its memory the kernel cannot take back.
    #[track_caller]
    pub fn memory_command(&self) -> String {
        format!("awk '/^(anon|kernel|shmem) / {{ sum += $2 }} END {{ print sum }}' {}/memory.stat", self.cgroup())
    }

    /// The ids of the BPF objects that the agent holds; `kind` is `prog`, `map` or `link`.
    #[track_caller]
    pub fn bpf_ids(&self, kind: &str) -> BTreeSet<u64> {
        let lines = self.node.try_sh(&format!("grep -hs ^{kind}_id: /proc/{}/fdinfo/*", self.pid())).stdout;
        lines.split_whitespace().filter_map(|word| word.parse().ok()).collect()
    }

    #[track_caller]
    pub fn open_descriptors(&self) -> usize {
        self.node.sh(&format!("ls /proc/{}/fd", self.pid())).lines().count()
    }
}

#[must_use]
pub struct Frozen<'a> {
    node: &'a Node,
    pid: u32,
}

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        self.node.try_sh(&format!("kill -s CONT {}", self.pid));
    }
}

/// Replaces every agent by a rolling update, with these changes to its environment, such as `NAME=value` or `NAME-`.
#[track_caller]
pub fn roll_out(environment: &[&str]) {
    let set: [&str; 2] = ["--namespace=gadget", "daemonset/gadget"];
    let change: &[&str] = if environment.is_empty() { &["rollout", "restart"] } else { &["set", "env"] };
    kubectl(&[change, &set, environment].concat());
    kubectl(&[&["rollout", "status", "--timeout=8m"][..], &set].concat());
    nodes().iter().for_each(|node| drop(node.agent().wait_ready()));
}

fn current(node: &str) -> Result<Value, String> {
    let query = format!("labelSelector=k8s-app%3Dgadget&fieldSelector=spec.nodeName%3D{node}");
    let path = format!("{}?{query}", api::pods(ADMIN_NAMESPACE));
    let list = api::admin().send("GET", &path, None).map_err(|error| error.to_string())?;
    let mut pods = list["items"].as_array().into_iter().flatten();
    let pod = pods.find(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    pod.cloned().ok_or(format!("{node} has no agent pod"))
}

fn container(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

fn pod_of(object: &Value) -> Pod {
    Pod::named(ADMIN_NAMESPACE, object["metadata"]["name"].as_str().unwrap_or_default())
}

/// For failure messages, so it never panics.
pub fn log_tail(node: &str) -> String {
    let log = current(node).and_then(|pod| {
        let path = format!("{}/log?tailLines=20", pod_of(&pod).path());
        let log = api::admin().send_for_text("GET", &path, None).map_err(|error| error.to_string())?;
        Ok(format!("(restarts: {})\n{log}", container(&pod)["restartCount"]))
    });
    format!("--- the agent's log on {node} {}", log.unwrap_or_else(|error| error))
}
