//! Pieces of the messages that go into a status.

use std::collections::BTreeMap;

use serde_json::Value;

/// The Trace API's answer to an operation that needs a run.
pub const NOT_STARTED: &str = "Not started";
/// Part of every refusal for lack of memory, by which the plugin knows to run fewer Traces at once.
pub const NO_ROOM: &str = "no room for another";
/// Input that a message quotes is cut to this length.
const QUOTED_CHARS: usize = 256;

/// A user's text in double quotes, escaped and of bounded length.
pub fn quoted(text: &str) -> String {
    crate::text::quoted(&shortened(text, QUOTED_CHARS))
}

/// The first `max_chars` characters of `text`, followed by `...` if there were more.
pub fn shortened(text: &str, max_chars: usize) -> String {
    let mut kept: String = text.chars().take(max_chars).collect();
    if kept.len() < text.len() {
        kept.push_str("...");
    }
    kept
}

/// Refuses the first key of `unknown`. One that is in `known` is there because of its value.
pub fn refuse_unknown(path: &str, unknown: &BTreeMap<String, Value>, known: &[&str]) -> Result<(), String> {
    let Some((key, value)) = unknown.first_key_value() else {
        return Ok(());
    };
    if known.contains(&key.as_str()) {
        return Err(match value {
            Value::Null => no_value(&format!("{path}.{key}")),
            _ => {
                // JSON does not escape every control character.
                let value = shortened(&value.to_string(), QUOTED_CHARS).replace(char::is_control, "\u{fffd}");
                format!("{path}.{key} has the wrong type: {value}")
            }
        });
    }
    let nearest = crate::text::nearest(key, known.iter().copied()).unwrap_or_default();
    Err(format!("unknown field {} in {path}; did you mean {nearest:?}?", quoted(key)))
}

/// The error for a field whose value is null.
pub fn no_value(path: &str) -> String {
    format!("{path} has no value; give it one or remove it")
}

/// Fails with a message that names the limit if `count` is over it.
pub fn at_most(what: &str, count: usize, limit: usize) -> Result<(), String> {
    if count > limit {
        return Err(format!("{what}: {count} is over the limit of {limit}"));
    }
    Ok(())
}

/// The warning of a run, or a snapshot, whose filter matches nothing.
pub const NO_MATCH: &str = "No container matches the requested filter";
