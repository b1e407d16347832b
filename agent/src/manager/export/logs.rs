//! Events and whole results as OTLP's logs. The body is their JSON, and the attributes are what has a conventional name.

use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::logs::v1::{LogRecord, SeverityNumber};
use tracelet_core::event::Value;
use tracelet_core::event::identity::TIMESTAMP;
use tracelet_core::gadgets::{Gadget, Shape};

use super::conventions::{PLACE, PROCESS, renamed};

/// An item of a result has its place among its own fields.
const IDENTITY: &[(&str, &str)] =
    &[("k8s.namespace", PLACE[0]), ("k8s.podName", PLACE[1]), ("k8s.containerName", PLACE[2])];

fn own_names(gadget: &Gadget) -> &'static [(&'static str, &'static str)] {
    match gadget.name {
        "execsnoop" => &[
            ("args", "process.command_args"),
            ("ppid", "process.parent_pid"),
            ("cwd", "process.working_directory"),
            ("exepath", "process.executable.path"),
        ],
        "opensnoop" => &[("path", "file.path")],
        "dns" => &[("name", "dns.question.name")],
        "tcpconnect" | "tcptracer" | "tcpretrans" => &[
            ("src.addr", "network.local.address"),
            ("src.port", "network.local.port"),
            ("dst.addr", "network.peer.address"),
            ("dst.port", "network.peer.port"),
        ],
        "oomkill" => &[("kpid", "process.pid"), ("kcomm", "process.executable.name")],
        "blackbox" => &[("exitCode", "process.exit.code"), ("cause", "error.type")],
        _ => &[],
    }
}

pub fn of_event(gadget: &Gadget, time: u64, fields: &Value) -> LogRecord {
    let is_failure: bool = matches!(gadget.name, "blackbox" | "oomkill");
    let (severity, word) = if is_failure { (SeverityNumber::Error, "ERROR") } else { (SeverityNumber::Info, "INFO") };
    let body: String = fields.as_str().map_or_else(|| fields.to_json(), String::from);
    LogRecord {
        time_unix_nano: time,
        observed_time_unix_nano: time,
        severity_number: severity.into(),
        severity_text: word.into(),
        event_name: format!("tracelet.{}", gadget.name),
        body: Some(AnyValue { value: Some(Any::StringValue(body)) }),
        attributes: [IDENTITY, PROCESS, own_names(gadget)]
            .into_iter()
            .flat_map(|names| renamed(fields, names))
            .collect(),
        ..LogRecord::default()
    }
}

/// One for each item of a list, or else one for the whole.
pub fn of_result<'a>(gadget: &'a Gadget, now: u64, result: &'a Value) -> impl Iterator<Item = LogRecord> {
    let items: &[Value] = if let Value::List(items) = result { items } else { std::slice::from_ref(result) };
    items.iter().filter_map(move |item| {
        let time: Option<u64> = item.get(TIMESTAMP).and_then(Value::as_integer);
        // A recorder also lists its containers, which is no result.
        (time.is_some() || gadget.shape != Shape::Recorder).then(|| of_event(gadget, time.unwrap_or(now), item))
    })
}
