//! The container index, while the agent or the runtime is away.

use tracelet_e2e::*;

fn selector_entries(node: &Node) -> usize {
    let maps = node.bpf_objects("map");
    let selectors: Vec<_> = maps.iter().filter(|map| map["name"] == "SELECTOR").collect();
    assert!(!selectors.is_empty());
    let entries = |map: &&Value| {
        let dump = node.try_sh(&format!("bpftool --json map dump id {}", map["id"])).stdout;
        serde_json::from_str::<Vec<Value>>(&dump).map_or(0, |entries| entries.len())
    };
    selectors.iter().map(entries).sum()
}

/// By the time the agent wakes, the runtime has forgotten the pod and its cgroups are gone.
#[test]
fn a_pod_that_came_and_went_while_the_agent_was_frozen_is_named_and_floods_nobody() {
    let (node, namespace) = (any_node(), Namespace::new("frozen"));
    let bystander = node.neighbour();
    let trace =
        Trace::of("opensnoop").on(node).filter(json!({"namespace": namespace.name, "containerName": "reader"})).start();
    let bystanders = Trace::of("opensnoop").on(node).pod(bystander).start();
    let sizes = || [selector_entries(node), node.agent().metric("tracelet_cgroups").unwrap() as usize];
    let before = sizes();
    let pod = namespace.pod("brief").crun().command(&["/bin/workload", "bench", "open", "40000"]).spec(json!({
        "hostNetwork": true,
        "initContainers": [{"name": "reader", "image": IMAGE, "command": ["/bin/cat", "/etc/passwd"]}],
    }));

    let frozen = node.agent().freeze();
    let pod = pod.create();
    assert_eq!(pod.wait_ended()["status"]["phase"], "Succeeded");
    pod.delete();
    bystander.exec(&["/bin/cat", "/etc/hostname"]);
    drop(frozen);

    trace.wait_for_event(json!({"path": "/etc/passwd", "k8s": {"podName": "brief", "containerName": "reader"}}));
    bystanders.wait_for_event(json!({"path": "/etc/hostname"}));
    eventually_within(240, "the selector maps and the index to shrink", || match sizes() {
        now if now[0] <= before[0] && now[1] <= before[1] => Ok(()),
        now => Err(format!("{now:?}, from {before:?}")),
    });
    for trace in [trace, bystanders] {
        assert_includes(&trace.stop()["events"], json!({"seen": 1, "kept": 1, "lost": 0, "unattributed": 0}));
    }
}

/// While the agent is frozen, conmon's cgroup is as new and unknown to the probes as the container's.
#[test]
fn a_runtime_under_cri_os_monitor_is_not_taken_for_the_pod() {
    let (node, namespace) = (any_node(), Namespace::new("conmon"));
    let trace = Trace::of("opensnoop").on(node).filter(json!({"namespace": namespace.name})).start();
    let pod = namespace.pod("brief").command(&["/bin/cat", "/etc/passwd"]);
    {
        let _frozen = node.agent().freeze();
        let pod = pod.spec(json!({"runtimeClassName": "runc-under-conmon", "hostNetwork": true})).create();
        assert_eq!(pod.wait_ended()["status"]["phase"], "Succeeded");
    }
    trace.wait_for_event(json!({"path": "/etc/passwd", "comm": "cat"}));
    let status = trace.stop();
    assert_eq!(status["events"]["seen"], 1, "{}", status["output"]);
}

#[test]
fn the_agent_lists_again_after_the_runtime_restarts() {
    let (node, namespace) = (any_node(), Namespace::new("runtime"));
    let agent = node.agent().pid();
    let trace = Trace::of("execsnoop").on(node).filter(json!({"namespace": namespace.name})).start();
    node.restart("containerd");
    let pod = namespace.pod("later").crun().spec(json!({"hostNetwork": true})).command(&["/bin/sleep", "1d"]).start();
    trace.wait_for_event(json!({"args": ["/bin/sleep", "1d"], "runtime": {"containerId": pod.container_id()}}));
    // Only the runtime can tell that the pod's other cgroup is the pause container's.
    eventually("the pause container to be ruled out", || match selector_entries(node) {
        1 => Ok(()),
        entries => Err(format!("{entries} entries")),
    });
    assert_includes(&trace.stop()["events"], json!({"seen": 1, "unattributed": 0}));
    assert_eq!(node.agent().pid(), agent);
}

/// containerd answers at each path, so this tests the search, and not those runtimes.
#[test]
fn the_sockets_of_k3s_and_cri_o_are_found_without_configuration() {
    struct Link<'a>(&'a Node, &'a str);
    impl Drop for Link<'_> {
        fn drop(&mut self) {
            self.0.try_sh(&format!("rm {}", self.1));
            self.0.agent().restart_with("TERM");
        }
    }

    let node = any_node();
    let mut links = Vec::new();
    // The second is preferred to the first.
    for socket in ["/run/crio/crio.sock", "/run/k3s/containerd/containerd.sock"] {
        node.sh(&format!("mkdir -p $(dirname {socket}) && ln /run/containerd/containerd.sock {socket}"));
        links.push(Link(node, socket));
        node.agent().restart_with("TERM");
        assert!(node.agent().logs().contains(&format!("socket=/host{socket}")));
        let (trace, mark) = (Trace::of("execsnoop").on(node).pod(node.target()).start(), unique("mark"));
        node.target().exec(&["/bin/true", &mark]);
        trace.wait_for_event(json!({"args": ["/bin/true", mark]}));
    }
}
