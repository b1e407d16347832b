//! Functions of real programs in pods.

use tracelet_e2e::*;

/// Under the runtime's seccomp profile, which a probe must not run into.
fn program(namespace: &Namespace, node: &Node, script: &str) -> Pod {
    let confined = json!({"securityContext": {"seccompProfile": {"type": "RuntimeDefault"}}});
    namespace.pod("server").on(node).crun().with_programs().spec(confined).script(script).start()
}

#[test]
fn a_uprobe_shows_redis_commands() {
    // void slowlogPushEntryIfNeeded(client *c, robj **argv, int argc, long long duration) follows every command.
    // An object has its text after eight bytes.
    let fields = json!({
        "command": {"from": "arg1[0].8", "as": "string"},
        "key": {"from": "arg1[1].8", "as": "string"},
        "words": {"from": "arg2", "as": "int"},
    });
    let uprobe = json!({"path": "/usr/bin/redis-server", "symbol": "slowlogPushEntryIfNeeded"});
    let probe = json!({"uprobe": uprobe, "when": "arg2 > 1", "fields": fields});
    let gadget = Declared::create("redis", json!({"probes": [probe]}));
    on_each_node(|node| {
        let (namespace, other) = (Namespace::new("redis"), Namespace::new("other"));
        let pods = [&namespace, &other].map(|namespace| program(namespace, node, "exec redis-server --save ''"));
        pods.iter().for_each(|pod| drop(pod.wait_for_log("Ready to accept connections")));
        let trace = Trace::of(&gadget.name).on(node).pod(&pods[0]).start();
        pods[1].sh("redis-cli set foreign 1");
        assert_eq!(
            pods[0].sh("redis-cli set cart:17 full; redis-cli ping; redis-cli get cart:17").trim(),
            "OK\nPONG\nfull"
        );
        trace.stop();
        let events: Vec<Value> =
            trace.events().iter().map(|it| json!([it["command"], it["key"], it["words"]])).collect();
        assert_eq!(events, [json!(["set", "cart:17", 3]), json!(["get", "cart:17", 2])]);
    });
}

#[test]
fn a_uprobe_shows_a_go_functions_string_in_a_container_that_starts_later() {
    // func ParseRequestURI(rawURL string) (*URL, error), where a URL begins with its scheme
    let fields = json!({"url": {"from": "arg0", "as": "go-string"}, "scheme": {"from": "return.0", "as": "go-string"}, "latency": "duration"});
    let probe = json!({"uprobe": {"path": "shop-go", "symbol": "net/url.ParseRequestURI"}, "fields": fields});
    let gadget = Declared::create("go", json!({"probes": [probe]}));
    on_each_node(|node| {
        let namespace = Namespace::new("go");
        let trace = Trace::of(&gadget.name).on(node).filter(json!({"namespace": namespace.name})).start();
        let pod = program(&namespace, node, "exec /opt/shop-go serve");
        let ask = "curl -s -o /dev/null --retry 60 --retry-connrefused --request-target ftp://shop/status/200/é 127.0.0.1:8080";
        let event = eventually("an event", || {
            pod.sh(ask);
            trace.events().pop().ok_or_else(|| trace.status().to_string())
        });
        assert_includes(&event, json!({"url": "ftp://shop/status/200/é", "scheme": "ftp", "comm": "shop-go"}));
        assert!(event["latency"].as_u64().unwrap() > 0);
    });
}
