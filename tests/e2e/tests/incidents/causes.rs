use tracelet_e2e::*;

use super::{assert_has, black_box, incident_of, note_on, program};

/// The incident of a pod that has failed, with the exit code that the kubelet gives.
#[track_caller]
fn explained(trace: &Trace, pod: PodBuilder, expected: Value) -> Value {
    let pod = pod.create();
    let ended = pod.wait_ended();
    let incident = incident_of(trace, &pod.name);
    assert_includes(&incident, expected);
    assert_eq!(incident["exitCode"], ended["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"]);
    assert!(note_on(&pod).contains(incident["summary"].as_str().unwrap()), "{}", note_on(&pod));
    incident
}

#[test]
fn a_missing_file_a_refused_database_and_a_bad_name_are_guessed() {
    on_each_node(|node| {
        let namespace = Namespace::new("guess");
        let server = namespace.pod("server").on(node).crun().command(&["/bin/workload", "network", "serve"]).start();
        let (trace, address) = (black_box(&namespace, node).start(), server.ipv4());
        let guess = |cause: &str, summary: &str| json!({"cause": cause, "guess": true, "summary": summary});

        let nginx = program(&namespace, "nginx", node, "exec nginx -e stderr -c /etc/shop/nginx.conf");
        explained(&trace, nginx, guess("file", "nginx could not open /etc/shop/nginx.conf (ENOENT)"));
        // Python tries many files as it starts, and as it prints a traceback.
        let python = program(&namespace, "python", node, "exec python3 -c 'import json; open(\"/srv/shop.json\")'");
        explained(&trace, python, guess("file", "python3 could not open /srv/shop.json (ENOENT)"));

        let psql = program(&namespace, "psql", node, &format!("exec psql postgres://shop:hunter2@{address}/shop"));
        let refused = format!("It could not connect to {address}:5432 (ECONNREFUSED)");
        let incident = explained(&trace, psql, guess("connection", &refused));
        assert!(incident.to_string().contains("postgres://shop:") && !incident.to_string().contains("hunter2"));

        let resolver = json!({"nameservers": [address], "searches": ["shop.svc.cluster.local", "cluster.local"]});
        let curl = program(&namespace, "curl", node, "exec curl http://missing.db")
            .spec(json!({"dnsPolicy": "None", "dnsConfig": resolver}));
        explained(&trace, curl, guess("dns", "curl could not resolve missing.db (Non-Existent Domain)"));
    });
}

#[test]
fn a_connection_that_is_given_up_counts_and_one_that_succeeds_later_does_not() {
    on_each_node(|node| {
        let namespace = Namespace::new("connect");
        let trace = black_box(&namespace, node).start();
        let python = |name: &str, code: &str| {
            let setup = "import os, socket; to = ('127.0.0.1', 5432); a, b, server = [socket.socket() for _ in 'abc']";
            program(
                &namespace,
                name,
                node,
                &format!("exec python3 -c \"{setup}; server.bind(to); {code}; os._exit(1)\""),
            )
        };
        // The server's queue is full, so it drops the second SYN.
        let code = "server.listen(0); a.connect(to); b.settimeout(0.5); b.connect_ex(to); b.close()";
        explained(
            &trace,
            python("late", code),
            json!({"summary": "It could not connect to 127.0.0.1:5432 (no answer)"}),
        );
        let code = "a.connect_ex(to); server.listen(); b.connect(to)";
        let incident = explained(&trace, python("retried", code), json!({"cause": "exit"}));
        assert_has(&incident["timeline"], json!({"subject": "127.0.0.1:5432", "result": "ECONNREFUSED"}));
    });
}

#[test]
fn a_segfault_has_its_stack_and_an_oom_kill_each_processs_memory() {
    on_each_node(|node| {
        let namespace = Namespace::new("fault");
        let trace = black_box(&namespace, node).start();

        let crashing = namespace.pod("crash").on(node).command(&["/bin/workload", "system", "crash", "app"]);
        let summary = "app crashed with SIGSEGV in workload::system::follow_wild_pointer";
        explained(&trace, crashing, json!({"cause": "crash", "guess": null, "signal": "SIGSEGV", "summary": summary}));
        // The disk of programs is a volume, and only the container's own files can be read after its end.
        let script = "mkdir /app; cp /usr/bin/python3 /lib/*/libc.so.6 /usr/lib/*/libffi.so.8 /usr/lib/python3.11/*/_ctypes.* /app
            export PYTHONHOME=/usr PYTHONPATH=/app LD_LIBRARY_PATH=/app
            exec /app/python3 -c 'import ctypes, time; time.sleep(3); ctypes.string_at(8)'";
        let incident = explained(&trace, program(&namespace, "python", node, script), json!({"cause": "crash"}));
        assert_has(&incident["stack"], json!("ffi_call"));
        assert_has(&incident["stack"], json!("Py_RunMain"));

        let greedy =
            namespace.pod("oom").on(node).crun().script("/bin/sleep 600 & sleep 12; exec workload system exhaust app");
        let greedy = greedy.container(json!({"resources": {"limits": {"memory": "48Mi", "cpu": "900m"}}}));
        let incident = explained(&trace, greedy, json!({"cause": "oom", "guess": null, "memoryLimit": 48 << 20}));
        assert_has(&incident["processes"], json!({"comm": "sleep"}));
        assert_eq!(incident["processes"][0]["comm"], "app");
        assert!((40 << 20..56 << 20).contains(&incident["processes"][0]["rss"].as_u64().unwrap()), "{incident:#}");
        assert!(incident["usage"][0]["memory"].as_u64() > Some(0) && incident["usage"][0]["throttled"].is_u64());
    });
}

#[test]
fn a_seccomp_denial_a_failed_probe_and_a_wrong_command_are_named() {
    on_each_node(|node| {
        let namespace = Namespace::new("denied");
        let trace = black_box(&namespace, node).start();

        for (name, action, guess) in [("fatal", "KILL_PROCESS", None), ("refused", "ERRNO", Some(true))] {
            let rule = json!({"names": ["mkdir", "mkdirat"], "action": format!("SCMP_ACT_{action}")});
            let policy =
                json!({"defaultAction": "SCMP_ACT_ALLOW", "flags": ["SECCOMP_FILTER_FLAG_LOG"], "syscalls": [rule]});
            let file = format!("/var/lib/kubelet/seccomp/{}", namespace.name);
            node.sh(&format!("mkdir -p /var/lib/kubelet/seccomp; echo '{policy}' >{file}"));
            let profile = json!({"seccompProfile": {"type": "Localhost", "localhostProfile": namespace.name}});
            let confined = namespace.pod(name).on(node).crun().command(&["/bin/mkdir", "/dev/shm/cache"]);
            let confined = confined.container(json!({"securityContext": profile}));
            let incident = explained(&trace, confined, json!({"cause": "seccomp", "guess": guess}));
            assert!(incident["summary"].as_str().unwrap().ends_with(" mkdir"), "{incident:#}");
            node.sh(&format!("rm {file}"));
        }

        // The second ends in good order when it is told to.
        for (name, script) in [("deaf", "exec sleep 600"), ("polite", "trap 'exit 0' TERM; sleep 600 & wait")] {
            let probe = json!({"tcpSocket": {"port": 8080}, "initialDelaySeconds": 3, "periodSeconds": 1});
            let probed = namespace.pod(name).on(node).crun().script(script).container(json!({"livenessProbe": probe}));
            let summary = "The kubelet stopped it for failing its liveness probe";
            let incident = explained(&trace, probed, json!({"cause": "probe", "summary": summary}));
            assert_has(&incident["timeline"], json!({"kind": "signal", "result": "SIGTERM"}));
        }

        explained(&trace, namespace.pod("typo").on(node).command(&["/bin/shpo"]), json!({"cause": "start"}));
        explained(&trace, namespace.pod("own").on(node).script("exit 7"), json!({"cause": "exit", "guess": null}));
    });
}

#[test]
fn a_clean_exit_a_deletion_and_a_rollout_are_no_incident() {
    on_each_node(|node| {
        let namespace = Namespace::new("clean");
        let trace = black_box(&namespace, node).start();
        let pod = |name: &str| namespace.pod(name).on(node).crun();

        pod("done").script("cat /absent; /bin/false; exit 0").create().wait_ended();
        let deleted = pod("deleted").start();
        deleted.try_exec(&["/bin/false"]);
        deleted.delete();

        let patient = json!({"restartPolicy": "Always", "terminationGracePeriodSeconds": 2});
        let probe = json!({"livenessProbe": {"exec": {"command": ["/bin/true"]}, "timeoutSeconds": 60}});
        let template = pod("web").spec(patient).container(probe).into_json()["spec"].take();
        let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": template});
        let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
        let deployments = format!("/apis/apps/v1/namespaces/{}/deployments", namespace.name);
        api::create(&deployments, &json!({"metadata": {"name": "web"}, "spec": spec}));
        let rollout = |verb: &str| kubectl(&["rollout", verb, "deploy/web", "-n", &namespace.name]);
        rollout("status");
        let old = api::list(&format!("{}?labelSelector=app%3Dweb", api::pods(&namespace.name))).remove(0);
        rollout("restart");
        rollout("status");
        api::wait_until_gone(&Pod::named(&namespace.name, old["metadata"]["name"].as_str().unwrap()).path());

        // This one shows that the others have been seen, and a stop gives every verdict that is still due.
        pod("last").script("exit 1").create();
        incident_of(&trace, "last");
        trace.stop();
        assert_eq!(trace.events().len(), 1, "{}", trace.output());
    });
}
