//! Reading objects so that no single one can fail a list or a watch.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use kube::Resource;
use kube::core::ObjectMeta;
use serde::de::{DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use super::{CustomGadget, Exporter, GadgetConfig, Trace};

/// The API server stores JSON nested thousands deep; the JSON reader gives up at 128.
const MAX_DEPTH: usize = 16;

/// An annotation that is only ever in memory. It says that `spec.filter` was null, which reads the same as none.
pub(crate) const NULL_FILTER_MARK: &str = "gadget.kinvolk.io/null-filter";

/// An object, read whatever it holds: use `Api<Stored<Trace>>` to list and watch.
///
/// An older or edited schema may have let in values of the wrong type. Such a field of the spec is
/// moved among the unknown ones, where validation refuses it; one of the status is left out.
#[derive(Clone, Debug)]
pub struct Stored<K>(pub K);

pub trait KeepsUnknown: DeserializeOwned {
    fn unknown(&mut self) -> &mut BTreeMap<String, Value>;
}

impl KeepsUnknown for Trace {
    fn unknown(&mut self) -> &mut BTreeMap<String, Value> {
        &mut self.spec.unknown
    }
}

impl KeepsUnknown for GadgetConfig {
    fn unknown(&mut self) -> &mut BTreeMap<String, Value> {
        &mut self.spec.unknown
    }
}

impl KeepsUnknown for CustomGadget {
    fn unknown(&mut self) -> &mut BTreeMap<String, Value> {
        &mut self.spec.unknown
    }
}

impl KeepsUnknown for Exporter {
    fn unknown(&mut self) -> &mut BTreeMap<String, Value> {
        &mut self.spec.unknown
    }
}

impl<'de, K: KeepsUnknown> Deserialize<'de> for Stored<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut fields = match Shallow(MAX_DEPTH).deserialize(deserializer)? {
            Value::Object(fields) => fields,
            _ => return Err(serde::de::Error::custom("expected an object")),
        };
        if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
            metadata.remove("managedFields");
        }
        let mut object = Value::Object(fields);
        if object.pointer("/spec/filter").is_some_and(Value::is_null) && object["metadata"].is_object() {
            let annotations: &mut Value = &mut object["metadata"]["annotations"];
            if annotations.is_object() || annotations.is_null() {
                annotations[NULL_FILTER_MARK] = json!("");
            }
        }
        if let Ok(whole) = K::deserialize(&object) {
            return Ok(Self(whole));
        }
        let unreadable = take_unreadable::<K>(&mut object, "spec");
        take_unreadable::<K>(&mut object, "status");
        let mut salvaged = K::deserialize(&object).map_err(serde::de::Error::custom)?;
        salvaged.unknown().extend(unreadable);
        Ok(Self(salvaged))
    }
}

fn take_unreadable<K: DeserializeOwned>(object: &mut Value, section: &str) -> Map<String, Value> {
    let fields = match object[section].take() {
        Value::Object(fields) => fields,
        _ => Map::new(),
    };
    let (readable, unreadable): (Map<_, _>, _) = fields.into_iter().partition(|(key, value)| {
        let mut alone = json!({ "metadata": {}, "spec": {} });
        alone[section] = json!({ key: value });
        K::deserialize(&alone).is_ok()
    });
    object[section] = readable.into();
    unreadable
}

/// Reads JSON down to a depth, and skips what lies below without recursing.
#[derive(Clone, Copy)]
struct Shallow(usize);

impl<'de> DeserializeSeed<'de> for Shallow {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self.0.checked_sub(1) {
            Some(depth) => deserializer.deserialize_any(Self(depth)),
            None => IgnoredAny::deserialize(deserializer).map(|_| "...".into()),
        }
    }
}

impl<'de> Visitor<'de> for Shallow {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| access.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = access.next_key()? {
            fields.insert(key, access.next_value_seed(self)?);
        }
        Ok(fields.into())
    }
}

impl<K: Resource> Resource for Stored<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::kind(dynamic)
    }

    fn group(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::group(dynamic)
    }

    fn version(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::version(dynamic)
    }

    fn plural(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::plural(dynamic)
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.meta_mut()
    }
}
