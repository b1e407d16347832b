//! A piece of output that is more than one event: an interval, a snapshot, a profile or a policy.

use crate::event::{Event, Value};

/// Text as programs read it, and for a reader in the same process also its value, so that it need not be parsed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document {
    /// JSON, folded stacks or YAML.
    pub text: String,
    /// Made only when a reader has asked for it.
    pub value: Option<Value>,
}

impl Document {
    /// The object whose fields `fill` puts.
    pub fn of_event(with_value: bool, fill: impl Fn(&mut Event<'_>)) -> Self {
        Self { text: Event::json(&fill), value: with_value.then(|| Event::value(&fill)) }
    }

    /// The array of `items`, which `text` spells.
    pub fn of_list(text: String, items: impl IntoIterator<Item = Self>) -> Self {
        Self { text, value: items.into_iter().map(|item| item.value).collect::<Option<_>>().map(Value::List) }
    }
}

impl From<String> for Document {
    fn from(text: String) -> Self {
        Self { text, value: None }
    }
}

impl AsRef<[u8]> for Document {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}
