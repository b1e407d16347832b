use super::*;

#[test]
fn dns_pairs_queries_with_responses_over_udp_tcp_ipv4_and_ipv6() {
    on_each_site(|site| {
        let (client, server4, server6) = (&site.client, site.server.ipv4(), site.server.ipv6());
        let (client4, client6) = (client.ipv4(), client.ipv6());
        let trace = site.tenant_trace("dns").param("timeout", "300").start();
        let served = Trace::of("dns").on(site.node).pod(&site.server).start();
        let printed = site.act_after_neighbour(&format!(
            "query udp {server4} malformed 1 + query udp {server4} udp4.test 1 + query udp {server6} udp6.test 28 \
             + query tcp {server4} tcp4.test 1 + query tcp {server6} tcp6.test 28 \
             + query udp {server4} missing.test 1 + query udp {server4} silent.early 1"
        ));
        trace.wait_for_event(json!({"name": "silent.early."}));
        assert!(matching(&trace.events(), json!({"unanswered": true})).is_empty());

        trace.patch(json!({"spec": {"parameters": {"timeout": "1", "paths": "true"}}}));
        let unanswered = trace.wait_for_event(json!({"unanswered": true, "name": "silent.early."}));
        assert_includes(&unanswered, json!({"qr": "Q", "nameserver": server4, "comm": "workload", "cwd": null}));
        assert!(unanswered["latency"].as_u64().unwrap() >= 1_000_000_000);
        client.sh(&format!("cd /tmp; /bin/workload network query udp {server4} paths.test 1; true"));
        let events = site.finish(&trace);

        let network = namespace_id(client, "net");
        for (name, protocol, own, server, printed) in [
            ("udp4.test.", "UDP", &client4, &server4, &printed[1]),
            ("udp6.test.", "UDP", &client6, &server6, &printed[2]),
            ("tcp4.test.", "TCP", &client4, &server4, &printed[3]),
            ("tcp6.test.", "TCP", &client6, &server6, &printed[4]),
        ] {
            let (id, kind, address) =
                if *own == client4 { ("0001", "A", "192.0.2.7") } else { ("001c", "AAAA", "2001:db8::7") };
            let [query, response] = ["Q", "R"].map(|qr| only(&events, json!({"name": name, "qr": qr})));
            for event in [query, response] {
                assert_includes(event, json!({"id": id, "qtype": kind, "protocol": protocol, "nameserver": server}));
                assert_includes(event, json!({"comm": "workload", "netnsid": network, "k8s": {"podName": "client"}}));
            }
            let port = &printed["port"];
            assert_includes(query, json!({"pktType": "OUTGOING", "srcIP": own, "srcPort": port, "dstPort": 53}));
            assert_includes(response, json!({"pktType": "HOST", "dstIP": own, "dstPort": port, "pid": query["pid"]}));
            assert_includes(response, json!({"rcode": "No Error", "numAnswers": 1, "addresses": [address]}));
            assert!(response["latency"].as_u64().unwrap() > 0);
        }
        only(&events, json!({"name": "missing.test.", "rcode": "Non-Existent Domain", "numAnswers": 0}));
        let with_paths = first(&events, json!({"name": "paths.test.", "qr": "Q"}));
        assert_includes(with_paths, json!({"cwd": "/tmp", "exepath": "/bin/workload", "pcomm": "sh"}));
        assert_eq!(trace.status()["events"]["omitted"], 1, "the malformed query");

        // The server's sockets are older than its Trace.
        served.stop();
        let served = served.events();
        for name in ["udp6.test.", "tcp6.test."] {
            only(&served, json!({"name": name, "srcIP": client6, "qr": "Q", "pktType": "HOST", "comm": "workload"}));
            assert!(only(&served, json!({"name": name, "dstIP": client6, "qr": "R"}))["latency"].is_u64());
        }
    });
}

#[test]
fn a_query_is_unanswered_on_any_port_unless_it_went_to_a_group() {
    on_each_site(|site| {
        let (pod, server) = (site.node.neighbour(), site.server.ipv4());
        let unanswered = || Trace::of("dns").on(site.node).pod(pod).param("where", "unanswered==true,name^=silent");
        let (usual, chosen) =
            (unanswered().param("timeout", "1s").start(), unanswered().param("ports", "8053").start());
        let targets = [(&*server, 5353, "unicast"), ("224.0.0.251", 5353, "group"), (&server, 8053, "unusual")];
        act(pod, &targets.map(|(address, port, name)| format!("query-at {address} {port} silent.{name}")).join(" + "));
        usual.wait_for_event(json!({"name": "silent.unicast."}));
        for (trace, name) in [(usual, "silent.unicast."), (chosen, "silent.unusual.")] {
            assert_eq!(trace.stop()["events"]["seen"], 1, "{}", trace.output());
            only(&trace.events(), json!({"name": name}));
        }
    });
}
