use super::*;

#[test]
fn network_graph_names_each_edge_once_and_generates_a_policy_that_the_api_server_accepts() {
    on_each_site(|site| {
        let (shop, server) = (Namespace::new("graph"), &site.server);
        let (server4, server6) = (server.ipv4(), server.ipv6());
        let web = shop.pod("web").on(site.node).crun().label("app", "web").label("pod-template-hash", "1");
        let web = web.command(&["/bin/workload", "network", "serve"]).create();
        let service = json!({
            "metadata": {"name": "cache"},
            "spec": {"selector": {"app": "cache"}, "ports": [{"port": 80, "targetPort": 8080}]},
        });
        let service = api::create(&format!("/api/v1/namespaces/{}/services", shop.name), &service);
        let service = service["spec"]["clusterIP"].as_str().unwrap();
        // Only the API server knows this pod, as it does the pods of other nodes. No packet reaches it.
        let far_address = format!("10.245.{}.{}", fastrand::u8(..), fastrand::u8(1..255));
        let nowhere = json!({"nodeName": null, "schedulerName": "none"});
        let far = shop.pod("far").label("app", "far").spec(nowhere).create();
        let status = json!({"status": {"podIP": far_address, "podIPs": [{"ip": far_address}]}});
        api::patch(&format!("{}/status", far.path()), &status);
        wait_ready(&web);
        let web4 = web.ipv4();
        // A connection that is older than the Traces, and goes on sending.
        web.sh(&format!(
            "(while echo; do sleep 2; done | /bin/nc 127.0.0.1 {SINK}) >/dev/null 2>&1 &
             until netstat -tn | grep -q ESTABLISHED; do sleep 1; done"
        ));

        let admin = Trace::of("network-graph").on(site.node).pod(&web).start();
        let tenant = Trace::of("network-graph").on(site.node).in_namespace(&shop.name).start();
        let traffic = format!("connect {server4} {SINK} + echo {server6} {SINK}");
        act(
            &web,
            &format!("{traffic} + {traffic} + abandon {service} 80 + abandon {far_address} 81 + echo ::1 {SINK}"),
        );
        act(server, &format!("{traffic} + echo {web4} {SINK} + connect {web4} {SINK}"));

        tenant.wait_for("all edges", |status| status["events"]["kept"].as_u64() >= Some(10));
        tenant.stop();
        let edges = tenant.events();
        assert_eq!(edges.len(), 10, "{}", shown(&edges));
        assert!(!tenant.output().contains(&server.namespace));
        let raw = json!({"addr": server4, "version": 4, "kind": "raw"});
        assert_eq!(only(&edges, json!({"pktType": "OUTGOING", "dst": {"addr": server4}}))["dst"], raw);
        for direction in ["OUTGOING", "HOST"] {
            only(&edges, json!({"pktType": direction, "proto": "TCP", "port": SINK, "dst": {"addr": "127.0.0.1"}}));
        }
        only(&edges, json!({"port": 80, "dst": {"kind": "svc", "podname": "cache", "namespace": shop.name}}));
        only(&edges, json!({"port": 81, "dst": {"kind": "pod", "podname": "far", "podlabels": {"app": "far"}}}));

        let edges = admin.wait_for("all edges", |status| status["events"]["kept"] == 10);
        let edges = json_lines(edges["output"].as_str().unwrap());
        let peer =
            json!({"kind": "pod", "namespace": server.namespace, "podname": "server", "podlabels": {"app": "server"}});
        for (direction, protocol, address) in [
            ("OUTGOING", "TCP", &server4),
            ("OUTGOING", "UDP", &server6),
            ("HOST", "TCP", &server4),
            ("HOST", "UDP", &server4),
        ] {
            let edge =
                only(&edges, json!({"pktType": direction, "proto": protocol, "port": SINK, "dst": {"addr": address}}));
            assert_includes(edge, json!({"dst": peer, "comm": "workload", "podLabels": {"app": "web"}}));
            assert_eq!(edge["podIP"], if *address == server4 { web4.clone() } else { web.ipv6() });
        }

        assert_includes(&admin.operate("generate"), json!({"state": "Started", "operationWarning": null}));
        let applied = try_kubectl(&["apply", "--validate=strict", "-o", "json", "-f", "-"], &admin.output());
        let policy: Value = serde_json::from_str(&applied.expect_success("applying the policy")).unwrap();
        let app = |name: &str| json!({"matchLabels": {"app": name}});
        let servers = json!([{
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": server.namespace}},
            "podSelector": app("server"),
        }]);
        let both = json!([{"protocol": "TCP", "port": SINK}, {"protocol": "UDP", "port": SINK}]);
        let to_app =
            |name, port| json!({"to": [{"podSelector": app(name)}], "ports": [{"protocol": "TCP", "port": port}]});
        let spec = json!({
            "podSelector": app("web"),
            "policyTypes": ["Ingress", "Egress"],
            "ingress": [{"from": servers, "ports": both}],
            "egress": [to_app("cache", 8080), to_app("far", 81), {"to": servers, "ports": both}],
        });
        assert_eq!((&policy["spec"], &policy["metadata"]["namespace"]), (&spec, &json!(shop.name)));

        // While the pod is not selected, its traffic is missed.
        for (podname, containers) in [("other", 0), ("web", 1)] {
            admin.patch(json!({"spec": {"filter": {"podname": podname}}}));
            admin.wait_for("the edit", |status| status["containers"].as_u64().unwrap_or(0) == containers);
        }
        assert!(admin.operate("generate")["operationWarning"].as_str().unwrap().contains("has a gap"));
    });
}

#[test]
fn a_cluster_wide_network_graph_generates_the_policies_of_all_nodes() {
    let sites: Vec<_> = nodes().iter().map(site).collect();
    let tenants: Vec<_> = sites.iter().map(|site| site.tenant.name.as_str()).collect();
    let trace = Trace::of("network-graph").filter(json!({"namespace": tenants.join(",")})).start_on_all_nodes();
    for site in &sites {
        act(&site.client, &format!("connect {} 7701", site.server.ipv4()));
    }
    for tenant in &tenants {
        trace.wait_for_event(json!({"port": 7701, "k8s": {"namespace": tenant}}));
    }
    trace.operate("generate");
    let document = trace.document();
    let policies = document["items"].as_array().cloned().unwrap_or_else(|| vec![document.clone()]);
    assert_eq!(policies.len(), sites.len(), "{document:#}");
    for tenant in tenants {
        let policy = only(&policies, json!({"metadata": {"namespace": tenant, "name": "client-network"}}));
        let to_server = |rule: &&Value| rule["to"][0]["podSelector"]["matchLabels"]["app"] == "server";
        let rule = policy["spec"]["egress"].as_array().unwrap().iter().find(to_server).unwrap();
        only(rule["ports"].as_array().unwrap(), json!({"protocol": "TCP", "port": 7701}));
    }
    try_kubectl(&["apply", "--dry-run=server", "-f", "-"], &trace.output()).expect_success("applying the policies");
}

#[test]
fn an_older_connection_to_a_listener_without_a_backlog_is_an_ingress_edge() {
    on_each_node(|node| {
        let shop = Namespace::new("backlog");
        let start = |name: &str, action: &[&str]| {
            let pod =
                shop.pod(name).on(node).crun().command(&[&["/bin/workload", "network"], action].concat()).create();
            wait_ready(&pod);
            pod
        };
        let server = start("server", &["no-backlog", "7330"]);
        start("client", &["chat", &server.ipv4(), "7330"]);
        let trace = Trace::of("network-graph").on(node).pod(&server).start();
        trace.wait_for_event(json!({"pktType": "HOST", "port": 7330, "dst": {"podname": "client"}}));
        assert_eq!(trace.stop()["events"]["seen"], 1, "{}", trace.output());
    });
}

#[test]
fn a_pod_on_another_node_is_named_by_its_second_address() {
    let (site, shop) = (site(any_node()), Namespace::new("second"));
    let web = shop.pod("web").on(site.node).crun().start();
    // Only the API server knows this pod. Its address is in the cluster's range, and no packet reaches it.
    let network = web.ipv6().parse::<std::net::Ipv6Addr>().unwrap().segments();
    let second = format!("{:x}:{:x}:fff::{:x}", network[0], network[1], fastrand::u16(1..));
    let far = shop.pod("far").spec(json!({"nodeName": null, "schedulerName": "none"})).create();
    let status = json!({"status": {"podIP": "10.246.0.9", "podIPs": [{"ip": "10.246.0.9"}, {"ip": second}]}});
    api::patch(&format!("{}/status", far.path()), &status);
    let trace = Trace::of("network-graph").on(site.node).pod(&web).start();
    act(&web, &format!("abandon {second} 82"));
    assert_includes(&trace.wait_for_event(json!({"port": 82}))["dst"], json!({"kind": "pod", "podname": "far"}));
}
