use super::*;

#[test]
fn tcpconnect_says_how_each_attempt_ended() {
    on_each_site(|site| {
        let (client, server4, server6) = (&site.client, site.server.ipv4(), site.server.ipv6());
        let trace = site.tenant_trace("tcpconnect").start();
        let printed = site.act_after_neighbour(&format!(
            "connect {server4} {SINK} + connect {server6} {SINK} + connect ::ffff:{server4} 7101 \
             + unanswered 7102 timeout + unanswered 7104 abort + unroutable 7103"
        ));
        client.sh("/bin/workload network unanswered 7105 forever >/dev/null 2>&1 & echo $! >/tmp/hanging");
        let pending = trace.wait_for_event(json!({"dst": {"port": 7105}, "result": "pending"}));
        let events = site.finish(&trace);
        client.sh("kill $(cat /tmp/hanging)");

        for (own, server, printed) in [(client.ipv4(), &server4, &printed[0]), (client.ipv6(), &server6, &printed[1])] {
            let event = only(&events, json!({"src": end(&own, printed["port"].clone()), "dst": end(server, SINK)}));
            assert_includes(event, json!({"result": "connected", "err": 0, "comm": "workload", "uid": 0, "gid": 0}));
            assert_eq!(event["ipversion"], event["dst"]["version"]);
            assert!(event["latency"].as_u64().unwrap() > 0 && event["pid"].as_u64().unwrap() > 1);
        }
        let refused = only(&events, json!({"dst": end(&server4, 7101)}));
        assert_includes(refused, json!({"result": "refused", "err": libc::ECONNREFUSED, "ipversion": 4}));
        assert_includes(refused, json!({"mountnsid": namespace_id(client, "mnt"), "k8s": {"containerName": "main"}}));
        let timeout = only(&events, json!({"dst": {"port": 7102}, "result": "timeout", "err": libc::ETIMEDOUT}));
        assert!(timeout["latency"].as_u64().unwrap() > 1_000_000_000);
        let unroutable = only(&events, json!({"dst": end("127.0.0.1", 7103)}));
        assert_includes(unroutable, json!({"result": "unreachable", "err": libc::ENETUNREACH, "latency": 0}));
        only(&events, json!({"dst": {"port": 7104}, "result": "aborted", "err": 0}));
        assert!(pending["latency"].as_u64().unwrap() >= 5_000_000_000);
        only(&events, json!({"dst": {"port": 7105}, "result": "pending"}));
    });
}

#[test]
fn tcptracer_follows_both_ends_of_a_connection() {
    on_each_site(|site| {
        let trace = site.tenant_trace("tcptracer").start();
        let printed = site.act_after_neighbour("pair 127.0.0.1 7201 + pair ::1 7201 + connect ::1 7202");
        let events = site.finish(&trace);
        for (address, printed) in [("127.0.0.1", &printed[0]), ("::1", &printed[1])] {
            let (client, server) = (end(address, printed["port"].clone()), end(address, 7201));
            let step = |operation, src, dst| only(&events, json!({"operation": operation, "src": src, "dst": dst}));
            let connect = step("connect", &client, &server);
            assert_includes(connect, json!({"result": "connected", "comm": "workload"}));
            for event in
                [step("accept", &server, &client), step("close", &client, &server), step("close", &server, &client)]
            {
                assert_includes(event, json!({"pid": connect["pid"], "comm": "workload", "result": null}));
            }
        }
        assert_eq!(matching(&events, json!({"src": {"port": 7201}})).len(), 4, "a listener's close is no event");
        assert_includes(only(&events, json!({"dst": {"port": 7202}})), json!({"operation": "connect-failed"}));
    });
}

#[test]
fn tcpretrans_sees_syns_synacks_and_data_sent_again() {
    on_each_site(|site| {
        let trace = site.tenant_trace("tcpretrans").start();
        let printed = site.act_after_neighbour("deaf-sender 127.0.0.1 7301 + deaf-sender ::1 7301");
        let events = site.finish(&trace);
        for (address, printed) in [("127.0.0.1", &printed[0]), ("::1", &printed[1])] {
            let (client, server) = (end(address, printed["port"].clone()), end(address, 7301));
            first(&events, json!({"src": client, "dst": server, "state": "SYN_SENT", "tcpflags": ["SYN"], "bytes": 0}));
            first(&events, json!({"src": server, "dst": client, "state": "SYN_RECV", "tcpflags": ["SYN", "ACK"]}));
            let data = first(&events, json!({"src": client, "dst": server, "state": "ESTABLISHED"}));
            assert_includes(data, json!({"bytes": 100, "tcpflags": ["PSH", "ACK"], "k8s": {"containerName": "main"}}));
        }
        let own = json!({"netnsid": namespace_id(&site.client, "net")});
        assert_eq!(matching(&events, json!({"dst": {"port": 7301}})).into_iter().find(|e| !includes(e, &own)), None);
    });
}

/// A firewall rule of the node, for as long as this lives.
struct Rule<'a>(&'a Node, String);

impl Drop for Rule<'_> {
    fn drop(&mut self) {
        self.0.try_sh(&format!("iptables --wait -D {}", self.1));
    }
}

#[test]
fn tcpdrop_gives_the_reason_with_a_socket_without_one_and_on_the_node() {
    on_each_site(|site| {
        let (node, client) = (site.node, &site.client);
        let rule = Rule(node, "INPUT -p tcp --dport 7403 -j DROP".into());
        node.sh(&format!("iptables --wait -I {}", rule.1));
        let trace = site.tenant_trace("tcpdrop").start();
        let actions = format!("deaf-sender 127.0.0.1 7401 + connect ::1 7402 + abandon {} 7403", node.address);
        let printed = site.act_after_neighbour(&actions);
        let events = site.finish(&trace);

        let (sender, network) = (end("127.0.0.1", printed[0]["port"].clone()), namespace_id(client, "net"));
        let has_reasons = node.kernel != "5.10";
        let reason = |name: &str| if has_reasons { json!(name) } else { Value::Null };
        first(&events, json!({"dst": sender, "reason": reason("SOCKET_FILTER"), "tcpflags": ["SYN", "ACK"]}));
        if has_reasons {
            let repeated =
                first(&events, json!({"src": sender, "dst": end("127.0.0.1", 7401), "reason": "TCP_OLD_DATA"}));
            assert_includes(
                repeated,
                json!({"state": "ESTABLISHED", "netnsid": network, "k8s": {"containerName": "main"}}),
            );
        } else {
            assert!(trace.status()["operationWarning"].as_str().unwrap().contains("gives no drop reasons"));
        }
        assert!(matching(&events, json!({"reason": "QUEUE_PURGE"})).is_empty());
        let closed = only(&events, json!({"dst": end("::1", 7402)}));
        assert_includes(
            closed,
            json!({"reason": reason("NO_SOCKET"), "tcpflags": ["SYN"], "state": null, "netnsid": network}),
        );
        assert_includes(&closed["k8s"], json!({"podName": "client", "containerName": null}));
        let filtered = matching(&events, json!({"dst": end(&node.address, 7403)}));
        assert!(!filtered.is_empty(), "{}", shown(&events));
        let own = json!({"src": {"addr": client.ipv4()}, "reason": reason("NETFILTER_DROP")});
        filtered.into_iter().for_each(|event| assert_includes(event, own.clone()));
    });
}

#[test]
fn snisnoop_names_the_server_and_the_process_and_counts_a_cut_hello() {
    on_each_site(|site| {
        let (server4, server6) = (site.server.ipv4(), site.server.ipv6());
        let trace = site.tenant_trace("snisnoop").start();
        let printed = site.act_after_neighbour(&format!(
            "hello {server4} {SINK} cut.test cut + hello {server4} {SINK} whole.test whole \
             + hello {server6} {SINK} split.test split"
        ));
        let events = site.finish(&trace);
        assert_eq!(events.len(), 2, "{}", shown(&events));
        for (name, server, printed) in [("whole.test", &server4, &printed[1]), ("split.test", &server6, &printed[2])] {
            let event =
                only(&events, json!({"name": name, "dst": end(server, SINK), "src": {"port": printed["port"]}}));
            assert_includes(event, json!({"pktType": "OUTGOING", "comm": "workload", "uid": 0}));
        }
        assert_eq!(events[0]["netnsid"], namespace_id(&site.client, "net"));
        let status = trace.status();
        assert_includes(&status["events"], json!({"seen": 3, "kept": 2, "omitted": 1}));
        assert!(status["operationWarning"].as_str().unwrap().contains("incomplete ClientHellos"));
    });
}

#[test]
fn an_accept_that_was_blocked_before_the_trace_is_reported() {
    on_each_site(|site| {
        let server = Namespace::new("blocked");
        let pod = server.pod("server").on(site.node).crun().command(&["/bin/workload", "network", "serve"]).create();
        wait_ready(&pod);
        let trace = Trace::of("tcptracer").on(site.node).pod(&pod).start();
        let port = act(&site.client, &format!("connect {} {SINK}", pod.ipv4()))[0]["port"].clone();
        trace.wait_for_event(json!({"operation": "accept", "comm": "workload", "dst": end(&site.client.ipv4(), port)}));
    });
}

#[test]
fn snisnoop_has_a_name_that_comes_in_the_second_segment() {
    on_each_site(|site| {
        // The other test of this gadget counts the client's hellos.
        let (sender, name) = (site.node.neighbour(), unique("late"));
        let trace = Trace::of("snisnoop").on(site.node).pod(sender).start();
        act(sender, &format!("hello {} {SINK} {name} late", site.server.ipv4()));
        assert_includes(&trace.stop()["events"], json!({"seen": 1, "kept": 1}));
        only(&trace.events(), json!({"name": name, "comm": "workload"}));
    });
}
