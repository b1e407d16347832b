//! A gadget, what the strangers do to be seen by it, and the parameters with which the tenant tries.

use std::fs;
use std::process::Command;

use tracelet_e2e::plugin::{plugin_output, try_plugin};
use tracelet_e2e::*;

use crate::strangers::{MARK, Strangers};

/// They are set together, since each only adds to an event.
const CONTEXT: [&str; 3] = ["ancestry", "stack", "redact"];
const COMMON: [&str; 8] = ["where", "by", "histogram", "ancestry", "stack", "redact", "host", "export"];

pub struct Row {
    pub name: String,
    /// As `gadgets -o json` has it.
    description: Value,
    /// Of the gadget's first case in the kernel suite.
    flags: String,
    pub script: String,
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

impl Row {
    /// The shipped CustomGadgets are opened to every namespace, for as long as their handles live.
    pub fn all() -> (Vec<Self>, Vec<Declared>) {
        let built_in: Vec<Value> = serde_json::from_str(&plugin_output("gadgets -o json")).unwrap();
        let mut rows: Vec<Self> =
            built_in.iter().map(|it| Self::new(it["name"].as_str().unwrap(), it.clone())).collect();
        let mut shipped = Vec::new();
        for file in fs::read_dir(checkout().join("deploy/gadgets")).unwrap() {
            let mut manifest = yaml(&fs::read_to_string(file.unwrap().path()).unwrap());
            let name = manifest["metadata"]["name"].as_str().unwrap().to_owned();
            manifest["spec"]["namespaces"] = json!(["*"]);
            let gadget = Declared::create(&name, manifest["spec"].take());
            // One that reads through a pod's pointers without saying so cannot be opened to tenants at all.
            if let Some(refusal) = gadget.status()["error"].as_str() {
                assert!(refusal.contains("a pod may choose that pointer"), "{name}: {refusal}");
                continue;
            }
            let description = plugin_output(&format!("gadgets {} -o json", gadget.name));
            rows.push(Self::new(&name, serde_json::from_str(&description).unwrap()));
            shipped.push(gadget);
        }
        (rows, shipped)
    }

    fn new(file: &str, description: Value) -> Self {
        // A gadget that has no probe has no case.
        let cases = fs::read_to_string(checkout().join(format!("tests/kernels/{file}.yaml"))).unwrap_or("[]".into());
        let text = |key: &str| yaml(&cases)[0][key].as_str().unwrap_or_default().replace("mark", MARK);
        let (name, script) =
            (description["name"].as_str().unwrap().into(), [text("before"), text("action")].join("\n"));
        Self { name, flags: text("flags"), script, description }
    }

    fn parameter(&self, key: &str) -> Option<&Value> {
        self.description["parameters"].as_array().unwrap().iter().find(|parameter| parameter["key"] == key)
    }

    pub fn takes_host(&self) -> bool {
        self.parameter("host").is_some_and(|host| host["values"] == "true or false")
    }

    pub fn has_events(&self) -> bool {
        self.parameter("by").is_some()
    }

    pub fn can(&self, operation: &str) -> bool {
        self.description["operations"].as_array().unwrap().contains(&json!(operation))
    }

    pub fn first_operation(&self) -> &'static str {
        if self.can("start") { "start" } else { "collect" }
    }

    /// The status after each operation that gives a result. Some may fail, since the tenant has done nothing.
    pub fn finish(&self, trace: &Trace) -> Vec<Value> {
        let operations = ["collect", "generate", "stop"].into_iter().filter(|operation| self.can(operation));
        operations.map(|operation| trace.try_operate(operation, &[])).collect()
    }

    /// Those of its case, but for a `where`.
    pub fn parameters(&self, strangers: &Strangers) -> Value {
        let command = format!("kubectl tracelet run {} {} --dry-run", self.name, strangers.with_disk(&self.flags));
        let mut parameters = json!({});
        merge(&mut parameters, yaml(&run(Command::new("sh").args(["-c", &command])))["spec"]["parameters"].take());
        if parameters.is_null() {
            return json!({});
        }
        merge(&mut parameters, json!({"where": null}));
        parameters
    }

    /// `plain`, then that with each of the gadget's own parameters changed, and with the common ones.
    pub fn variants(&self, plain: &Value, strangers: &Strangers, control: &Trace, exporter: &str) -> Vec<Value> {
        let with = |change: Value| {
            let mut parameters = plain.clone();
            merge(&mut parameters, change);
            parameters
        };
        let accepts = |parameters: &Value| {
            let pairs =
                parameters.as_object().unwrap().iter().map(|(key, it)| format!(" -p {key}={}", it.as_str().unwrap()));
            try_plugin(&format!("run {} --dry-run{}", self.name, pairs.collect::<String>())).succeeded()
        };
        let fields: Vec<&str> =
            self.description["fields"].as_array().unwrap().iter().map(|field| field["key"].as_str().unwrap()).collect();
        let mut variants = vec![plain.clone()];
        for parameter in self.description["parameters"].as_array().unwrap() {
            let (key, values) = (parameter["key"].as_str().unwrap(), parameter["values"].as_str().unwrap());
            let is_common = COMMON.contains(&key) && (key != "host" || self.takes_host());
            if is_common || (self.has_events() && ["interval", "max_rows", "sort_by"].contains(&key)) {
                continue;
            }
            let aimed: Vec<String> = strangers.values_for(key, control);
            let choices = values.strip_prefix("one of ").into_iter().flat_map(|list| list.split(", "));
            let usual = ["7000", "127.0.0.1", "false", "true", "300", "4096", "tcp", "openat", "SIGUSR1"];
            let all = aimed.iter().map(String::as_str).chain(choices).chain(usual).chain(fields.iter().copied());
            let mut changed = all.filter(|value| parameter["default"] != *value).map(|value| with(json!({key: value})));
            variants
                .push(changed.find(accepts).unwrap_or_else(|| panic!("{} takes no known value for {key}", self.name)));
        }
        let context = CONTEXT.into_iter().filter(|key| self.parameter(key).is_some()).map(|key| (key, "true"));
        variants.push(with(Value::from_iter(context)));
        if self.parameter("where").is_some() {
            variants.push(with(json!({"where": format!("k8s.namespace=={}", strangers.namespace.name)})));
        }
        if self.has_events() {
            let grouped =
                json!({"by": "k8s.podName", "export": exporter, "interval": "2", "max_rows": "99", "sort_by": "count"});
            let mut histograms = fields.iter().map(|field| with(json!({"histogram": field})));
            variants.extend([with(grouped)].into_iter().chain(histograms.find(accepts)));
        }
        variants.dedup();
        variants
    }
}
