//! Every kind of container is traced under its own name, and nothing else is.

use tracelet_e2e::*;

use super::commands;

/// One node has runc and the other crun; the next test swaps them.
#[test]
fn init_sidecar_main_exec_and_debug_are_traced_from_their_first_exec() {
    let namespace = Namespace::new("kinds");
    on_each_node(|node| {
        let name = format!("pod-{}", node.name);
        let trace = |gadget| Trace::of(gadget).on(node).pod(&Pod::named(&namespace.name, &name)).start();
        let (execs, opens) = (trace("execsnoop"), trace("opensnoop"));
        execs.wait_for_status(
            json!({"state": "Started", "operationWarning": "No container matches the requested filter"}),
        );

        let pod = namespace.pod(&name).on(node).label("app", "kinds").command(&["/bin/sleep", "2d"]);
        let pod = pod.spec(json!({"initContainers": [
            {"name": "init", "image": IMAGE, "command": ["/bin/cat", "/etc/passwd"]},
            {"name": "sidecar", "image": IMAGE, "command": ["/bin/sleep", "1d"], "restartPolicy": "Always"},
        ]}));
        let pod = if node.systemd { pod.crun().start() } else { pod.start() };
        execs.wait_for_status(json!({"containers": 2, "operationWarning": null}));
        pod.exec(&["/bin/cat", "/etc/group"]);
        let image = format!("--image={IMAGE}");
        kubectl(&[
            "debug",
            "-n",
            &pod.namespace,
            &name,
            &image,
            "--profile=baseline",
            "-c",
            "debugger",
            "--",
            "/bin/cat",
            "/missing",
        ]);
        let main = execs.wait_for_event(json!({"args": ["/bin/sleep", "2d"]}));
        opens.wait_for_event(json!({"path": "/missing"}));
        assert_includes(
            &main,
            json!({
                "runtime": {"runtimeName": "containerd", "containerId": pod.container_id(), "containerImageName": IMAGE},
                "k8s": {"node": node.name, "namespace": pod.namespace, "podName": name, "podLabels": {"app": "kinds"}},
            }),
        );
        assert!(main["runtime"]["containerImageDigest"].as_str().unwrap().starts_with("sha256:"));

        execs.wait_for_event(json!({"args": ["/bin/cat", "/missing"]}));
        execs.stop();
        let mut seen = commands(&execs.events());
        seen.sort();
        let expected = [
            "debugger /bin/cat /missing",
            "init /bin/cat /etc/passwd",
            "main /bin/cat /etc/group",
            "main /bin/sleep 2d",
            "sidecar /bin/sleep 1d",
        ];
        assert_eq!(seen, expected);
        opens.stop();
        let opened: Vec<_> =
            opens.events().iter().map(|event| json!([event["k8s"]["containerName"], event["path"]])).collect();
        assert_eq!(json!(opened), json!([["init", "/etc/passwd"], ["main", "/etc/group"], ["debugger", "/missing"]]));
    });
}

#[test]
fn a_container_cannot_leave_its_name_behind_or_take_another() {
    let namespace = Namespace::new("nested");
    on_each_node(|node| {
        let other = node.target();
        let other_path =
            format!("kubepods/pod{}/{}", other.get()["metadata"]["uid"].as_str().unwrap(), other.container_id());
        let name = format!("pod-{}", node.name);
        let trace =
            Trace::of("execsnoop").on(node).filter(json!({"namespace": namespace.name, "podname": name})).start();

        let marker = unique("nested");
        let script = format!(
            r#"set -e; read -r own </proc/self/cgroup; own=/sys/fs/cgroup${{own#0::}}
            /bin/mkdir -p $own/{other_path}
            echo 0 >$own/{other_path}/cgroup.procs
            /bin/echo {marker} moved
            /bin/unshare -m /bin/echo {marker} unshared
            echo 0 >$own/cgroup.procs
            /bin/rmdir $own/{other_path}
            exec /bin/sleep 1d"#
        );
        let pod = namespace.pod(&name).on(node).privileged().spec(json!({"hostNetwork": true})).script(&script);
        let pod = if node.systemd { pod.start() } else { pod.crun().start() };
        for word in ["moved", "unshared"] {
            let event = trace.wait_for_event(json!({"args": ["/bin/echo", marker, word]}));
            assert_includes(&event, json!({"k8s": {"podName": name, "containerName": "main", "hostNetwork": true}}));
        }
        trace.wait_for_event(json!({"args": ["/bin/sleep", "1d"]}));

        trace.wait_for_status(json!({"containers": 1}));
        pod.exec(&["/bin/true"]);
        trace.stop();
        let programs: Vec<_> = trace.events().iter().map(|event| event["args"][0].clone()).collect();
        let expected = ["sh", "mkdir", "echo", "unshare", "echo", "rmdir", "sleep", "true"];
        assert_eq!(programs, expected.map(|name| json!(format!("/bin/{name}"))));
    });
}

#[test]
fn a_static_pod_is_traced_from_its_first_exec() {
    let (node, namespace) = (any_node(), Namespace::new("static"));
    let filter = json!({"namespace": namespace.name, "labels": {"app": "static"}});
    let trace = Trace::of("execsnoop").on(node).filter(filter).start();
    let pod = namespace.pod("static").crun().label("app", "static").command(&["/bin/true"]);
    let manifest = pod.spec(json!({"hostNetwork": true, "nodeName": null})).into_json();
    let file = format!("/etc/kubernetes/manifests/{}.json", namespace.name);
    node.sh(&format!("echo '{manifest}' >/tmp/static.json; mv /tmp/static.json {file}"));
    let event = std::panic::catch_unwind(|| trace.wait_for_event(json!({"args": ["/bin/true"]})));
    node.sh(&format!("rm {file}"));
    let origin = json!({"podName": format!("static-{}", node.name), "containerName": "main", "hostNetwork": true});
    assert_includes(&event.unwrap()["k8s"], origin);
}

#[test]
fn host_processes_are_never_reported() {
    let node = any_node();
    let pod = node.neighbour();
    let trace = Trace::of("execsnoop").on(node).start();
    let marker = unique("host");
    let cgroup = format!("/sys/fs/cgroup/{marker}");
    node.sh(&format!(
        "/bin/echo {marker}; mkdir {cgroup}; (echo $BASHPID >{cgroup}/cgroup.procs; /bin/echo {marker}); rmdir {cgroup}"
    ));
    pod.exec(&["/bin/echo", "after"]);
    trace.wait_for_event(json!({"args": ["/bin/echo", "after"]}));
    trace.stop();
    assert!(!trace.output().contains(&marker));
    for event in trace.events() {
        assert!(event["k8s"]["containerName"].is_string(), "{event}");
        assert!(
            !["runc", "crun", "containerd"].iter().any(|name| event["comm"].as_str().unwrap().starts_with(name)),
            "{event}"
        );
    }
}
