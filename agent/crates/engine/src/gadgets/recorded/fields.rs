//! What the same records show about each gadget's declared fields.

use std::collections::BTreeSet;

use tracelet_core::event::{Field, Value, identity, network};
use tracelet_core::gadgets::{self, Gadget, Shape};
use tracelet_core::output::top::STATS;

use super::*;
use crate::output::ValueSink;

#[derive(Clone, Default)]
struct Values(Arc<Mutex<Vec<Value>>>);

impl ValueSink for Values {
    fn write(&mut self, values: &[Value]) -> std::io::Result<()> {
        self.0.lock().extend_from_slice(values);
        Ok(())
    }
}

/// Without the policy that follows `network-graph`'s events, which is text.
fn values(gadget: &Gadget) -> Vec<Value> {
    let (values, records) = (Values::default(), records::of(gadget.name));
    let mut output = Output::open(Destination::Values(Box::new(values.clone())), 0).unwrap();
    let params = gadget.parse_parameters(None).unwrap_or_default();
    replay(gadget, &params, &records.iter().map(Vec::as_slice).collect::<Vec<_>>(), &source(), &mut output);
    output.flush();
    let mut values = values.0.lock().clone();
    values.retain(|value| value.as_str().is_none());
    values
}

fn released() -> impl Iterator<Item = &'static Gadget> {
    records::GADGETS.split_whitespace().map(|name| gadgets::find(name).unwrap())
}

#[test]
fn a_view_in_the_same_process_gets_what_the_json_says() {
    let read = |text: &str| -> Vec<String> {
        let values = serde_json::Deserializer::from_str(text).into_iter::<serde_json::Value>().map(Result::unwrap);
        values.filter(|value| value.get("spec").is_none()).map(|value| value.to_string()).collect()
    };
    for gadget in released() {
        let text: String = values(gadget).iter().map(|value| serde_json::to_string(value).unwrap()).collect();
        assert_eq!(read(&without_times(&text)), read(&json(gadget.name, &[])), "{}", gadget.name);
    }
}

fn keys(value: &Value, prefix: &str, is_leaf: &impl Fn(&str) -> bool, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(members) if !is_leaf(prefix) => members.iter().for_each(|(name, member)| {
            keys(member, format!("{prefix}.{name}").trim_start_matches('.'), is_leaf, found)
        }),
        Value::List(items) if !is_leaf(prefix) => items.iter().for_each(|item| keys(item, prefix, is_leaf, found)),
        _ => drop(found.insert(prefix.into())),
    }
}

#[test]
fn a_gadget_writes_each_field_that_it_lists_and_no_other() {
    for gadget in released().filter(|gadget| gadget.shape != Shape::Policy) {
        let unlisted = [
            identity::FIELDS,
            &[
                identity::TIMESTAMP.field(),
                identity::EVENT_TYPE.field(),
                network::SRC_VERSION.field(),
                network::DST_VERSION.field(),
            ],
        ]
        .concat();
        let is_leaf = |key: &str| gadget.fields.iter().chain(&unlisted).any(|field| field.key == key);
        let mut written = BTreeSet::new();
        for value in values(gadget) {
            keys(value.get(STATS).unwrap_or(&value), "", &is_leaf, &mut written);
        }
        let has = |fields: &[Field], key: &str| fields.iter().any(|field| field.key == key);
        written.retain(|key| has(gadget.fields, key) || !has(&unlisted, key));
        // It takes a real program's file.
        written.extend((gadget.shape == Shape::Stacks).then(|| "buildIds".into()));
        assert_eq!(written, gadget.fields.iter().map(|field| field.key.to_owned()).collect(), "{}", gadget.name);
    }
}
