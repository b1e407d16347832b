//! One table over every gadget and parameter: a tenant's Trace shows nothing of a neighbour that runs the same image, of a
//! host-network pod's node, or of the host.
//!
//! The gadgets and their parameters come from the plugin, and what the strangers do from the kernel suite, which has a
//! case for each gadget. So a new gadget is in the table by itself.

mod row;
mod strangers;
mod tenant;

use std::panic::{AssertUnwindSafe, catch_unwind};

use row::Row;
use strangers::Strangers;
use tenant::Tenant;
use tracelet_e2e::*;

#[test]
fn no_gadget_or_parameter_shows_a_tenant_anything_of_others() {
    let (config, exporter) = (ConfigChange::new(), Exporter::create(json!({"prometheus": {}, "namespaces": ["*"]})));
    config.set(json!({"limits": {"tracesPerNamespace": 32}}));
    let (mut rows, _shipped) = Row::all();
    if let Ok(only) = std::env::var("TRACELET_GADGETS") {
        rows.retain(|row| only.split(',').any(|name| row.name.starts_with(name)));
    }
    assert!(!rows.is_empty());
    on_each_node(|node| {
        let _room = Room::make(node);
        let (tenant, strangers) = (Tenant::start(node), Strangers::start(node));
        let fails =
            |row: &&Row| catch_unwind(AssertUnwindSafe(|| check(row, node, &tenant, &strangers, &exporter))).is_err();
        let failed: Vec<&str> = rows.iter().filter(fails).map(|row| row.name.as_str()).collect();
        assert!(failed.is_empty(), "{failed:?}");
    });
}

fn check(row: &Row, node: &Node, tenant: &Tenant, strangers: &Strangers, exporter: &Exporter) {
    let trace = |namespace: &str, parameters: &Value| {
        Trace::of(&row.name).on(node).in_namespace(namespace).spec(json!({"parameters": parameters})).create()
    };
    let plain: Value = row.parameters(strangers);
    if row.takes_host() {
        let mut with_host = plain.clone();
        with_host["host"] = json!("true");
        let refusal = trace(&tenant.namespace.name, &with_host).try_operate(row.first_operation(), &[]);
        assert!(is_refused(&refusal), "{}: {refusal:#}", row.name);
    }
    // The neighbour's own Trace shows that there was something to see.
    let control = trace(&strangers.namespace.name, &plain);
    if is_refused(&control.wait_for("a verdict on the spec", |status| status["conditions"].is_array())) {
        return println!("{} on {}: refused", row.name, node.name);
    }
    control.operate(row.first_operation());

    let variants: Vec<Value> = row.variants(&plain, strangers, &control, &exporter.name);
    let traces: Vec<Trace> = variants.iter().map(|parameters| trace(&tenant.namespace.name, parameters)).collect();
    for trace in traces.iter().filter(|_| row.can("start")) {
        // A helper Trace has no run of its own.
        let is_helper = trace.get()["spec"]["parameters"]["name"].is_string();
        (!is_helper).then(|| trace.start());
    }
    strangers.act(&row.name, &row.script);
    if row.can("start") {
        control.wait_for("the neighbour's own events", |status| {
            !row.has_events() || status["events"]["seen"].as_u64() > Some(0)
        });
    }
    assert!(
        row.finish(&control).iter().any(|status| status["events"]["seen"].as_u64() > Some(0)),
        "{} saw nothing",
        row.name
    );

    let series: String = node.agent().http("/metrics/traces");
    for (trace, parameters) in traces.iter().zip(&variants) {
        assert!(!series.contains(&trace.name), "{series}");
        for status in row.finish(trace) {
            tenant.assert_only_its_own(&status, row.has_events(), &format!("{} with {parameters}", row.name));
        }
    }
    traces.iter().chain([&control]).for_each(Trace::delete);
    println!("{} on {}: {} sets of parameters", row.name, node.name, variants.len());
}

fn is_refused(status: &Value) -> bool {
    status["operationError"].as_str().is_some_and(|error| error.contains("admin namespace"))
}

/// Raises the agent's memory limit until it is dropped, so that all of a gadget's Traces are let in at once.
struct Room(&'static Node, String);

impl Room {
    fn make(node: &'static Node) -> Self {
        let raise = "cat memory.max; echo 8G | tee ../memory.max memory.max >/dev/null";
        Self(node, node.sh(&format!("cd {}; {raise}", node.agent().cgroup())))
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.0.try_sh(&format!(
            "cd {}; echo {} | tee memory.max ../memory.max",
            self.0.agent().cgroup(),
            self.1.trim()
        ));
    }
}
