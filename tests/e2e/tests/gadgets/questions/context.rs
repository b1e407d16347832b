use super::*;

/// An entrypoint, a hook and a probe that each run `/bin/true` with their own name.
fn busy_pod(namespace: &Namespace, node: &Node, name: &str) -> PodBuilder {
    let run = |what: &str| json!({"command": ["/bin/sh", "-c", format!("/bin/true {what}; true")]});
    let pod = namespace.pod(name).on(node).script("/bin/true entrypoint; /bin/sleep 1000d; true");
    pod.container(json!({
        "readinessProbe": {"exec": run("probe"), "periodSeconds": 5, "timeoutSeconds": 120},
        "lifecycle": {"postStart": {"exec": run("hook")}},
    }))
}

#[test]
fn origin_tells_entrypoints_hooks_probes_and_execs_apart() {
    on_each_node(|node| {
        let tenant = Namespace::new("origin");
        let execs = |conditions| tenant_trace("execsnoop", node, &tenant).param("where", conditions);
        let (all, quiet) = (execs("comm==true").param("ancestry", "true").start(), execs("origin!=probe").start());
        let sharing = busy_pod(&tenant, node, "sharing").crun().spec(json!({"shareProcessNamespace": true}));
        for pod in [busy_pod(&tenant, node, "plain").create(), sharing.create()] {
            pod.wait_running();
            pod.sh("/bin/true exec; true");
            for what in ["entrypoint", "hook", "probe", "exec"] {
                let event = all.wait_for_event(json!({"args": ["/bin/true", what], "k8s": {"podName": pod.name}}));
                assert_includes(&event, json!({"origin": what, "ancestors": [{"pid": event["ppid"], "comm": "sh"}]}));
            }
            pod.delete();
        }
        quiet.stop();
        assert!(quiet.output().contains("/bin/true hook") && !quiet.output().contains("probe"), "{}", quiet.output());
    });
}

#[test]
fn ancestors_that_have_exited_are_named_and_users_by_the_containers_files() {
    on_each_node(|node| {
        let (tenant, pod) = own_pod(node);
        pod.sh("echo shop:x:1234:5678::/:/bin/sh >>/etc/passwd; echo staff:x:5678: >>/etc/group; mkfifo /tmp/go");
        let trace = tenant_trace("execsnoop", node, &tenant).param("where", "args==orphan").start();
        trace.edit(json!({"ancestry": true}));
        pod.sh(
            "/bin/ash -c '(read go </tmp/go; /bin/su shop -c \"exec /bin/true orphan\"; true) >/dev/null 2>&1 &'; true",
        );
        pod.sh("echo >/tmp/go");
        let event = trace.wait_for_event(json!({"args": ["/bin/true", "orphan"]}));
        assert_includes(&event, json!({"uid": 1234, "user": "shop", "group": "staff", "origin": "exec"}));
        let ancestors = event["ancestors"].as_array().unwrap();
        assert_eq!(each(ancestors, "comm"), ["ash", "ash", "sh"]);
        assert_eq!(ancestors[0]["pid"], event["ppid"]);
    });
}

#[test]
fn stack_names_the_functions_behind_an_event() {
    on_each_node(|node| {
        let (tenant, pod) = own_pod(node);
        let trace = tenant_trace("execsnoop", node, &tenant).param("where", "ret!=0").param("stack", "true").start();
        let by_function = tenant_trace("opensnoop", node, &tenant).param("where", "userStack~process::run,err!=0");
        let by_function = by_function.start();
        let connects = tenant_trace("tcpconnect", node, &tenant).param("stack", "true").start();
        pod.sh("/bin/workload process relative absent; /bin/workload network connect ::1 7310; /bin/cat /other; true");

        let has =
            |stack: &Value, name: &str| stack.as_array().unwrap().iter().any(|frame| frame.to_string().contains(name));
        let failed = trace.wait_for_event(json!({"ret": -2}));
        assert!(has(&failed["userStack"], "workload::process::run"), "{failed}");
        let connect = connects.wait_for_event(json!({"dst": {"port": 7310}}));
        // On Linux 5.10, any Trace's kprobe that awaits a function's return hides its callers.
        let callers = ["tcp_connect", "tcp_v6_connect", "__inet_stream_connect"];
        let frames = connect["kernelStack"].as_array().unwrap();
        let depth: usize = if node.kernel == "5.10" { frames.len().clamp(1, 3) } else { 3 };
        assert_eq!(frames[..depth], callers[..depth]);
        by_function.stop();
        assert_eq!(each(&by_function.events(), "path"), ["absent"]);
    });
}
