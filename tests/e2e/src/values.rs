//! Building and comparing JSON.

use serde_json::Value;

/// `prefix` with a random ending, fit to name an object or a file.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:06x}", fastrand::u32(..1 << 24))
}

/// Applies a JSON merge patch: objects are merged, `null` removes, and all else replaces.
pub fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                if value.is_null() {
                    target.shift_remove(&key);
                } else {
                    merge(target.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

/// Whether `actual` has all that `expected` has. Objects may have more keys; `null` expects none.
pub fn includes(actual: &Value, expected: &Value) -> bool {
    match expected {
        Value::Object(fields) => actual.is_object() && fields.iter().all(|(key, field)| includes(&actual[key], field)),
        _ => actual == expected,
    }
}

#[track_caller]
pub fn assert_includes(actual: &Value, expected: Value) {
    assert!(includes(actual, &expected), "expected {expected:#}\nwithin {actual:#}");
}

pub fn json_lines(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error} in {line:?}"));
    text.lines().map(parse).collect()
}

/// `value` for a failure message, with the middle left out if it is long.
pub fn abridged(value: &Value) -> String {
    const END: usize = 2500;
    let text = format!("{value:#}");
    if text.len() <= 2 * END {
        return text;
    }
    let (head, tail) = (text.floor_char_boundary(END), text.floor_char_boundary(text.len() - END));
    format!("{} [...] {}", &text[..head], &text[tail..])
}
