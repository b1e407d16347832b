//! Which of a gadget's fields a table shows, and how a value reads in a cell.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;
use tracelet_core::gadgets::{Gadget, Scope, Shape};
use tracelet_core::text::{nearest, quoted};

use super::{Format, Options, Place};

/// Stands for a missing value, so that each row has as many words as the heading.
const ABSENT: &str = "-";

#[derive(Clone, Copy, Debug)]
pub struct Column {
    /// Dots lead into nested objects.
    key: &'static str,
    /// The heading, and what `--columns` calls it.
    pub name: &'static str,
    pub width: usize,
}

const TIME: Column = Column { key: "timestamp", name: "time", width: 12 };
const NODE: Column = Column { key: "k8s.node", name: "node", width: 0 };
const NAMESPACE: Column = Column { key: "k8s.namespace", name: "namespace", width: 0 };
const POD: Column = Column { key: "k8s.podName", name: "pod", width: 0 };
const CONTAINER: Column = Column { key: "k8s.containerName", name: "container", width: 0 };
/// What the lines of every gadget have.
pub const COMMON: [Column; 9] = [
    TIME,
    NODE,
    NAMESPACE,
    POD,
    CONTAINER,
    Column { key: "k8s.owner.name", name: "workload", width: 0 },
    Column { key: "k8s.podLabels", name: "labels", width: 0 },
    Column { key: "runtime.containerImageName", name: "image", width: 0 },
    Column { key: "runtime.containerId", name: "containerId", width: 0 },
];

pub fn choose(gadget: &Gadget, options: &Options, place: Place) -> Result<Vec<Column>, String> {
    let own = gadget.fields.iter().map(|field| {
        (Column { key: field.key, name: field.key, width: field.column_width.unwrap_or(0).into() }, field.column_width)
    });
    let known: Vec<Column> = own.clone().map(|(column, _)| column).chain(COMMON).collect();
    let wide = options.output == Format::Wide;
    let mut usual = origin(gadget, place, wide);
    let (mut shown, hidden): (Vec<_>, Vec<_>) = own.partition(|(_, width)| width.is_some());
    // The last usual column is the one that may be long, so it stays last.
    let last = shown.pop();
    usual.extend(shown.into_iter().chain(hidden.into_iter().filter(|_| wide)).chain(last).map(|(column, _)| column));

    let adjusts = options.columns.iter().all(|name| name.starts_with(['+', '-']));
    let mut chosen = if adjusts { usual } else { Vec::new() };
    for typed in &options.columns {
        let name = typed.trim().trim_start_matches(['+', '-']);
        let is_it = |column: &&Column| [column.name, column.key].iter().any(|known| known.eq_ignore_ascii_case(name));
        let Some(column) = known.iter().find(is_it) else {
            let nearest = nearest(name, known.iter().map(|column| column.name)).unwrap_or_default();
            return Err(format!("{} has no column {}; did you mean {nearest:?}?", gadget.name, quoted(name)));
        };
        chosen.retain(|other| other.key != column.key);
        if !typed.starts_with('-') {
            chosen.push(*column);
        }
    }
    Ok(chosen)
}

fn origin(gadget: &Gadget, place: Place, wide: bool) -> Vec<Column> {
    let in_cluster = place != Place::Host;
    let of_pods = in_cluster && matches!(gadget.scope, Scope::Container | Scope::Pod);
    let wanted = [
        (TIME, matches!(gadget.shape, Shape::Events | Shape::Recorder)),
        (NODE, (of_pods && wide) || (in_cluster && gadget.scope == Scope::Node)),
        (NAMESPACE, of_pods && (wide || place == Place::Namespaces)),
        (POD, of_pods),
        (CONTAINER, of_pods && (wide || gadget.scope == Scope::Container)),
    ];
    wanted.into_iter().filter_map(|(column, wanted)| wanted.then_some(column)).collect()
}

impl Column {
    pub fn heading(&self) -> String {
        self.name.to_uppercase()
    }

    pub fn cell(&self, row: &Value, zone: &TimeZone) -> String {
        let Some(value) = self.key.split('.').try_fold(row, Value::get) else { return ABSENT.into() };
        let time = value.as_i64().filter(|_| self.key == TIME.key);
        match time.and_then(|time| Timestamp::from_nanosecond(time.into()).ok()) {
            Some(time) => zone.to_datetime(time).strftime("%H:%M:%S%.3f").to_string(),
            None => Some(words(value)).filter(|text| !text.is_empty()).unwrap_or_else(|| ABSENT.into()),
        }
    }
}

fn words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => format!("{:.3}", number.as_f64().unwrap_or_default()),
        Value::Array(items) => items.iter().map(words).collect::<Vec<_>>().join(" "),
        Value::Object(fields) => {
            let field = |key: &str| fields.get(key).map(words);
            if let Some(address) = field("addr") {
                return endpoint(value, address);
            }
            // A syscall's argument, or a process.
            let pair = field("name").zip(field("content").or(field("value"))).or(field("comm").zip(field("pid")));
            let pairs = pair.map_or_else(
                || fields.iter().map(|(key, value)| (key.clone(), words(value))).collect(),
                |pair| vec![pair],
            );
            pairs.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
        }
        other => other.to_string(),
    }
}

/// A pod or Service by name, and anything else by address.
pub fn peer_name(endpoint: &Value) -> Option<String> {
    let text = |key: &str| endpoint.get(key)?.as_str();
    Some(format!("{}/{}/{}", text("kind")?, text("namespace")?, text("podname")?))
}

fn endpoint(value: &Value, address: String) -> String {
    let host = peer_name(value).unwrap_or(address);
    match value.get("port") {
        Some(port) if host.contains(':') => format!("[{host}]:{port}"),
        Some(port) => format!("{host}:{port}"),
        None => host,
    }
}
