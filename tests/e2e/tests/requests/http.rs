use tracelet_e2e::*;

use super::{Recording, client, program, seconds, tally, text, wait_until};

/// As `shop-go` counts them: by the path's first segment, and the status.
fn by_route(event: &Value) -> String {
    format!("/{} {}", text(event, "route").split('/').nth(1).unwrap_or_default(), event["status"])
}

/// Has a pod of its own make the requests, which begins after the Trace. Gives what it has counted.
fn ask(namespace: &Namespace, node: &Node, name: &str, arguments: &str) -> Value {
    let pod = program(namespace, name, node, &format!("exec /opt/shop-go {arguments}")).create();
    assert_eq!(pod.wait_ended()["status"]["phase"], "Succeeded", "{}", pod.logs());
    serde_json::from_str(&pod.logs()).unwrap()
}

fn serves_as_its_client_counts(comm: &str, script: &str, kinds: &[&str]) {
    on_each_node(|node| {
        let namespace = Namespace::new("http");
        let (recording, helper) = (Recording::start(&namespace, node), client(&namespace, node));
        // A file is probed within a moment of its first process's start, and a client would connect in less.
        program(&namespace, "idle", node, "exec /opt/shop-go serve").start();
        let server = program(&namespace, "server", node, script).start();
        let address = server.ipv4();
        wait_until(&helper, &format!("nc {address} 8443 </dev/null"));
        let port = |kind: &str| if kind == "http" { 8080 } else { 8443 };
        let truths = Vec::from_iter(
            kinds.iter().map(|kind| ask(&namespace, node, kind, &format!("ask {kind} {address}:{}", port(kind)))),
        );
        let (events, warning) = recording.stop();
        assert_eq!(warning, "");
        assert_eq!(events.len(), 2000 * kinds.len());
        for (kind, truth) in kinds.iter().zip(truths) {
            let (protocol, tls) = (if *kind == "h2" { "http2" } else { "http" }, *kind != "http");
            let of_client =
                json!({"side": "client", "comm": "shop-go", "peer": "pod/server", "dst": {"port": port(kind)}});
            let of_server =
                json!({"side": "server", "comm": comm, "k8s": {"podName": "server"}, "src": {"port": port(kind)}});
            for mut wanted in [of_client, of_server] {
                merge(&mut wanted, json!({"protocol": protocol, "tls": tls}));
                assert_eq!(tally(&events, wanted.clone(), by_route), truth, "{wanted}");
                let own = || events.iter().filter(|event| includes(event, &wanted));
                let (slow, mut others): (Vec<&Value>, Vec<&Value>) =
                    own().partition(|event| event["route"] == "/slow/{id}");
                others.sort_by(|a, b| seconds(a).total_cmp(&seconds(b)));
                let (least, median) = (
                    slow.iter().map(|event| seconds(event)).fold(f64::MAX, f64::min),
                    seconds(others[others.len() / 2]),
                );
                println!(
                    "{comm} on {}, {kind}, {}: slow from {least:.2} s, median {median:.3} s",
                    node.name, wanted["side"]
                );
                assert!(least >= 1.99 && seconds(others[0]) < least, "{wanted}: {least}");
                for event in own() {
                    let number: u64 = text(event, "path").rsplit('/').next().unwrap().parse().unwrap();
                    let status = [(200, 200), (7, 404), (11, 503), (1, 200)]
                        .iter()
                        .find(|it| number.is_multiple_of(it.0))
                        .unwrap()
                        .1;
                    let error = (status == 503).then_some("Service Unavailable");
                    let trace_id = format!("{:032x}", number + 1);
                    assert_includes(
                        event,
                        json!({"status": status, "error": error, "traceId": trace_id, "unfinished": null, "incomplete": null}),
                    );
                }
            }
        }
    });
}

#[test]
fn nginx() {
    serves_as_its_client_counts("nginx", "exec nginx -e stderr -c /opt/shop.conf", &["http", "https", "h2"]);
}

#[test]
fn python() {
    serves_as_its_client_counts("python3", "exec python3 /opt/shop.py", &["http", "https"]);
}

#[test]
fn python_with_openssl_3_5() {
    // Outside the usual folders, a library that is loaded late is found only once a connection could not be read.
    let python = "/opt/trixie/python3 --library-path /opt/trixie/usr/lib/x86_64-linux-gnu --preload libssl.so.3 /usr/bin/python3";
    let check = "import ssl; assert ssl.OPENSSL_VERSION.startswith('OpenSSL 3.5')";
    serves_as_its_client_counts(
        "python3",
        &format!("{python} -c \"{check}\" && exec {python} /opt/shop.py"),
        &["https"],
    );
}

#[test]
fn node() {
    serves_as_its_client_counts("node", "exec node /opt/shop.js", &["http", "https", "h2"]);
}

#[test]
fn go() {
    serves_as_its_client_counts("shop-go", "exec /opt/shop-go serve", &["http", "https", "h2"]);
}

#[test]
fn etcds_grpc() {
    on_each_node(|node| {
        let namespace = Namespace::new("grpc");
        let script = "exec etcd --data-dir /tmp/etcd --unsafe-no-fsync --cert-file /opt/tls.crt --key-file /opt/tls.key \
            --enable-grpc-gateway=false --listen-client-urls https://0.0.0.0:2379,http://0.0.0.0:2378 \
            --advertise-client-urls https://127.0.0.1:2379";
        let (address, helper) = (program(&namespace, "etcd", node, script).start().ipv4(), client(&namespace, node));
        wait_until(&helper, &format!("curl -f http://{address}:2378/health"));
        program(&namespace, "idle", node, "exec /opt/shop-go serve").start();
        let recording = Recording::start(&namespace, node);
        let truth = ask(&namespace, node, "range", &format!("range {address}:2379"));
        helper.sh(&format!("etcdctl --dial-timeout 1m --command-timeout 1m --endpoints {address}:2378 put key secret"));
        let (events, _) = recording.stop();
        assert_eq!(truth, json!({"/etcdserverpb.KV 0": 857, "/etcdserverpb.KV 3": 143}));
        for side in ["client", "server"] {
            let wanted = json!({"side": side, "protocol": "grpc", "tls": true, "path": "/etcdserverpb.KV/Range"});
            assert_eq!(tally(&events, wanted.clone(), by_route), truth, "{side}");
            assert_eq!(
                tally(&events, wanted, |event| text(event, "error").into()),
                json!({"": 857, "INVALID_ARGUMENT": 143})
            );
            let put = json!({"side": side, "protocol": "grpc", "tls": false, "path": "/etcdserverpb.KV/Put"});
            assert_eq!(tally(&events, put, by_route), json!({"/etcdserverpb.KV 0": 1}));
        }
    });
}

#[test]
fn tls_that_cannot_be_read_is_named_in_a_warning() {
    let (namespace, node) = (Namespace::new("unread"), any_node());
    let (address, helper) =
        (program(&namespace, "server", node, "exec /opt/shop-go serve").start().ipv4(), client(&namespace, node));
    wait_until(&helper, &format!("nc {address} 8443 </dev/null"));
    // The Trace finds libssl through a process that can load it. A short one might end before that.
    helper.sh("gawk 'BEGIN { system(\"sleep 100000\") }' >/dev/null 2>&1 &");
    let trace = Trace::of("requests").on(node).pod(&helper).start();
    helper.sh(&format!("curl -k https://{address}:8443/status/200/1"));
    trace.wait_for_event(json!({"comm": "curl", "tls": true, "status": 200, "peer": "pod/server"}));
    assert_includes(&trace.status(), json!({"operationWarning": null}));
    // Busybox has its own TLS, which it uses when it finds no openssl.
    helper.try_exec(&["/bin/env", "PATH=/bin", "wget", "-qO-", &format!("https://{address}:8443/status/200/2")]);
    trace.wait_for("a warning", |status| {
        let warning = text(status, "operationWarning");
        warning.contains("could not be read") && warning.contains(&format!("in client to {address}:8443"))
    });
}
