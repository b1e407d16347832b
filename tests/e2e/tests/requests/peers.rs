use tracelet_e2e::*;

use super::{client, program, tally, text, wait_until};

#[test]
fn a_tenant_gets_rates_and_errors_by_route_and_only_its_own_peers_names() {
    let (own, other, node) = (Namespace::new("own"), Namespace::new("other"), any_node());
    let serve = |namespace| program(namespace, "web", node, "exec /opt/shop-go serve").start().ipv4();
    let (near, far, helper) = (serve(&own), serve(&other), client(&own, node));
    wait_until(&helper, &format!("nc {near} 8080 </dev/null && nc {far} 8080 </dev/null"));
    let tenant = || Trace::of("requests").on(node).in_namespace(&own.name).pod(&helper);
    let (groups, failures) =
        (tenant().param("by", "peer,method,route").start(), tenant().param("where", "status>=500"));
    let failures = failures.param("payload", "12").start();
    helper.sh(&format!(
        "curl -s 'http://{near}:8080/status/{{200,503}}/[1-3]' http://{far}:8080/status/200/4 >/dev/null"
    ));
    groups.stop();
    failures.stop();

    let sum = |peer: &str, key: &str| -> u64 {
        let wanted = json!({"peer": peer, "method": "GET", "route": "/status/{id}/{id}"});
        groups.rows().iter().filter(|row| includes(row, &wanted)).map(|row| row[key].as_u64().unwrap()).sum()
    };
    assert_eq!(
        [sum("pod/web", "count"), sum("pod/web", "errors"), sum(&far, "count")],
        [6, 3, 1],
        "{}",
        groups.output()
    );
    let shown = |event: &Value| format!("{} {}", text(event, "request"), text(event, "response"));
    assert_eq!(
        tally(&failures.events(), json!({"peerNamespace": own.name}), shown),
        json!({"GET /status/ HTTP/1.1 503": 3})
    );
}

#[test]
fn an_admin_can_forbid_payloads() {
    let (namespace, node, config) = (Namespace::new("forbidden"), any_node(), ConfigChange::new());
    config.set(json!({"enforcedParameters": {"requests": {"payload": "0"}, "*": {"host": "false"}}}));
    let pod = namespace.pod("web").on(node).script("httpd -p 8080; exec sleep 100000").start();
    let trace = Trace::of("requests").on(node).pod(&pod).param("payload", "1Ki").start();
    trace.wait_for("the admin's value", |status| text(status, "operationWarning").contains("payload"));
    pod.try_exec(&["/bin/wget", "-qO-", "http://127.0.0.1:8080/nope"]);
    trace.wait_for_event(json!({"status": 404, "request": null, "response": null}));
}

#[test]
fn a_trace_that_starts_in_mid_connection_pairs_nothing_wrongly() {
    on_each_node(|node| {
        let namespace = Namespace::new("midway");
        let (address, helper) =
            (program(&namespace, "server", node, "exec /opt/shop-go serve").start().ipv4(), client(&namespace, node));
        wait_until(&helper, &format!("nc {address} 8443 </dev/null"));
        let load = |options: &str, base: &str| {
            format!(
                "h2load -c 1 -D 3600 --rps 30 {options} {base}/status/201/1 {base}/status/202/2 {base}/status/404/3 >/dev/null & "
            )
        };
        let (plain, encrypted) = (format!("http://{address}:8080"), format!("https://{address}:8443"));
        program(&namespace, "load", node, &(load("--h1 -m 3", &plain) + &load("--h1", &encrypted) + "wait")).start();
        wait_until(&helper, &format!("curl -f {plain}/status/200/1"));
        let trace = Trace::of("requests")
            .on(node)
            .filter(json!({"namespace": namespace.name}))
            .param("by", "side,tls,path,status")
            .start();
        let rows = eventually("pairs of each kind", || {
            Some(trace.rows())
                .filter(|rows| {
                    let kinds = tally(rows, json!({}), |row| format!("{} {} {}", row["side"], row["tls"], row["path"]));
                    kinds.as_object().unwrap().len() >= 12
                })
                .ok_or_else(|| trace.output())
        });
        for row in rows {
            assert!(text(&row, "path").contains(&row["status"].to_string()), "{row}");
        }
    });
}
