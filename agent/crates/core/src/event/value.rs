//! An event, or a part of one, for a reader that needs more than its JSON text.

use std::borrow::Cow;
use std::net::IpAddr;

use serde::{Serialize, Serializer};

use super::Field;
use super::json::{Value as _, write_separated};
use crate::text::into_text;

/// A value that a decoder gave, or that was read from an agent's JSON. It serialises as that JSON.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Value {
    /// JSON's null.
    Null,
    /// True or false.
    Flag(bool),
    /// Any whole number. Its field's type says what it means.
    Integer(#[serde(serialize_with = "as_64_bits")] i128),
    /// A number with a fraction.
    Decimal(f64),
    /// From a decoder. In JSON an address is text, so use [`Self::as_address`] to read one.
    Address(IpAddr),
    /// Any text.
    Text(String),
    /// Items in order.
    List(Vec<Value>),
    /// Members in the order in which they were written.
    Object(#[serde(serialize_with = "as_map")] Vec<(Cow<'static, str>, Value)>),
}

fn as_64_bits<S: Serializer>(number: &i128, serializer: S) -> Result<S::Ok, S::Error> {
    match u64::try_from(*number) {
        Ok(unsigned) => serializer.serialize_u64(unsigned),
        Err(_) => serializer.serialize_i64(*number as i64),
    }
}

fn as_map<S: Serializer>(members: &[(Cow<'static, str>, Value)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(members.iter().map(|(name, value)| (name, value)))
}

impl Value {
    /// Reads one JSON value that another process wrote.
    pub fn from_json(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str::<serde_json::Value>(text).map(Self::from)
    }

    /// A field of this event.
    pub fn get(&self, field: impl Into<Field>) -> Option<&Self> {
        field.into().key.split('.').try_fold(self, Self::member)
    }

    /// A field of this item of a list of objects.
    pub fn get_in_item(&self, field: impl Into<Field>) -> Option<&Self> {
        self.member(field.into().name)
    }

    /// A field of this event, if it is text.
    pub fn text(&self, field: impl Into<Field>) -> Option<&str> {
        self.get(field)?.as_str()
    }

    /// The items of a field of this event. A field that is absent has none.
    pub fn list(&self, field: impl Into<Field>) -> &[Self] {
        self.get(field).map_or(&[], Self::items)
    }

    /// `None` for anything but an object that has it.
    pub fn member(&self, name: &str) -> Option<&Self> {
        self.members().iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    /// Empty for anything but an object.
    pub fn members(&self) -> &[(Cow<'static, str>, Self)] {
        if let Self::Object(members) = self { members } else { &[] }
    }

    /// Gives this object the members of `other` as well.
    pub fn append(&mut self, other: Self) {
        if let (Self::Object(members), Self::Object(more)) = (self, other) {
            members.extend(more);
        }
    }

    /// Its JSON, escaped as a decoder's is.
    pub fn to_json(&self) -> String {
        let mut buffer: Vec<u8> = Vec::new();
        self.write_json(&mut buffer);
        into_text(buffer)
    }

    pub(super) fn json_members(&self) -> Vec<u8> {
        let mut buffer: Vec<u8> = Vec::new();
        self.write_json(&mut buffer);
        buffer.get(1..buffer.len().saturating_sub(1)).unwrap_or_default().into()
    }

    fn write_json(&self, buffer: &mut Vec<u8>) {
        match self {
            Self::Null => buffer.extend_from_slice(b"null"),
            Self::Flag(flag) => flag.write(buffer),
            Self::Integer(number) => buffer.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes()),
            Self::Decimal(number) => number.write(buffer),
            Self::Address(address) => address.write(buffer),
            Self::Text(text) => text.write(buffer),
            Self::List(items) => write_separated(buffer, *b"[]", items, Self::write_json),
            Self::Object(members) => write_separated(buffer, *b"{}", members, |(name, value), buffer| {
                name.write(buffer);
                buffer.push(b':');
                value.write_json(buffer);
            }),
        }
    }

    /// Empty for anything but a list.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// `None` for anything but text.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// `None` for anything but a whole number that fits `T`.
    pub fn as_integer<T: TryFrom<i128>>(&self) -> Option<T> {
        if let Self::Integer(number) = self { T::try_from(*number).ok() } else { None }
    }

    /// `None` for anything but an address, or text that spells one.
    pub fn as_address(&self) -> Option<IpAddr> {
        if let Self::Address(address) = self { Some(*address) } else { self.as_str()?.parse().ok() }
    }
}

impl From<serde_json::Value> for Value {
    fn from(json: serde_json::Value) -> Self {
        use serde_json::Value as Json;

        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Flag(flag),
            Json::Number(number) => {
                number.as_i128().map_or_else(|| number.as_f64().map_or(Self::Null, Self::Decimal), Self::Integer)
            }
            Json::String(text) => Self::Text(text),
            Json::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Json::Object(members) => {
                Self::Object(members.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
            }
        }
    }
}
