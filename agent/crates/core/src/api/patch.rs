//! The merge patches by which a status is written.

use serde_json::{Map, Value, json};

use super::TraceStatus;
use crate::api::Trace;

/// The JSON merge patch that turns `old` into `new`.
pub fn merge_diff(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return new.clone();
    };
    let removed = old.keys().filter(|key| !new.contains_key(*key));
    let mut patch: Map<_, _> = removed.map(|key| (key.clone(), Value::Null)).collect();
    for (key, value) in new {
        match old.get(key) {
            Some(before) if before == value => {}
            before => {
                patch.insert(key.clone(), merge_diff(before.unwrap_or(&Value::Null), value));
            }
        }
    }
    patch.into()
}

/// The version-checked merge patch that gives `trace` this status.
///
/// Outputs are too large to keep around, so `wanted.output` is a change: `None` leaves the stored
/// output alone, and an empty one removes it.
pub fn status_patch(trace: &Trace, wanted: &TraceStatus) -> Value {
    let without_output = |status: Option<&TraceStatus>| {
        let mut fields = status.map_or_else(|| json!({}), |status| json!(status));
        fields.as_object_mut().map(|fields| fields.remove("output"));
        fields
    };
    let mut status = merge_diff(&without_output(trace.status.as_ref()), &without_output(Some(wanted)));
    if let Some(output) = &wanted.output {
        status["output"] = json!(Some(output).filter(|output| !output.is_empty()));
    }
    json!({ "metadata": { "resourceVersion": trace.metadata.resource_version }, "status": status })
}
