//! Requests and packets of real servers and clients. The tests measure delays, so they run one at a time.

mod databases;
mod http;
mod packets;
mod peers;

use std::collections::BTreeMap;

use tracelet_e2e::*;

/// Under the runtime's seccomp profile, which a probe must not run into.
fn program(namespace: &Namespace, name: &str, node: &Node, script: &str) -> PodBuilder {
    let confined = json!({"securityContext": {"seccompProfile": {"type": "RuntimeDefault"}}});
    namespace.pod(name).on(node).crun().with_programs().spec(confined).script(script)
}

/// A pod whose commands are run with `exec`.
fn client(namespace: &Namespace, node: &Node) -> Pod {
    program(namespace, "client", node, "exec sleep 100000").start()
}

/// Waits until `command` succeeds.
fn wait_until(client: &Pod, command: &str) {
    client.sh(&format!("for try in $(seq 300); do {command} >/dev/null 2>&1 && exit; sleep 1; done; {command}"));
}

/// A Trace of a whole namespace, with room for all its events.
struct Recording<'a> {
    trace: Trace,
    node: &'a Node,
}

impl<'a> Recording<'a> {
    fn start(namespace: &Namespace, node: &'a Node) -> Self {
        let trace = Trace::of("requests").on(node).filter(json!({"namespace": namespace.name}));
        Self { trace: trace.spec(json!({"outputMode": "File"})).start(), node }
    }

    /// Its events, in which nothing is private, and its warning.
    fn stop(self) -> (Vec<Value>, String) {
        let status = self.trace.stop();
        let text = self.node.sh(&format!("cat /var/log/tracelet/{}/{}*", self.trace.namespace, self.trace.name));
        assert_includes(&status, json!({"events": {"omitted": 0, "lost": 0, "kept": text.lines().count()}}));
        assert_eq!(text.lines().find(|line| line.contains("secret")), None);
        (json_lines(&text), status["operationWarning"].as_str().unwrap_or_default().into())
    }
}

/// How many of the events that include `wanted` have each `key`.
fn tally(events: &[Value], wanted: Value, key: impl Fn(&Value) -> String) -> Value {
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    events
        .iter()
        .filter(|event| includes(event, &wanted))
        .for_each(|event| *counts.entry(key(event)).or_default() += 1);
    json!(counts)
}

fn text<'a>(event: &'a Value, key: &str) -> &'a str {
    event[key].as_str().unwrap_or_default()
}

fn seconds(event: &Value) -> f64 {
    event["latency"].as_f64().unwrap() / 1e9
}
