//! What a decoder writes an event to.

use std::borrow::Cow;

use super::json::{Object, write_separated};
use super::{Field, Key, Scalar, Value, class};
use crate::text::into_text;

/// An event while it is decoded. Fields keep the order in which they are put.
pub struct Event<'a>(Target<'a>);

enum Target<'a> {
    Json(Object<'a>),
    Values(Collector<'a>),
}

struct Collector<'a> {
    members: Vec<(Cow<'static, str>, Value)>,
    /// `None` stands for every field.
    wanted: Option<&'a [Field]>,
}

impl Collector<'_> {
    /// Kept out of line, so that a decoder stays small for JSON.
    #[cold]
    fn add(&mut self, field: &Field, value: impl FnOnce(Option<&[Field]>) -> Value) {
        let leads_to = |wanted: &Field| {
            wanted.key.strip_prefix(field.key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        if self.wanted.is_none_or(|wanted| wanted.iter().any(leads_to)) {
            self.members.push((field.name.into(), value(self.wanted)));
        }
    }
}

impl Event<'_> {
    /// The JSON object of the fields that `fill` puts.
    pub fn json(fill: impl FnOnce(&mut Event<'_>)) -> String {
        let mut buffer: Vec<u8> = Vec::new();
        Object::write(&mut buffer, |object| Event::append_to(object, fill));
        into_text(buffer)
    }

    /// The same without its braces, to be written later with [`Self::serialised`].
    pub fn json_members(fill: impl FnOnce(&mut Event<'_>)) -> Vec<u8> {
        Object::members(|object| Event::append_to(object, fill))
    }

    /// Writes the fields that `fill` puts into an open JSON object.
    #[inline(always)]
    pub fn append_to<T>(object: &mut Object<'_>, fill: impl FnOnce(&mut Event<'_>) -> T) -> T {
        let mut event = Event(Target::Json(Object { buffer: object.buffer, empty: object.empty }));
        let outcome: T = fill(&mut event);
        object.empty = matches!(event.0, Target::Json(Object { empty: true, .. }));
        outcome
    }

    /// The fields that `fill` puts, as values.
    pub fn value(fill: impl FnOnce(&mut Event<'_>)) -> Value {
        Self::collect(None, fill)
    }

    /// The same for the `wanted` fields alone, also where they are 0, false or empty. The others are not converted.
    pub fn pick(wanted: &[Field], fill: impl FnOnce(&mut Event<'_>)) -> Value {
        Self::collect(Some(wanted), fill)
    }

    fn collect(wanted: Option<&[Field]>, fill: impl FnOnce(&mut Event<'_>)) -> Value {
        let mut event = Event(Target::Values(Collector { members: Vec::new(), wanted }));
        fill(&mut event);
        match event.0 {
            Target::Values(collector) => Value::Object(collector.members),
            Target::Json(_) => Value::Null,
        }
    }

    /// Gives a field its value.
    #[inline(always)]
    pub fn put<S: Scalar>(&mut self, key: Key<S::Class>, value: S) -> &mut Self {
        match &mut self.0 {
            Target::Json(object) => value.write(object.begin(key.0.json_prefix)),
            Target::Values(collector) => collector.add(key.0, move |_| value.to_value()),
        }
        self
    }

    /// Leaves the field out when the value is 0, false or empty.
    #[inline(always)]
    pub fn put_some<S: Scalar>(&mut self, key: Key<S::Class>, value: S) -> &mut Self {
        let is_picking: bool = matches!(self.0, Target::Values(Collector { wanted: Some(_), .. }));
        if value.is_zero() && !is_picking { self } else { self.put(key, value) }
    }

    /// Gives a field its items.
    #[inline]
    pub fn list(&mut self, key: Key<class::List>, items: impl IntoIterator<Item: Scalar>) -> &mut Self {
        use super::json::Value as _;

        match &mut self.0 {
            Target::Json(object) => {
                write_separated(object.begin(key.0.json_prefix), *b"[]", items, |item, buffer| item.write(buffer))
            }
            Target::Values(collector) => {
                collector.add(key.0, |_| Value::List(items.into_iter().map(|item| item.to_value()).collect()))
            }
        }
        self
    }

    /// Gives a field one object for each item.
    pub fn objects<T>(
        &mut self,
        key: Key<class::Objects>,
        items: impl IntoIterator<Item = T>,
        mut fill: impl FnMut(T, &mut Event<'_>),
    ) -> &mut Self {
        match &mut self.0 {
            Target::Json(object) => write_separated(object.begin(key.0.json_prefix), *b"[]", items, |item, buffer| {
                Object::write(buffer, |object| Event::append_to(object, |event| fill(item, event)));
            }),
            Target::Values(collector) => collector.add(key.0, |_| {
                Value::List(items.into_iter().map(|item| Event::value(|event| fill(item, event))).collect())
            }),
        }
        self
    }

    /// Opens a nested object, for the fields whose keys begin with the group's.
    pub fn group(&mut self, key: Key<class::Group>, fill: impl FnOnce(&mut Event<'_>)) -> &mut Self {
        match &mut self.0 {
            Target::Json(object) => {
                Object::write(object.begin(key.0.json_prefix), |inner| Event::append_to(inner, fill))
            }
            Target::Values(collector) => collector.add(key.0, |wanted| Event::collect(wanted, fill)),
        }
        self
    }

    /// Puts the members of an object that [`Self::value`] has given.
    pub fn extend(&mut self, object: &Value) -> &mut Self {
        match &mut self.0 {
            Target::Json(open) => _ = open.splice(&object.json_members()),
            Target::Values(collector) => collector.members.extend_from_slice(object.members()),
        }
        self
    }

    /// Fields that many events share. JSON copies `members`, which [`Self::json_members`] made from `fill`.
    #[inline(always)]
    pub fn serialised(&mut self, members: &[u8], fill: impl FnOnce(&mut Event<'_>)) -> &mut Self {
        match &mut self.0 {
            Target::Json(object) => {
                object.splice(members);
            }
            Target::Values(_) => fill(self),
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::common::{COMM, PID};
    use crate::event::identity::{K8S, NODE, OWNER, OWNER_KIND, OWNER_NAME};

    fn fill(event: &mut Event<'_>) {
        event.put(PID, 7).put_some(COMM, &b""[..]).group(K8S, |k8s| {
            k8s.put(NODE, &b"a\xff"[..]).group(OWNER, |owner| {
                owner.put(OWNER_KIND, "Job").put(OWNER_NAME, "sweep");
            });
        });
    }

    #[test]
    fn values_are_what_reading_the_json_gives() {
        let json = Event::json(fill);
        assert_eq!(json, r#"{"pid":7,"k8s":{"node":"a\\xff","owner":{"kind":"Job","name":"sweep"}}}"#);
        assert_eq!(Event::value(fill), Value::from_json(&json).unwrap());
        assert_eq!(Event::json(|event| _ = event.extend(&Event::value(fill))), json);
    }

    #[test]
    fn only_the_wanted_fields_are_picked() {
        let picked = Event::pick(&[OWNER_NAME.field()], fill);
        assert_eq!(serde_json::to_string(&picked).unwrap(), r#"{"k8s":{"owner":{"name":"sweep"}}}"#);
    }
}
