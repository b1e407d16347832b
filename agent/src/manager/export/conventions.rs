//! OpenTelemetry's names for pods, containers and processes.

use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use tracelet_core::containers::Container;
use tracelet_core::event::Value;

use super::Origin;

pub const PLACE: [&str; 3] = ["k8s.namespace.name", "k8s.pod.name", "k8s.container.name"];
/// The kinds of owner that have a name of their own.
const OWNERS: [&str; 6] = ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"];

/// By the key of a field.
pub const PROCESS: &[(&str, &str)] = &[
    ("pid", "process.pid"),
    ("comm", "process.executable.name"),
    ("uid", "process.user.id"),
    ("user", "process.user.name"),
    ("tid", "thread.id"),
];

pub fn text(key: &str, value: &str) -> KeyValue {
    attribute(key, Any::StringValue(value.into()))
}

pub fn attribute(key: &str, value: Any) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}

/// The attributes for those of an event's fields that `names` has.
pub fn renamed<'a>(event: &'a Value, names: &'a [(&str, &str)]) -> impl Iterator<Item = KeyValue> {
    names
        .iter()
        .filter_map(move |(key, name)| Some(attribute(name, any(key.split('.').try_fold(event, Value::member)?)?)))
}

fn any(value: &Value) -> Option<Any> {
    Some(match value {
        Value::Flag(flag) => Any::BoolValue(*flag),
        Value::Integer(number) => Any::IntValue(i64::try_from(*number).ok()?),
        Value::Decimal(number) => Any::DoubleValue(*number),
        Value::Address(address) => Any::StringValue(address.to_string()),
        Value::Text(text) => Any::StringValue(text.clone()),
        Value::List(items) => {
            Any::ArrayValue(ArrayValue { values: items.iter().map(|item| AnyValue { value: any(item) }).collect() })
        }
        Value::Null | Value::Object(_) => return None,
    })
}

pub fn trace(origin: &Origin) -> [KeyValue; 2] {
    [text("tracelet.trace.name", &origin.trace), text("tracelet.trace.namespace", &origin.namespace)]
}

pub fn scope(origin: &Origin) -> InstrumentationScope {
    let (name, version) = ("tracelet".into(), env!("CARGO_PKG_VERSION").into());
    InstrumentationScope { name, version, attributes: trace(origin).into(), ..InstrumentationScope::default() }
}

/// With any further attribute, Prometheus would write a `target_info` for each Trace, and refuse those that come out of order.
pub fn agent(origin: &Origin) -> Resource {
    Resource {
        attributes: vec![text("service.name", "tracelet"), text("service.instance.id", &origin.node)],
        ..Resource::default()
    }
}

pub fn container(container: &Container, origin: &Origin) -> Resource {
    let pod = &container.pod;
    let named = pod.labels.get("app.kubernetes.io/name").or(pod.owners.last().map(|owner| &owner.name));
    let service: &str =
        Some(named.unwrap_or(&pod.name)).filter(|name| !name.is_empty()).map_or("tracelet", String::as_str);
    // A registry's port has a colon too.
    let image: &str = container.image.split('@').next().unwrap_or_default();
    let (image, tag) = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, ""));
    let place = PLACE.into_iter().zip([&*pod.namespace, &pod.name, &container.name]);
    let facts = place.chain([
        ("service.name", service),
        ("service.namespace", &pod.namespace),
        ("k8s.pod.uid", &pod.uid),
        ("k8s.node.name", &origin.node),
        ("container.id", &container.id),
        ("container.image.name", image),
    ]);
    let mut attributes: Vec<KeyValue> =
        facts.filter(|(_, value)| !value.is_empty()).map(|(key, value)| text(key, value)).collect();
    let tags = (!tag.is_empty()).then(|| Value::List(vec![Value::Text(tag.into())]));
    attributes.extend(tags.as_ref().and_then(any).map(|tags| attribute("container.image.tags", tags)));
    for owner in pod.owners.iter().filter(|owner| OWNERS.contains(&&*owner.kind)) {
        attributes.push(text(&format!("k8s.{}.name", owner.kind.to_lowercase()), &owner.name));
    }
    Resource { attributes, ..Resource::default() }
}
