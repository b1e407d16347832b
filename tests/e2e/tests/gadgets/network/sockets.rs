use super::*;

fn edit(trace: &Trace, parameters: Value) {
    let edited = trace.patch(json!({"spec": {"parameters": parameters}}));
    trace.wait_for_status(json!({"observedGeneration": edited["metadata"]["generation"]}));
}

#[test]
fn bindsnoop_reports_options_devices_and_failures_and_obeys_its_parameters() {
    on_each_site(|site| {
        let client = &site.client;
        let trace = site.tenant_trace("bindsnoop").start();
        // The fourth fails, since the pod has no such address.
        let printed = site.act_after_neighbour(
            "bind tcp 127.0.0.1 7501 rN + bind udp :: 7502 RFd + bind tcp ::1 0 T + bind tcp 192.0.2.1 7504 -",
        );
        edit(&trace, json!({"ports": "7511, 7513", "ignore_errors": "true"}));
        act(client, "bind udp ::1 7511 - + bind udp ::1 7512 - + bind udp 192.0.2.1 7513 -");

        // A process that binds once it is told to, so that its id is known beforehand.
        let mark = unique("waiter");
        let waiter = format!("read <'/tmp/{mark}'; exec /bin/workload network bind udp ::1 7521 -");
        client.sh(&format!("mkfifo /tmp/{mark}; /bin/sh -c \"{waiter}\" >/dev/null 2>&1 &"));
        let pid: u32 = eventually("the waiting process", || {
            let found = site.node.try_sh(&format!("pgrep -f '^/bin/sh -c read .*{mark}'")).stdout;
            found.trim().parse().map_err(|_| found)
        });
        edit(&trace, json!({"ports": null, "pid": pid.to_string()}));
        client.sh(&format!("/bin/workload network bind udp ::1 7522 -; echo >/tmp/{mark}"));
        trace.wait_for_event(json!({"port": 7521, "pid": pid}));
        let events = site.finish(&trace);

        let plain = only(&events, json!({"port": 7501}));
        assert_includes(plain, json!({"proto": "TCP", "addr": "127.0.0.1", "opts": "r.N..", "ret": 0, "if": null}));
        assert_includes(plain, json!({"comm": "workload", "uid": 0, "gid": 0}));
        let on_device = only(&events, json!({"port": 7502}));
        assert_includes(on_device, json!({"proto": "UDP", "addr": "::", "opts": ".R..F", "if": "lo"}));
        only(&events, json!({"port": printed[2]["port"], "addr": "::1", "opts": "...T."}));
        only(&events, json!({"port": 7504, "addr": "192.0.2.1", "opts": ".....", "ret": -libc::EADDRNOTAVAIL}));
        let shown = [7511, 7512, 7513, 7522].map(|port| matching(&events, json!({"port": port})).len());
        assert_eq!(shown, [1, 0, 0, 0]);
    });
}

#[test]
fn socket_collector_lists_a_pods_sockets_and_none_of_the_node_behind_a_host_network_pod() {
    on_each_site(|site| {
        let tenant = Namespace::new("sockets");
        let holder =
            |name, port| tenant.pod(name).on(site.node).crun().command(&["/bin/workload", "network", "hold", port]);
        // Below the ports that the node hands out, and different in each run, since `TIME_WAIT` outlasts the pod.
        let host_port = fastrand::u16(21_000..29_000);
        let host_port_text = host_port.to_string();
        let own = holder("own", "7601").create();
        let host = holder("host", &host_port_text).spec(json!({"hostNetwork": true})).create();
        let printed = [wait_ready(&own), wait_ready(&host)];
        let trace = Trace::of("socket-collector").on(site.node).in_namespace(&tenant.name).create();
        let collect = |protocol: &str| {
            trace.patch(json!({"spec": {"parameters": {"protocol": protocol}}}));
            assert_eq!(trace.operate("collect")["state"], "Completed");
            trace.document().as_array().unwrap().clone()
        };

        let sockets = collect("all");
        for (pod, port, printed) in [("own", 7601, &printed[0][0]), ("host", host_port, &printed[1][0])] {
            let socket = |protocol: &str, status: &str, src: &Value, dst: &Value| {
                let wanted =
                    json!({"protocol": protocol, "status": status, "src": src, "dst": dst, "k8s": {"podName": pod}});
                only(&sockets, wanted)
            };
            let (server4, server6, client) =
                (end("127.0.0.1", port), end("::1", port), end("127.0.0.1", printed["port"].clone()));
            let listener = socket("TCP", "LISTEN", &server4, &end("0.0.0.0", 0));
            assert_includes(listener, json!({"inodeNumber": printed["inode"], "type": "normal"}));
            assert_eq!((&listener["runtime"], &listener["k8s"]["containerName"]), (&json!({}), &Value::Null));
            socket("TCP", "LISTEN", &server6, &end("::", 0));
            socket("TCP", "ESTABLISHED", &client, &server4);
            socket("TCP", "ESTABLISHED", &server4, &client);
            socket("UDP", "INACTIVE", &server4, &end("0.0.0.0", 0));
            socket("UDP", "ACTIVE", &server6, &server6);
        }
        // The closed connection lingers for only a minute.
        let lingering = matching(&sockets, json!({"status": "TIME_WAIT", "inodeNumber": 0, "k8s": {"podName": "own"}}));
        assert_eq!(sockets.len() - lingering.len(), 12, "{}", shown(&sockets));
        let udp = collect("UDP");
        assert_eq!((udp.len(), matching(&udp, json!({"protocol": "UDP"})).len()), (4, 4));
        assert!(matching(&collect("tcp"), json!({"protocol": "UDP"})).is_empty());

        // The kubelet and the agent use the same network all the while.
        let graph = Trace::of("network-graph").on(site.node).in_namespace(&tenant.name).start();
        act(&host, &format!("connect 127.0.0.1 {host_port}"));
        graph.stop();
        let edges = graph.events();
        for direction in ["OUTGOING", "HOST"] {
            only(&edges, json!({"pktType": direction, "port": host_port, "k8s": {"hostNetwork": true}}));
        }
        assert_eq!(edges.len(), 2, "{}", shown(&edges));
    });
}
